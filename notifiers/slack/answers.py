"""What each button and form does, once the person is known. The rules are all the service's."""

import asyncio

from approvals.errors import Forbidden, Refusal
from approvals.service.cards.answer import (
    account_to_top_up,
    answer_refusal,
    approval_refusal,
    approve_card,
    deny_card,
    editing_refusal,
    standing_refusal,
    top_up_refusal,
)
from approvals.service.cards.top_up import Addition, top_up_shown
from approvals.service.context import Db
from approvals.service.edits.approve import approve_changes
from approvals.service.edits.draft import ApprovalWithChanges, fields_to_edit
from approvals.service.grants.grant import grant_refusal, grant_run, most_grantable, parse_grant_form
from approvals.service.grants.handoff import get_handoff
from approvals.service.inputs import Approval, Decline, Denial, Standing, parse_form
from approvals.service.people_and_keys.slack_people import refuse_in_slack
from approvals.service.permissions.approvers import ceiling_hint
from approvals.service.permissions.callers import Person
from approvals.service.queries.card_search import InboxSearch, search_inbox
from approvals.service.queries.cards import get_card
from approvals.service.queries.runs import get_run
from approvals.service.runs.deadline import expire_and_read
from approvals.service.runs.decline import decline_refusal, decline_run
from approvals.service.service import Service
from approvals.service.views.edits import faults_by_field, typed_changes

from . import modals, notices
from .blocks import Json

# The name under which each button's refusal is recorded, as at every other door.
ATTEMPTS = {
    "approve": "approve",
    "remember": "approve",
    "add_budget": "approve",
    "edit": "edit",
    "standing": "approve",
    "top_up": "top_up",
    "deny": "deny",
    "grant": "grant",
    "decline": "decline",
}
_REFUSALS = {
    "add_budget": approval_refusal,
    "edit": editing_refusal,
    "standing": standing_refusal,
    "top_up": top_up_refusal,
    "deny": answer_refusal,
    "grant": grant_refusal,
    "decline": decline_refusal,
}


async def press(service: Service, person: Person, button: str, target_id: str) -> Json | None:
    """Decides, or returns the form to open."""
    if button in ("approve", "remember"):
        await service.write_async(approve_card, person, target_id, Approval(remember=button == "remember"))
        return None
    try:
        return await asyncio.to_thread(expire_and_read, service, _form, person, button, target_id)
    except Forbidden as refusal:
        await service.write_async(refuse_in_slack, person.user_id, ATTEMPTS[button], target_id, refusal)
        raise


async def submit(service: Service, person: Person, form: str, target_id: str, values: dict[str, object]) -> None:
    if form == "grant":
        await service.write_async(grant_run, person, target_id, parse_grant_form(values))
    elif form == "decline":
        await service.write_async(decline_run, person, target_id, parse_form(Decline, values))
    elif form == "top_up":
        card_id, _, account_id = target_id.partition(" ")
        await service.write_async(top_up_shown, person, account_id, parse_form(Addition, values), card_id)
    elif form == "edit":
        await asyncio.to_thread(_edit, service, person, target_id, values)
    elif form == "standing":
        terms = parse_form(Standing, {name: value for name, value in values.items() if name != "comment"})
        approval = parse_form(Approval, {"standing": terms, "comment": values.get("comment")})
        await service.write_async(approve_card, person, target_id, approval)
    elif form == "deny":
        await service.write_async(deny_card, person, target_id, parse_form(Denial, values))
    else:
        await service.write_async(approve_card, person, target_id, parse_form(Approval, values))


def _edit(service: Service, person: Person, card_id: str, values: dict[str, object]) -> None:
    fields = service.read(fields_to_edit, person, card_id)
    approval = parse_form(
        ApprovalWithChanges, {"arguments": typed_changes(fields, values), "comment": values.get("comment")}
    )
    try:
        approve_changes(service, person, card_id, approval)
    except Refusal as refusal:
        refusal.fields = faults_by_field(fields, refusal.fields)
        raise


async def waiting_for(service: Service, person: Person) -> Json:
    search = InboxSearch(show="mine", limit=notices.MOST_LISTED)
    page, total = await asyncio.to_thread(expire_and_read, service, search_inbox, person, search)
    return notices.waiting_list(page.items, total, f"{service.context.settings.public_url}/?show=mine")


def _form(db: Db, person: Person, button: str, target_id: str) -> Json:
    if refusal := _REFUSALS[button](db, person, target_id):
        raise refusal
    if button == "grant":
        hint = ceiling_hint(db, person, get_run(db, person, target_id).profile)
        return modals.grant_form(get_handoff(db, person, target_id), hint, most_grantable(db, person, target_id))
    if button == "decline":
        return modals.decline_form(get_run(db, person, target_id))
    card = get_card(db, person, target_id)
    if button == "top_up" and (account := account_to_top_up(db, person, card)):
        return modals.top_up_form(card, account)
    if button == "edit":
        return modals.edit_form(card)
    if button == "standing" and card.standing_scope:
        return modals.standing_form(card, card.standing_scope)
    if button == "deny":
        return modals.denial_form(card)
    return modals.budget_form(card, ceiling_hint(db, person, card.profile))
