"""What happened, one step at a time and in order of time, from the audit log and the rows that it names."""

import heapq
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, bindparam, case, func, literal, true
from sqlalchemy import select as select_columns
from sqlmodel import and_, col, or_, select

from approvals.audit import records
from approvals.audit.sealing import unseal
from approvals.enforcer.policy.model import Policy
from approvals.enforcer.standing import Scope
from approvals.service.context import Db
from approvals.service.insights.window import Span, Window
from approvals.service.kept_requests import Kept, kept_id, open_kept
from approvals.service.queries.run_filters import RunFilter, in_scope
from approvals.store import ids
from approvals.store.tables.accounts import TopUp
from approvals.store.tables.audit import Event
from approvals.store.tables.cards import Card, CardArguments, StandingApproval
from approvals.store.tables.replays import KeptRequest
from approvals.store.tables.runs import Action, Run
from approvals.values.periods import period_at

# The events in which a request was decided, each with the status that it gave its action.
ASKS = {"card.filed": "pending", "action.allowed": "allowed", "action.denied": "denied"}
_SHOWING = (*ASKS, "card.edited")
# Steps that are not events.
TASK_ENDED, TOPPED_UP, _NOT_YET_READ = "task ended", "topped up", "not yet read"
_OUTSIDE_RUNS = ("remembered.added", "remembered.revoked")

_RUNS_A_PAGE = 500
_EVENTS_A_PAGE = 100
_EVENT = [col(column) for column in (Event.chain, Event.number, Event.at_ms, Event.kind, Event.sealed_details)]
_PAGE_OF_EVENTS = (
    select_columns(*_EVENT)
    .where(col(Event.chain) == bindparam("chain"), col(Event.number) > bindparam("after"))
    .order_by(col(Event.number))
    .limit(_EVENTS_A_PAGE)
)


class RecordedTask(Struct):
    stem: str
    # False for one that is replayed only for what it takes from shared budgets.
    is_reported: bool
    runs: dict[str, Run]
    unread_runs: int


class Step(Struct, gc=False):
    at_ms: int
    kind: str
    # None if the event cannot be read.
    details: dict[str, Any] | None = None
    task: RecordedTask | None = None
    run: Run | None = None
    number: int = 0
    action: Action | None = None
    card: Card | None = None
    # None once they have been purged. For an edit, those of the card that shows the edited action.
    card_arguments: CardArguments | None = None
    kept: Kept | None = None
    # Of the standing approval under which its action was allowed.
    standing: Scope | None = None


def has_tasks(db: Db, window: Window, span: Span) -> bool:
    return db.execute(select(Run.id).where(*in_scope(Run, span.bound(window))).limit(1)).first() is not None


