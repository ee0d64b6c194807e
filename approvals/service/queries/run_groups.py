"""Runs divided by a tag, and which of those groups cost most."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import PlainValidator, TypeAdapter
from sqlalchemy import Float, Integer, Subquery, Text, cast, func, literal_column, null, select, union_all
from sqlmodel import col

from approvals.service.context import Db
from approvals.service.live import IS_TOPMOST, RUN_IS_LIVE
from approvals.service.permissions.visibility import Visibility
from approvals.service.queries.run_figures import FROM_LEDGER, FROM_TALLY
from approvals.service.queries.run_filters import RunFilter, in_scope, label_of
from approvals.store.tables.runs import Run
from approvals.store.tables.tallies import PurgedTotal, Tally
from approvals.values.tags import TagName

MOST_GROUPS = 1000
# No tag is empty.
UNTAGGED = ""

_as_tag_name = TypeAdapter(TagName).validate_python


class TopGroups(NamedTuple):
    by: str
    groups: int


def _top_groups(value: object) -> TopGroups:
    stated = re.fullmatch(r"(\d{1,4}) +([a-z][\w.-]{0,63})", str(value).strip(), re.ASCII | re.IGNORECASE)
    if stated is None or not 0 < int(stated[1]) <= MOST_GROUPS:
        raise ValueError(f"must be a number up to {MOST_GROUPS:,} and a tag's name, such as 20 tenant")
    return TopGroups(_as_tag_name(stated[2]), int(stated[1]))


TopGroupsField = Annotated[TopGroups, PlainValidator(_top_groups, str)]


def tagged_runs(seen: Visibility, scope: RunFilter, by: str, columns: Sequence[str]) -> Subquery:
    """Stopped runs from their tallies, the few live ones from their ledgers, and deleted ones from their totals."""
    one, deleted = literal_column("1", Integer).label("runs"), PurgedTotal
    stopped = select(label_of(Tally, by).label("tag"), one, *(FROM_TALLY[name] for name in columns))
    live = select(label_of(Run, by), one, *(FROM_LEDGER[name] for name in columns)).where(RUN_IS_LIVE, IS_TOPMOST)
    purged = select(label_of(deleted, by), col(deleted.runs), *(getattr(deleted, name, null()) for name in columns))
    parts = ((stopped, Tally), (live, Run), (purged.where(col(deleted.runs) > 0), deleted))
    return union_all(*(part.where(seen.runs(table), *in_scope(table, scope)) for part, table in parts)).subquery()


def dearest(db: Db, seen: Visibility, scope: RunFilter, by: str, count: int) -> list[str]:
    runs = tagged_runs(seen, scope, by, ["cost"]).c
    tag = func.coalesce(runs.tag, UNTAGGED)
    order = dearest_first(tag, cast(runs.cost, Float), runs.runs)
    return list(db.execute(select(tag).group_by(runs.tag).order_by(*order).limit(count)).scalars())


def dearest_first(tag: Any, cost: Any, runs: Any) -> tuple[Any, ...]:
    """For rows that are grouped by tag. Equals are put in byte order, which is the same on both databases."""
    bytewise = cast(tag, Text().with_variant(Text(collation="C"), "postgresql"))
    return func.sum(cost).desc(), func.sum(runs).desc(), bytewise
