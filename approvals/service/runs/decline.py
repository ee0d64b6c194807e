"""A person says that a stopped run gets no fresh run."""

from approvals.errors import Conflict, Refusal
from approvals.service.context import Db, Tx
from approvals.service.events import record, recording_refusal
from approvals.service.inputs import Decline
from approvals.service.notifications.announce import announce
from approvals.service.permissions.access import as_user, callers_run
from approvals.service.permissions.approvers import cancel_refusal
from approvals.service.permissions.callers import Caller
from approvals.service.runs.deadline import current_run
from approvals.service.runs.state import grant_conflict
from approvals.service.runs.task_ids import task_row_id
from approvals.service.runs.tree import root_of
from approvals.service.views.runs import RunView, run_view
from approvals.store.tables.runs import Run


def decline_run(tx: Tx, caller: Caller, run_id: str, decline: Decline) -> RunView:
    with recording_refusal(tx, caller, "decline", run_id):
        user = as_user(tx, caller)
        run = root_of(tx, current_run(tx, caller, run_id))
        if refusal := decline_refusal(tx, caller, run_id):
            raise refusal
    end_need_of_grant(tx, run, user.email, decline.reason or None)
    return run_view(tx, run)


def decline_refusal(db: Db, caller: Caller, run_id: str) -> Refusal | None:
    """Whoever may cancel a run may decline it, since neither lets an agent do anything."""
    user, run = as_user(db, caller), root_of(db, callers_run(db, caller, run_id))
    if refusal := cancel_refusal(db, user, run.profile, run.owner) or grant_conflict(db, run):
        return refusal
    if run.declined_by:
        return Conflict("already_declined", f"{run.declined_by} has already declined to grant a fresh run.")
    return None


def end_need_of_grant(tx: Tx, run: Run, by: str, reason: str | None = None) -> None:
    """An agent that is waiting for the grant is told. The run can still be given one."""
    run.needs_grant, run.declined_by, run.decline_reason = False, by, reason
    record(tx, run, "run.declined", by=by, reason=reason)
    announce(tx, run, "run.declined")
    tx.wake(run.id)
    tx.wake(task_row_id(tx.context, run.key_id, run.task_id))
