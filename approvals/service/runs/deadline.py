"""The deadline rule: a run that is overdue is stopped before anything else is done with it or shown of it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import bindparam
from sqlmodel import select

from approvals.errors import Unavailable
from approvals.service.context import Db, Tx
from approvals.service.live import RUN_IS_LIVE
from approvals.service.notifications.announce import announce
from approvals.service.permissions.access import callers_run
from approvals.service.permissions.callers import Caller
from approvals.service.runs.stop import stop_run
from approvals.service.service import SWEEP_BATCH, Service
from approvals.store import ids
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Action, Run

P = ParamSpec("P")
T = TypeVar("T")

# Built once: this query precedes every read, and building it takes longer than running it.
_OVERDUE = select(Run.id).where(RUN_IS_LIVE, Run.deadline_ms <= bindparam("now_ms")).limit(SWEEP_BATCH)


def enforce_deadline(tx: Tx, run: Run) -> Run:
    """Every verb calls this on the run that it has locked, so no decision depends on the scheduler having run."""
    if run.above:
        # Where they share a deadline, the topmost run must be the one that stops, and needs the grant.
        enforce_deadline(tx, tx.require_for_update(Run, run.above[-1]))
    tx.tick(not_before_ms=max(run.last_event_ms, tx.now_ms if run.above else 0))
    if run.status != "stopped" and tx.now_ms == run.last_event_ms:
        # If this server's clock is behind another's, the run's time would stand still until the clock caught up.
        tx.catch_up(run.last_event_ms)
    if run.status != "stopped" and tx.now_ms >= run.deadline_ms:
        with tx.kept_if_refused():
            overdue = tx.require_for_update(Run, run.id)
            stop_run(tx, overdue, "time_limit" if run.status == "running" else "grant_lapsed")
    return run


def current_run(tx: Tx, caller: Caller, run_id: str, noun: str = "run") -> Run:
    """The caller's run, locked, with its deadline enforced."""
    return enforce_deadline(tx, callers_run(tx, caller, run_id, noun))


def expire_and_read(service: Service, query: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Stops overdue runs first, so that none is shown as live. If nothing can be written, it reads all the same."""
    if not service.store.writer.is_stalled and (run_ids := service.read(_overdue_runs)):
        with suppress(Unavailable):
            service.write(_expire, run_ids)
            expire_overdue(service)
    return service.read(query, *args, **kwargs)


def expire_overdue(service: Service) -> None:
    """Stops every run that is past its deadline, which auto-denies its cards."""
    while run_ids := service.read(_overdue_runs):
        service.write(_expire, run_ids)


def _overdue_runs(db: Db) -> list[str]:
    return list(db.execute(_OVERDUE, {"now_ms": db.now_ms}).scalars())


def _expire(tx: Tx, run_ids: list[str]) -> None:
    tx.lock(Run, run_ids)
    runs = [tx.require_for_update(Run, run_id) for run_id in run_ids]
    held = [action_id for run in runs for action_id in run.ledger.holds]
    tx.lock(Action, held)
    tx.lock(Card, map(ids.card_id_of, held))
    for run in runs:
        enforce_deadline(tx, run)


def offer_grant_if_still_asking(tx: Tx, run: Run, action_id: str | None) -> None:
    """An agent that was between two actions when its deadline passed shows only now that it wanted to go on."""
    if run.stop_reason == "time_limit" and not (
        run.unanswered or run.successor_id or run.needs_grant or run.declined_by
    ):
        run.unanswered, run.needs_grant = [action_id] if action_id else None, True
        announce(tx, run, "run.needs_grant")
