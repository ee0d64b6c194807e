"""A report's queries. The database reads every run, and hands back a few rows that are already added up."""

import operator
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any

import msgspec
from sqlalchemy import (
    CTE,
    BigInteger,
    ColumnElement,
    Float,
    Row,
    Subquery,
    Text,
    case,
    cast,
    func,
    literal,
    null,
    select,
)
from sqlmodel import col

from approvals.service.context import Db
from approvals.service.insights.window import Span
from approvals.service.json_columns import inside
from approvals.service.permissions.visibility import Visibility
from approvals.service.queries.run_figures import FROM_LEDGER, exact_sum
from approvals.service.queries.run_filters import RunFilter, in_scope, label_of
from approvals.service.queries.run_groups import UNTAGGED, dearest_first, tagged_runs
from approvals.service.queries.run_trees import of_cards
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Run
from approvals.store.tables.tallies import PurgedTotal
from approvals.values.money import NANOS_PER_USD
from approvals.values.tags import MAX_TAGS

Cell = Row[*tuple[Any, ...]]

# The name of the group of all the rest. It cannot clash, since no tag begins with a space.
OTHERS = " "
# In place of a stop reason.
LIVE = "live"

_FIGURES = [name for name in FROM_LEDGER if name != "run_id"]
_RUNS_FOR_TAG_NAMES = 1000


def tag_names(db: Db, seen: Visibility, span: Span) -> list[str]:
    """Those of the newest runs, the commonest first. Reading every run's would take as long as the report."""
    tags: list[dict[str, str]] = []
    # The totals of deleted runs can still be grouped by their tags.
    for table, age in ((Run, col(Run.created_ms)), (PurgedTotal, col(PurgedTotal.id))):
        in_span = in_scope(table, span.bound(RunFilter()))
        newest = select(cast(table.tags, Text).label("tags")).where(seen.runs(table), *in_span)
        rows = newest.order_by(age.desc()).limit(_RUNS_FOR_TAG_NAMES - len(tags)).subquery()
        tags += msgspec.json.decode(f"[{db.execute(select(packed(rows.c.tags))).scalar() or ''}]")
    counts = Counter(name for of_run in tags for name in of_run)
    return sorted(counts, key=lambda name: (-counts[name], name))[:MAX_TAGS]


class Counted(msgspec.Struct, array_like=True):
    """One group's runs of one period and stop reason. Money is in the two parts of an `exact_sum`."""

    stop_reason: str
    period: int
    runs: int
    degraded: int
    shadow: int
    unpriced: int
    cost_dollars: int
    cost_nanos: int
    estimated_dollars: int
    estimated_nanos: int
    payout_dollars: int
    payout_nanos: int


def run_cells(db: Db, seen: Visibility, scope: RunFilter, span: Span, by: str, groups: int) -> Sequence[Cell]:
    """A row for each group, the dearest first: its `Counted`s as JSON, and what each of its ended runs took."""
    cells = _in_groups(_counted(seen, scope, span, by), groups).c
    numbers = (literal(",") + cast(cells[name], Text) for name in Counted.__struct_fields__[1:])
    as_json = reduce(operator.add, numbers, literal('["') + func.coalesce(cells.stop_reason, LIVE) + '"') + "]"
    packs = {"counted": as_json, "costs": cells.costs, "actions": cells.actions, "durations": cells.durations}
    statement = select(cells.name, *(packed(pack).label(name) for name, pack in packs.items()))
    return db.execute(statement.group_by(cells.name).order_by(*_dearest_first(cells.name, cells))).all()


def _dearest_first(name: Any, cells: Any) -> tuple[Any, ...]:
    return dearest_first(name, cast(cells.cost_dollars, Float) * NANOS_PER_USD + cells.cost_nanos, cells.runs)


