"""A person cuts a run off."""

from sqlalchemy import ColumnElement
from sqlmodel import select

from approvals.service.context import Tx
from approvals.service.events import record, recording_refusal
from approvals.service.live import IS_TOPMOST, RUN_IS_LIVE
from approvals.service.permissions.access import as_user
from approvals.service.permissions.approvers import cancel_refusal
from approvals.service.permissions.callers import Caller
from approvals.service.runs.deadline import current_run, enforce_deadline
from approvals.service.runs.decline import end_need_of_grant
from approvals.service.runs.stop import stop_run
from approvals.service.runs.tree import runs_below
from approvals.service.views.runs import RunView, run_view
from approvals.store.tables.runs import Run


def cancel_run(tx: Tx, caller: Caller, run_id: str) -> RunView:
    """The kill switch. A run that has already stopped keeps its first reason, and no longer needs a grant."""
    run, email = _run_to_cut_off(tx, caller, "cancel", run_id)
    if run.status != "stopped":
        stop_run(tx, run, "cancelled", by=email)
    elif run.needs_grant:
        end_need_of_grant(tx, run, email)
    return run_view(tx, run)


def cancel_live_runs(tx: Tx, by: str, *where: ColumnElement[bool]) -> int:
    live = select(Run.id).where(RUN_IS_LIVE, IS_TOPMOST, *where)
    run_ids = list(tx.execute(live).scalars())
    tx.lock(Run, run_ids)
    runs = [
        run
        for run_id in run_ids
        if (run := enforce_deadline(tx, tx.require_for_update(Run, run_id))).status != "stopped"
    ]
    for run in runs:
        stop_run(tx, run, "cancelled", by=by)
    return len(runs)


def revoke_run_token(tx: Tx, caller: Caller, run_id: str) -> RunView:
    """The run goes on under its agent key, which gets a new token by opening the task again."""
    run, email = _run_to_cut_off(tx, caller, "revoke_token", run_id)
    # Whoever had the token could open children, and so has their tokens too.
    for each in (run, *runs_below(tx, run)):
        each.token_serial += 1
        record(tx, enforce_deadline(tx, each), "run.token_revoked", by=email)
        tx.wake(each.id)
    return run_view(tx, run)


def _run_to_cut_off(tx: Tx, caller: Caller, attempt: str, run_id: str) -> tuple[Run, str]:
    with recording_refusal(tx, caller, attempt, run_id):
        user = as_user(tx, caller)
        run = current_run(tx, caller, run_id)
        if refusal := cancel_refusal(tx, user, run.profile, run.owner):
            raise refusal
    return run, user.email
