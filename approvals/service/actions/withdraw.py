"""Taking back an action that waits for a person."""

from approvals.enforcer.verdicts import REPLACED, Deny
from approvals.errors import Conflict
from approvals.service.actions.rows import own_action
from approvals.service.context import Tx
from approvals.service.permissions.callers import Caller
from approvals.service.runs.denials import deny_held_action
from approvals.service.runs.holds import card_of
from approvals.service.runs.tree import root_of
from approvals.service.views.actions import ActionInRun, action_in_run
from approvals.store import ids
from approvals.store.tables.runs import Action


def withdraw(tx: Tx, caller: Caller, action_id: str) -> ActionInRun:
    """Cancels its card, voids an approval that has not been claimed, or gives up on being held."""
    run, action = own_action(tx, caller, action_id)
    while action.denial and action.denial.source == REPLACED:
        action = tx.require_for_update(Action, ids.action_id_of(card_of(tx, action.id).replaced_by or ""))
    if action.allowed_ms is not None:
        raise Conflict("already_allowed", "This action was allowed. If it did not run, settle it as not_executed.")
    if action.id in run.ledger.holds:
        deny_held_action(tx, run, action.id, Deny("cancelled"))
    root_of(tx, run).scope.forget_held(action.id)
    return action_in_run(tx, action, run)
