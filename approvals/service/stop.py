"""Stopping a run, for whatever reason. It never reopens."""

from sqlalchemy import ColumnElement
from sqlmodel import select

from approvals.enforcer.masking import mask_text
from approvals.enforcer.verdicts import Deny
from approvals.service.access import as_agent, as_user, cancel_refusal, visible_run
from approvals.service.callers import Caller
from approvals.service.context import Tx
from approvals.service.events import record, recording_refusal
from approvals.service.holds import release_hold
from approvals.service.inputs import Finishing
from approvals.service.insights.tallies import add_tally
from approvals.service.live import RUN_IS_LIVE
from approvals.service.notifying.announce import announce
from approvals.service.present import elapsed_ms, run_view
from approvals.service.views import RunView
from approvals.store.tables.runs import Run

_CHOSEN_STOPS = ("completed", "cancelled", "unhandled_error")


def stop_run(tx: Tx, run: Run, reason: str, *, by: str | None = None, asking_for: str | None = None) -> None:
    """`asking_for` is the action that met the limit, if one did."""
    run.status, run.stop_reason, run.stopped_by = "stopped", reason, by
    run.stopped_ms = min(tx.now_ms, run.deadline_ms)
    run.unanswered = [*run.ledger.holds, *([asking_for] if asking_for else [])]
    was_asking = bool(run.unanswered) or reason in ("needs_help", "grant_lapsed")
    run.needs_grant = was_asking and reason not in _CHOSEN_STOPS
    note_degradation(run, tx.now_ms)
    add_tally(tx, run)
    record(tx, run, "run.stopped", reason=reason, by=by)
    announce(tx, run, "run.stopped")
    for action_id in list(run.ledger.holds):
        release_hold(tx, run, action_id, Deny("expired" if reason == "time_limit" else reason))
    if run.needs_grant:
        announce(tx, run, "run.needs_grant")
    tx.wake(run.id)


def deny_held_action(tx: Tx, run: Run, action_id: str, denial: Deny) -> None:
    """For a card that is denied, withdrawn or cannot be claimed. It counts, or an agent could file cards for ever."""
    release_hold(tx, run, action_id, denial, counts=denial.counts)
    run.ledger.denials += denial.counts
    profile = tx.context.policy.profiles.get(run.profile)
    if profile and denial.counts and run.ledger.denials > profile.max_denials:
        stop_run(tx, run, "denial_limit")


def offer_grant_if_still_asking(tx: Tx, run: Run, action_id: str) -> None:
    """An agent that was between two actions when its deadline passed shows only now that it wanted to go on."""
    if run.stop_reason == "time_limit" and not (run.unanswered or run.successor_id):
        run.unanswered, run.needs_grant = [action_id], True
        announce(tx, run, "run.needs_grant")


def note_degradation(run: Run, now_ms: int) -> None:
    run.ledger.degraded = run.ledger.degraded or run.ledger.mode(run.limits, elapsed_ms(run, now_ms)) != "normal"


def enforce_deadline(tx: Tx, run: Run) -> Run:
    """Every verb calls this on the run that it has locked, so no decision depends on the scheduler having run."""
    tx.tick(not_before_ms=run.last_event_ms)
    if run.status != "stopped" and tx.now_ms == run.last_event_ms:
        # Behind another server, this one would hold the run's time still until it had drawn level.
        tx.catch_up(run.last_event_ms)
    if run.status != "stopped" and tx.now_ms >= run.deadline_ms:
        stop_run(tx, run, "time_limit" if run.status == "running" else "grant_lapsed")
    return run


def current_run(tx: Tx, caller: Caller, run_id: str, noun: str = "run") -> Run:
    """The caller's run, locked, with its deadline enforced."""
    return enforce_deadline(tx, visible_run(tx, caller, run_id, noun))


def finish_run(tx: Tx, caller: Caller, run_id: str, finishing: Finishing) -> RunView:
    """On a run that has already stopped, it only adds the note."""
    run = current_run(tx, as_agent(caller), run_id)
    if finishing.note and (note := mask_text(finishing.note)) != run.note:
        run.note = note
        record(tx, run, "run.noted", note_digest=tx.context.keyring.digest(note))
    if run.status != "stopped":
        stop_run(tx, run, finishing.reason)
    return run_view(tx, run)


def cancel_run(tx: Tx, caller: Caller, run_id: str) -> RunView:
    """The kill switch. A run that has already stopped keeps its first reason."""
    run, email = _run_to_cut_off(tx, caller, "cancel", run_id)
    if run.status != "stopped":
        stop_run(tx, run, "cancelled", by=email)
    return run_view(tx, run)


def cancel_live_runs(tx: Tx, by: str, *where: ColumnElement[bool]) -> int:
    live = select(Run.id).where(RUN_IS_LIVE, *where)
    run_ids = list(tx.execute(live).scalars())
    tx.lock(Run, run_ids)
    runs = [run for run_id in run_ids if (run := enforce_deadline(tx, tx.require(Run, run_id))).status != "stopped"]
    for run in runs:
        stop_run(tx, run, "cancelled", by=by)
    return len(runs)


def revoke_run_token(tx: Tx, caller: Caller, run_id: str) -> RunView:
    """The run goes on under its agent key, which gets a new token by opening the task again."""
    run, email = _run_to_cut_off(tx, caller, "revoke_token", run_id)
    run.token_serial += 1
    record(tx, run, "run.token_revoked", by=email)
    tx.wake(run.id)
    return run_view(tx, run)


def _run_to_cut_off(tx: Tx, caller: Caller, attempt: str, run_id: str) -> tuple[Run, str]:
    with recording_refusal(tx, caller, attempt, run_id):
        user = as_user(tx, caller)
        run = current_run(tx, caller, run_id)
        if refusal := cancel_refusal(tx, user, run.profile):
            raise refusal
    return run, user.email
