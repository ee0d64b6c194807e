"""Paging by key, so that a late page costs what the first one does."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy import literal, tuple_
from sqlmodel.sql.expression import SelectOfScalar

from approvals.service.context import Db
from approvals.service.inputs import PageQuery, invalid
from approvals.service.views import Page

T = TypeVar("T")

_CURSOR = re.compile(r"(\d{1,16})\.([a-z]+_[0-9a-f]+)", re.ASCII)


def page_of(db: Db, statement: SelectOfScalar[T], query: PageQuery, by: Any, *, newest_first: bool) -> Page[T]:
    """One page of rows, ordered by the time column `by` and then by id."""
    row_id = by.class_.id
    if query.cursor:
        cursor = _CURSOR.fullmatch(query.cursor)
        if cursor is None:
            raise invalid({"cursor": "must be the next_cursor of an earlier page"})
        place, after = tuple_(by, row_id), tuple_(literal(int(cursor[1])), literal(cursor[2]))
        statement = statement.where(place < after if newest_first else place > after)
    order = (by.desc(), row_id.desc()) if newest_first else (by, row_id)
    rows: list[Any] = db.all(statement.order_by(*order).limit(query.limit + 1))
    last = rows[query.limit - 1] if len(rows) > query.limit else None
    return Page(rows[: query.limit], last and f"{getattr(last, by.key)}.{last.id}")


def shown(page: Page[Any], present: Callable[[Any], T]) -> Page[T]:
    return Page([present(row) for row in page.items], page.next_cursor)
