"""An agent ends its own run."""

from approvals.errors import Conflict
from approvals.service.context import Tx
from approvals.service.events import record
from approvals.service.idempotency import IdempotencyKey
from approvals.service.inputs import Finishing
from approvals.service.late_requests import take_late_request_slot
from approvals.service.masking import masked_finishing
from approvals.service.permissions.access import as_agent, callers_run
from approvals.service.permissions.callers import Caller
from approvals.service.runs.deadline import current_run
from approvals.service.runs.stop import stop_run
from approvals.service.runs.write_once import write_once
from approvals.service.service import Service
from approvals.service.views.runs import RunView, run_view


async def finish_run(
    service: Service, caller: Caller, run_id: str, finishing: Finishing, key: IdempotencyKey | None
) -> RunView:
    """On a run that has already stopped, it only adds the note."""
    masked = (
        await service.shares.of(caller).on_thread(lambda: masked_finishing(finishing)) if finishing.note else finishing
    )
    view: RunView = await write_once(service, key, caller, run_id, _finish, (masked,), _current_view)
    return view


def _current_view(tx: Tx, caller: Caller, run_id: str) -> RunView:
    return run_view(tx, callers_run(tx, caller, run_id))


def _finish(tx: Tx, caller: Caller, run_id: str, finishing: Finishing) -> RunView:
    run = current_run(tx, as_agent(caller), run_id)
    if finishing.unless_waiting and (run.ledger.holds or run.scope.held):
        return run_view(tx, run)
    if (note := finishing.note) and note != run.note:
        if run.note and not take_late_request_slot(run):
            raise Conflict("run_stopped", "This run has had too many requests since it stopped to take another note.")
        run.note = note
        record(tx, run, "run.noted", note_digest=tx.context.keyring.digest(note))
    if run.status != "stopped":
        stop_run(tx, run, finishing.reason)
    return run_view(tx, run)
