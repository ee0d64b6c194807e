"""Stopping a run, for whatever reason. It never reopens."""

from approvals.enforcer.codes import StopReason
from approvals.enforcer.verdicts import Deny
from approvals.service.context import Tx
from approvals.service.events import record
from approvals.service.notifications.announce import announce
from approvals.service.runs.holds import release_hold
from approvals.service.runs.left_undone import left_undone
from approvals.service.runs.state import note_degradation
from approvals.service.runs.tallies import add_tally
from approvals.service.runs.unheld import announce_unheld
from approvals.store.tables.runs import Run

_CHOSEN_STOPS = ("completed", "cancelled", "unhandled_error")


def stop_run(tx: Tx, run: Run, reason: StopReason, *, by: str | None = None, asking_for: str | None = None) -> None:
    """`asking_for` is the action that met the limit, if one did. A stop reaches every run below."""
    if run.status == "stopped":
        return
    run.status, run.stop_reason, run.stopped_by = "stopped", reason, by
    run.stopped_ms = min(tx.now_ms, run.deadline_ms)
    run.unanswered = [*run.ledger.holds, *run.scope.held.values(), *([asking_for] if asking_for else [])]
    was_asking = bool(run.unanswered) or reason in ("needs_help", "grant_lapsed")
    run.needs_grant = was_asking and reason not in _CHOSEN_STOPS and not run.above
    run.left_undone = left_undone(tx, run) or None
    note_degradation(run, tx.now_ms)
    if run.above:
        parent = tx.require_for_update(Run, run.above[-1])
        parent.live_children = [child_id for child_id in parent.live_children or () if child_id != run.id] or None
    else:
        add_tally(tx, run)
    record(tx, run, "run.stopped", reason=reason, by=by, left_undone=run.left_undone)
    if not run.above:  # A receiver would take a child's stop for the task's, and count its money twice.
        announce(tx, run, "run.stopped")
    tx.lock(Run, run.live_children or ())
    for child_id in run.live_children or ():
        child = tx.require_for_update(Run, child_id)
        stop_run(tx, child, "time_limit" if child.deadline_ms < run.stopped_ms else reason, by=by)
    for action_id in list(run.ledger.holds):
        release_hold(tx, run, action_id, Deny("expired" if reason == "time_limit" else reason))
    announce_unheld(tx, run)
    if run.needs_grant:
        announce(tx, run, "run.needs_grant")
    tx.wake(run.id)
