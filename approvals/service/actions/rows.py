"""The row that every decided action gets."""

from approvals.enforcer.intent import Intent
from approvals.service.context import Db, Tx
from approvals.service.masking import ActionLabels
from approvals.service.permissions.access import as_agent, not_found
from approvals.service.permissions.callers import Caller
from approvals.service.runs.deadline import current_run
from approvals.store import ids
from approvals.store.tables.runs import Action, Run


def new_action(tx: Tx, run: Run, intent: Intent, labels: ActionLabels) -> Action:
    """The row starts as denied, so that a path which forgets to set its status allows nothing."""
    run.action_serial += 1
    return tx.add(
        Action,
        id=ids.action_id(run.id, run.action_serial),
        status="denied",
        name=labels.name,
        kind=intent.kind,
        effect=intent.effect,
        created_ms=tx.now_ms,
        spent_before=(run.ledger.committed_cost, run.ledger.cost.extra),
        destination=labels.destination,
        operation=labels.operation,
        model=labels.model,
    )


def own_action(tx: Tx, caller: Caller, action_id: str) -> tuple[Run, Action]:
    run = current_run(tx, as_agent(caller), ids.run_id_of(action_id), "action")
    return run, existing_action(tx, action_id)


def existing_action(db: Db, action_id: str) -> Action:
    action = db.get_for_update(Action, action_id)
    if action is None:
        raise not_found("action")
    return action
