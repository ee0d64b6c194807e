"""Reaching into a JSON column in a query, the same way on SQLite and PostgreSQL."""

from typing import Any

from sqlalchemy import JSON, Text, cast, type_coerce
from sqlmodel import and_, case, col

from approvals.store.tables.cards import Card

# SQLite reads JSON straight from text, and would cast it to a number.
_AS_JSON = Text().with_variant(JSON(), "postgresql")


def json_of(column: Any) -> Any:
    return type_coerce(cast(column, _AS_JSON), JSON)


def inside(column: Any, *path: str | int) -> Any:
    """A part of a JSON column. Follow it with `as_string()` or `as_boolean()`."""
    return json_of(column)[path]


# A card's status, but `edited` if it was approved only with changes: that is no reason to stop asking.
OUTCOME = case(
    (and_(col(Card.status) == "approved", col(Card.edited_by).is_not(None)), "edited"), else_=col(Card.status)
)