class Recording:
    """A task is taken whole, with its child runs and its granted runs, if its first run is in the window."""

    def __init__(self, db: Db, window: Window, span: Span, policy: Policy) -> None:
        self._db, self._span = db, span
        self._reported = and_(true(), *in_scope(Run, span.bound(window)))
        # Other runs matter for what they had taken from a shared budget or a daily limit by then, or had paid out.
        budgets = policy.all_budgets.values()
        self._since_ms = min(period_at(span.since_ms, one.period, one.timezone).starts_ms for one in budgets)
        self._since_ms = min(self._since_ms, span.since_ms - policy.longest_payout_window)
        sharing = RunFilter(profile=None if policy.budgets else window.profile)
        around = sharing.model_copy(update={"since": self._since_ms, "until": span.until_ms})
        self._first_runs: list[ColumnElement[bool]] = [col(Run.id).endswith("000"), *in_scope(Run, around)]
        self._has_kept = db.execute(select(KeptRequest.id).limit(1)).first() is not None

    def count_actions(self) -> int:
        first_run = func.substr(Run.id, 1, ids.TASK_PREFIX_LENGTH).concat("000")
        chosen = select(Run.id).where(*self._first_runs).correlate(None)
        total = select(func.sum(Run.action_serial)).where(Run.created_ms >= self._since_ms, first_run.in_(chosen))
        return int(self._db.execute(total).scalar() or 0)

    def steps(self) -> Iterator[Step]:
        """Only the runs that were live at a moment are in memory together, each with one page of its events."""
        heap: list[tuple[int, int, str, Step, Iterator[Step]]] = []

        def push(name: str, rank: int, steps: Iterator[Step]) -> bool:
            if step := next(steps, None):
                # Within one millisecond, what a child run did comes before the stop of a run above it.
                heapq.heappush(heap, (step.at_ms, 1 if step.kind == "run.stopped" else rank, name, step, steps))
            return step is not None

        push("remembered", -1, self._outside_runs())
        push("top-ups", -1, self._top_ups())
        tasks = self._tasks()
        upcoming = next(tasks, None)
        while heap or upcoming:
            while upcoming and (not heap or upcoming[0] <= heap[0][0]):
                for run in upcoming[1].runs.values():
                    push(run.id, 0, self._of_run(upcoming[1], run))
                upcoming = next(tasks, None)
            at_ms, rank, name, step, steps = heapq.heappop(heap)
            if step.kind != _NOT_YET_READ:
                yield step
            if not push(name, min(rank, 0), steps) and step.task:
                step.task.unread_runs -= 1
                if not step.task.unread_runs:
                    yield Step(at_ms, TASK_ENDED, {}, step.task)

    def _tasks(self) -> Iterator[tuple[int, RecordedTask]]:
        db, later = self._db, list[ColumnElement[bool]]()
        chosen = select_columns(col(Run.id), case((self._reported, literal(1)), else_=literal(0)))
        chosen = chosen.where(*self._first_runs).order_by(col(Run.created_ms), col(Run.id)).limit(_RUNS_A_PAGE)
        while rows := db.execute(chosen.where(*later)).all():
            db.load(Run, [run_id for run_id, _ in rows])
            for first, is_reported in [(db.require(Run, run_id), bool(flag)) for run_id, flag in rows]:
                runs = [first]
                if first.runs_below or first.successor_id:
                    last_id = ids.numbered_run_id(first.id, ids.MAX_RUNS_PER_TASK - 1)
                    runs += db.all(select(Run).where(Run.id > first.id, Run.id <= last_id))
                by_id = {run.id: run for run in runs}
                yield first.created_ms, RecordedTask(ids.task_stem(first.id), is_reported, by_id, len(runs))
            is_after = or_(Run.created_ms > first.created_ms, Run.id > first.id)
            later = [col(Run.created_ms) >= first.created_ms, is_after]

    def _of_run(self, task: RecordedTask, run: Run) -> Iterator[Step]:
        yield Step(run.created_ms, _NOT_YET_READ, task=task)
        for after in range(0, run.event_count, _EVENTS_A_PAGE):
            rows = self._db.execute(_PAGE_OF_EVENTS, {"chain": run.id, "after": after}).all()
            steps = [Step(row[2], row[3], self._details(row), task, run, row[1]) for row in rows]
            self._add_rows(steps)
            yield from steps

    def _details(self, row: Any) -> dict[str, Any] | None:
        chain, number, at_ms, kind, sealed = row
        return unseal(self._db.context.keyring, records.Event(chain, number, at_ms, kind, sealed, b""))

    def _add_rows(self, steps: list[Step]) -> None:
        db = self._db
        named = [(step, action_id) for step in steps if (action_id := _action_id(step.details or {}))]
        db.load(Action, {action_id for _, action_id in named})
        kept_ids = [kept_id(one, ASKS.get(step.kind, step.number)) for step, one in named] if self._has_kept else []
        db.load(KeptRequest, kept_ids)
        for step, action_id in named:
            step.action = db.get(Action, action_id)
            if step.action and step.action.card_id:
                step.card = db.get(Card, step.action.card_id)
                step.card_arguments = db.get(CardArguments, step.action.card_id) if step.kind in _SHOWING else None
            elif step.action and step.action.standing_id:
                standing = db.get(StandingApproval, step.action.standing_id)
                step.standing = standing.scope if standing else None
            if step.card and step.card.replaced_by and step.kind == "card.edited":
                step.card_arguments = db.get(CardArguments, step.card.replaced_by)
        for (step, _), row_id in zip(named, kept_ids, strict=False):
            if row := db.get(KeptRequest, row_id):
                step.kept = open_kept(db.context.keyring, row)
        db.forget()

    def _outside_runs(self) -> Iterator[Step]:
        events = select_columns(*_EVENT).where(col(Event.kind).in_(_OUTSIDE_RUNS))
        for row in self._db.execute(events.order_by(col(Event.at_ms), col(Event.number))).all():
            yield Step(row[2], row[3], self._details(row))

    def _top_ups(self) -> Iterator[Step]:
        for row in self._db.all(select(TopUp).where(TopUp.at_ms >= self._since_ms).order_by(col(TopUp.at_ms))):
            yield Step(row.at_ms, TOPPED_UP, {"row": row})


def _action_id(details: dict[str, Any]) -> str | None:
    return details.get("action") or (ids.action_id_of(details["card"]) if "card" in details else None)
