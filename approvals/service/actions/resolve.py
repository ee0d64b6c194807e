"""A person says what became of an action whose outcome is unknown, or corrects its estimated cost."""

from collections.abc import Mapping

from approvals.enforcer.charging import may_correct
from approvals.enforcer.requests import Settlement
from approvals.enforcer.settlement_trust import may_revise, unless_spent
from approvals.service.actions.rows import existing_action
from approvals.service.actions.settle import already_settled, book, count_payout_once, stated_charge
from approvals.service.context import Db, Tx
from approvals.service.events import record, recording_refusal
from approvals.service.inputs import parse_form
from approvals.service.masking import masked_settlement
from approvals.service.permissions.access import as_user
from approvals.service.permissions.approvers import cancel_refusal
from approvals.service.permissions.callers import Caller, Person
from approvals.service.permissions.visibility import visible_run
from approvals.service.runs.deadline import current_run
from approvals.service.views.actions import ActionInRun, action_in_run
from approvals.store import ids


def parse_resolve_form(typed: Mapping[str, object]) -> Settlement:
    """What did not happen, and yet cost something, has failed."""
    fields = {name: typed.get(name) for name in ("outcome", "cost_usd", "reference")}
    if fields["outcome"] == "not_executed":
        failure = parse_form(Settlement, fields | {"outcome": "failed"})
        if failure.cost_usd:
            return failure
    return parse_form(Settlement, fields)


def resolve_action(tx: Tx, person: Person, action_id: str, settlement: Settlement) -> ActionInRun:
    """For whoever may cancel the run. Saying the same again changes nothing."""
    with recording_refusal(tx, person, "resolve", action_id):
        user = as_user(tx, person)
        run = current_run(tx, person, ids.run_id_of(action_id), "action")
        if refusal := cancel_refusal(tx, user, run.profile, run.owner):
            raise refusal
    action = existing_action(tx, action_id)
    before, settlement = action.charge, masked_settlement(settlement)
    charge = unless_spent(stated_charge(tx, action, settlement), before)
    if action.resolved_by and charge == before and settlement.reference in (None, action.reference):
        return action_in_run(tx, action, run)
    if before and not (may_revise if action.resolved_by else may_correct)(before, charge):
        raise already_settled(action, before)
    action.resolved_by = user.email
    count_payout_once(tx, action, charge)
    book(tx, run, action, settlement, charge)
    record(tx, run, "action.resolved", action=action.id, charge=charge, late=action.late, by=user.email, via=person.via)
    tx.wake(run.id)
    return action_in_run(tx, action, run)


def get_action(db: Db, caller: Caller, action_id: str) -> ActionInRun:
    run = visible_run(db, caller, ids.run_id_of(action_id), "action")
    return action_in_run(db, existing_action(db, action_id), run)