def _in_groups(counted: CTE, groups: int) -> Subquery:
    """The dearest tags are found among the sums, so that the runs are read only once. The rest become `OTHERS`."""
    cells = counted.c
    dearest = select(cells.tag).group_by(cells.tag).order_by(*_dearest_first(cells.tag, cells)).limit(groups)
    name = case((cells.tag.in_(dearest.correlate(None)), cells.tag), else_=OTHERS).label("name")
    named = select(name, counted).subquery().c
    key = (named.name, named.period, named.stop_reason)
    sums = (func.sum(named[name]).label(name) for name in Counted.__struct_fields__[2:])
    packs = (packed(named[name]).label(name) for name in ("costs", "actions", "durations"))
    return select(*key, *sums, *packs).group_by(*key).subquery()


def _counted(seen: Visibility, scope: RunFilter, span: Span, by: str) -> CTE:
    runs = tagged_runs(seen, scope, by, _FIGURES).c
    period = (runs.created_ms - literal(span.since_ms, BigInteger)) // span.step_ms
    key = (func.coalesce(runs.tag, UNTAGGED).label("tag"), period.label("period"), runs.stop_reason)
    ended = runs.duration_ms.is_not(None)
    statement = select(
        *key,
        func.sum(runs.runs).label("runs"),
        func.sum(case((runs.degraded, runs.runs), else_=0)).label("degraded"),
        func.sum(case((runs.shadow, runs.runs), else_=0)).label("shadow"),
        func.sum(runs.unpriced_actions).label("unpriced"),
        *exact_sum(runs.cost, "cost"),
        *exact_sum(runs.estimated_cost, "estimated"),
        *exact_sum(runs.payout, "payout"),
        packed(runs.cost).filter(ended).label("costs"),
        packed(runs.actions).filter(ended).label("actions"),
        packed(runs.duration_ms).label("durations"),
    )
    return statement.group_by(*key).cte()


def card_cells(
    db: Db, is_seen: ColumnElement[bool], scope: RunFilter, span: Span, by: str, names: list[str]
) -> Sequence[Cell]:
    """A row for each group, status and set of reasons."""
    sources = inside(Card.concerns, "sources").as_string().label("sources")
    key = (_group(label_of(Run, by), names), col(Card.status), sources)
    statement = of_cards(select(*key, func.count().label("cards"), packed(answer_ms()).label("waits")))
    statement = statement.where(col(Card.created_ms) >= span.since_ms, is_seen, *in_scope(Run, scope))
    return db.execute(statement.group_by(*key)).all()


def purged_card_cells(db: Db, seen: Visibility, scope: RunFilter, by: str, names: list[str]) -> Sequence[Cell]:
    """The same for deleted cards, whose waits are not kept."""
    total = PurgedTotal
    sort = {"status": col(total.card_status), "sources": col(total.card_sources)}
    key: tuple[Any, ...] = (_group(label_of(total, by), names), *(column.label(name) for name, column in sort.items()))
    cards = cast(func.sum(total.cards), BigInteger).label("cards")
    statement: Any = select(*key, cards, null().label("waits")).where(col(total.cards) > 0)
    cells: Sequence[Cell] = db.execute(statement.where(seen.runs(total), *in_scope(total, scope)).group_by(*key)).all()
    return cells


def purged_runs(db: Db, seen: Visibility, scope: RunFilter) -> int:
    runs = select(func.sum(PurgedTotal.runs)).where(seen.runs(PurgedTotal), *in_scope(PurgedTotal, scope))
    return int(db.execute(runs).scalar() or 0)


def answer_ms() -> Any:
    """How long a card waited for the people who answered it, if any did."""
    return case((col(Card.status).in_(("approved", "denied")), col(Card.ended_ms) - Card.created_ms))


def packed(value: Any) -> Any:
    """Many rows as one text, with commas between them, since fetching rows one by one is slow on a busy server."""
    return func.aggregate_strings(cast(value, Text), ",")


def _group(tag: Any, names: list[str]) -> Any:
    return case((func.coalesce(tag, UNTAGGED).in_(names), func.coalesce(tag, UNTAGGED)), else_=OTHERS).label("name")
