"""The list of runs, for the page and the API: finding them, sorting them and adding them up."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator
from sqlalchemy import ColumnElement, Select, Subquery, true, union_all
from sqlalchemy import select as select_columns
from sqlmodel import col, func, select

from approvals.enforcer.codes import STOP_REASONS, CardStatus, RunStatus
from approvals.service.context import Db
from approvals.service.inputs import PageQuery, ScreenQuery, invalid
from approvals.service.live import IS_TOPMOST, RUN_IS_LIVE
from approvals.service.masking import stored_filters
from approvals.service.permissions.access import live_key
from approvals.service.permissions.callers import Agent, Caller
from approvals.service.permissions.visibility import visibility_of, visible_run
from approvals.service.queries.card_reasons import ReportedReason, has_reported_reason
from approvals.service.queries.matching import SearchText, has_words
from approvals.service.queries.paging import page_of, page_of_greatest
from approvals.service.queries.run_figures import FROM_LEDGER, FROM_TALLY, Columns, exact_sum
from approvals.service.queries.run_filters import Flag, RunFigures, RunFilter, in_scope, label_of, with_figures
from approvals.service.queries.run_groups import UNTAGGED, TopGroupsField, dearest
from approvals.service.queries.run_trees import anywhere_below, directly_within, in_tree
from approvals.service.views.run_list import RunList, RunTotals, costs_view
from approvals.service.views.runs import run_view
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Run
from approvals.store.tables.tallies import Tally
from approvals.values.durations import DAY_MS
from approvals.values.fields import AnyCase, LowerName, Name
from approvals.values.moments import MomentMs
from approvals.values.money import NANOS_PER_USD, format_usd


def _stop_reason(code: str) -> str:
    if code not in STOP_REASONS:
        raise ValueError(f"must be one of {', '.join(STOP_REASONS)}")
    return code


class RunQuery(PageQuery, RunFilter, RunFigures):
    """Child runs are listed only by `within`, the run that they are directly within, or `below`, any run above them."""

    q: SearchText | None = None
    status: Annotated[Literal[RunStatus, "live", "needs_grant"], AnyCase] | None = None
    stop_reason: Annotated[LowerName, AfterValidator(_stop_reason)] | None = None
    stopped_since: MomentMs | None = None
    task_id: Name | None = None
    within: Name | None = None
    below: Name | None = None
    card_reason: ReportedReason | None = None
    card_status: Annotated[Literal["any", CardStatus], AnyCase] | None = None
    outside_top: TopGroupsField | None = None
    sort: Annotated[Literal["newest", "cost"], AnyCase] = "newest"
    totals: Flag = False

    @property
    def is_about_cards(self) -> bool:
        return bool(self.card_reason or self.card_status)


class RunSearch(ScreenQuery, RunQuery):
    """For the page."""

    pass


def list_runs(db: Db, caller: Caller, query: RunQuery) -> RunList:
    """A key sees only its own runs, and a run token only its one and those below it."""
    if query.below and query.totals:
        raise invalid({"totals": "would count a child's money twice, so use within in place of below"})
    found = _Found(db, caller, stored_filters(db.context.keyring, query).dated(db.now_ms))
    if query.sort == "cost":
        page = page_of_greatest(db, Run, found.figures("cost", "run_id"), query)
    else:
        page = page_of(db, select(Run).where(*found.conditions), query, Run.created_ms, newest_first=True)
    views = [run_view(db, run) for run in page.items]
    return RunList(views, page.next_cursor, _totals(db, found) if query.totals else None)


def count_cards(db: Db, caller: Caller, query: RunQuery, run_ids: list[str]) -> dict[str, int]:
    """For each of these runs, how many of its cards the query chooses."""
    counts = select(Run.id, _count_cards(query)).where(col(Run.id).in_(run_ids), visibility_of(db, caller).runs())
    return {run_id: count for run_id, count in db.execute(counts)}  # noqa: C416


def count_needing_grant(db: Db, caller: Caller) -> tuple[int, int]:
    """With the midnight from which they are counted: a run that nobody means to grant is not counted for ever."""
    since_ms = (db.now_ms // DAY_MS - 7) * DAY_MS
    recent = select(func.count()).where(_has_status("needs_grant"), col(Run.stopped_ms) >= since_ms)
    return db.execute(recent.where(visibility_of(db, caller).runs())).scalar() or 0, since_ms


class _Found:
    """The runs that a query finds among those that the caller may see."""

    def __init__(self, db: Db, caller: Caller, query: RunQuery) -> None:
        self.query, self._key_id, self._seen = query, None, None
        ties = ((directly_within, query.within), (anywhere_below, query.below))
        # What a tally cannot tell.
        self._of_run = [tie(run_id) for tie, run_id in ties if run_id]
        self._is_about_topmost = not self._of_run
        if not isinstance(caller, Agent):
            self._seen = visibility_of(db, caller)
        elif caller.run_id:
            own = visible_run(db, caller, query.within or query.below or caller.run_id)
            self._of_run, self._is_about_topmost = self._of_run or [col(Run.id) == own.id], False
        else:
            self._key_id = live_key(db, caller).id
        self._of_run += _run_conditions(query)
        self._top_groups: list[str] = []
        if query.outside_top:
            # The ranking is across keys, so it is only for people.
            self._top_groups = dearest(db, visibility_of(db, caller), query, *query.outside_top)

    @property
    def conditions(self) -> list[ColumnElement[bool]]:
        """On `Run`."""
        status = [_has_status("stopped")] * (self.query.status == "stopped")
        return [*self._of_run, *[IS_TOPMOST] * self._is_about_topmost, *status, *self._shared(Run, FROM_LEDGER)]

    def figures(self, *names: str) -> Subquery:
        """Those columns of every run. Tallies are several times quicker to read than ledgers."""
        from_ledgers = _selected(FROM_LEDGER, names).where(*self.conditions)
        if self._of_run:
            return from_ledgers.subquery()
        from_tallies = _selected(FROM_TALLY, names).where(*self._shared(Tally, FROM_TALLY))
        return union_all(from_tallies, from_ledgers.where(RUN_IS_LIVE)).subquery()

    def _shared(self, table: Any, columns: Columns) -> list[ColumnElement[bool]]:
        exact = {"key_id": self._key_id, "stop_reason": self.query.stop_reason}
        conditions = [getattr(table, name) == value for name, value in exact.items() if value]
        if self._seen:
            conditions.append(self._seen.runs(table))
        if top := self.query.outside_top:
            conditions.append(func.coalesce(label_of(table, top.by), UNTAGGED).not_in(self._top_groups))
        return [*conditions, *in_scope(table, self.query), *with_figures(columns, self.query)]


def _selected(columns: Columns, names: tuple[str, ...]) -> Select[Any]:
    return select_columns(*(columns[name].label(name) for name in names))


def _run_conditions(query: RunQuery) -> list[ColumnElement[bool]]:
    conditions = []
    if query.q:
        conditions.append(has_words(query.q, Run.id, Run.task_id, Run.purpose, Run.process))
    if query.status and query.status != "stopped":
        conditions.append(_has_status(query.status))
    if query.stopped_since is not None:
        conditions.append(col(Run.stopped_ms) >= query.stopped_since)
    if query.task_id:
        conditions.append(col(Run.task_id) == query.task_id)
    if query.is_about_cards:
        conditions.append(select(Card.id).where(*_chosen_cards(query)).exists())
    return conditions


def _has_status(status: str) -> ColumnElement[bool]:
    others = {
        "needs_grant": col(Run.needs_grant) == true(),
        "live": RUN_IS_LIVE,
        # Nearly every run is stopped: through the index on status, they would all be sorted.
        "stopped": col(Run.stopped_ms).is_not(None),
    }
    return others.get(status, col(Run.status) == status)


def _chosen_cards(query: RunQuery) -> list[ColumnElement[bool]]:
    """A topmost `Run` has its children's cards too."""
    conditions = [col(Card.run_id) == Run.id if query.within or query.below else in_tree(Card.run_id)]
    if query.card_reason:
        conditions.append(has_reported_reason(query.card_reason))
    if query.card_status not in (None, "any"):
        # LIKE keeps the planner on the index by run.
        conditions.append(col(Card.status).like(query.card_status))
    return conditions


def _count_cards(query: RunQuery) -> Any:
    return select(func.count()).select_from(Card).where(*_chosen_cards(query)).scalar_subquery()


def _totals(db: Db, found: _Found) -> RunTotals:
    amounts = ("cost", "estimated_cost", "payout")
    runs = found.figures(*amounts, "unpriced_actions").c
    sums = [part for name in amounts for part in exact_sum(runs[name], name)]
    row = db.execute(select_columns(func.count(), func.sum(runs.unpriced_actions), *sums)).one()
    count, unpriced, *parts = (int(number or 0) for number in row)
    cost, estimated, payout = (parts[at] * NANOS_PER_USD + parts[at + 1] for at in (0, 2, 4))
    cards = None
    if found.query.is_about_cards:
        of_each = select(func.sum(_count_cards(found.query))).select_from(Run).where(*found.conditions)
        cards = int(db.execute(of_each).scalar() or 0)
    return RunTotals(count, costs_view(cost, estimated, unpriced), format_usd(payout), cards)
