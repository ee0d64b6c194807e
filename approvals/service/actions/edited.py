"""Asking for an action that a person has edited: as it was, or with the changes.

A card keeps no secret, so the edited request's digest cannot be worked out from it. A request is the edited one if it
has the changed values, and with the old ones put back has the original's digest.
"""

import json
from typing import Any

from msgspec.structs import replace

from approvals.enforcer.card_reasons import find_concerns
from approvals.enforcer.codes import ABOUT_THE_RUN
from approvals.enforcer.decide import need_of
from approvals.enforcer.edits import DERIVED_FIELDS, as_sent
from approvals.enforcer.history import History, RunState
from approvals.enforcer.ledger import METERS, Need, Portion
from approvals.enforcer.requests import ActionRequest
from approvals.service.actions.prepared import PreparedRequest
from approvals.service.context import Db
from approvals.service.inputs import parse
from approvals.service.masking import has_mask
from approvals.store import ids
from approvals.store.tables.cards import Card, CardArguments, Edit
from approvals.store.tables.runs import EditedCall, Run
from approvals.values.changes import is_same, merged

# A request is compared with at most this many of its tool's edits, the latest first.
_MOST_COMPARED = 50


def edits_to_compare(root: Run, prepared: PreparedRequest) -> list[EditedCall]:
    """The tool's edited calls that `recognise_edit` has yet to compare with this request."""
    calls = [call for call in reversed(root.edits or ()) if call.name == prepared.labels.name][:_MOST_COMPARED]
    return [] if calls == prepared.compared_with else calls


def recognise_edit(db: Db, prepared: PreparedRequest, calls: list[EditedCall]) -> None:
    """Notes which edited actions the request matches, and updates its declared fields to follow the edit."""
    prepared.unpack()
    prepared.compared_with, prepared.edited_as = calls, []
    db.load(CardArguments, [ids.card_id_of(call.action_id) for call in calls])
    for call in calls:
        stored = db.get(CardArguments, ids.card_id_of(call.action_id))
        if stored and stored.request and stored.edit and _is_edited(prepared, call, stored.request.fields, stored.edit):
            if not prepared.edited_as:
                prepared.restate(_following(prepared.request, stored.request.fields, stored.edit))
            prepared.edited_as.append(call.action_id)


def _is_edited(prepared: PreparedRequest, call: EditedCall, original: dict[str, Any], edit: Edit) -> bool:
    request = prepared.request
    undone = merged(request.arguments, edit.before)
    if not is_same(merged(undone, edit.arguments), request.arguments):
        return False
    # A field with a secret in it cannot be put back, so it must not have changed.
    restored = {name: original.get(name) for name in DERIVED_FIELDS if not has_mask(original.get(name))}
    if (connection := request.connection) and not connection.unreadable:
        # The arguments say all that is sent, and the digest of the bytes changes with them.
        restored["connection"] = {"name": connection.name, "digest": original.get("connection", {}).get("digest")}
    return (
        prepared.question_of(parse(ActionRequest, as_sent(request) | restored | {"arguments": undone})) == call.digest
    )


def _following(request: ActionRequest, original: dict[str, Any], edit: Edit) -> ActionRequest:
    """A field that the caller has left as it was, or left out, says what the card says."""
    sent, shown = as_sent(request), original | edit.followed
    kept = [name for name in DERIVED_FIELDS if name in shown and sent.get(name) in (None, original.get(name))]
    followed = {name: shown[name] for name in kept if not has_mask(shown[name])}
    return parse(
        ActionRequest, sent | followed | {"arguments": request.arguments, "justification": request.justification}
    )


def need_within_card(
    card: Card, held: Need, prepared: PreparedRequest, run: RunState, history: History, now_ms: int
) -> Need | None:
    """What the edited request reserves, or None if it would do anything that its card does not show."""
    asked, shown, intent = prepared.card.action, card.question.action, prepared.intent
    need = need_of(intent, history)
    reasons = find_concerns(prepared.profile, run, history, intent, need, now_ms).sources.keys() - ABOUT_THE_RUN
    if not (
        reasons <= card.concerns.sources.keys()
        and {asked.destination, *asked.other_destinations} <= {None, shown.destination, *shown.other_destinations}
        and set(asked.recipients) <= set(shown.recipients)
        and (asked.effect, asked.environment) == (shown.effect, shown.environment)
    ):
        return None
    portions = {}
    for meter in METERS:
        amount, portion = need.portion(meter).amount, held.portion(meter)
        if portion.amount is not None and not (meter == "cost" and need.unpriced and held.unpriced):
            if amount is None or amount > portion.amount:
                return None
            portions[meter] = Portion(amount, min(amount, portion.on_top))
    return replace(held, **portions)


def what_to_send(card: Card, edit: Edit) -> str:
    changes = json.dumps(edit.arguments, ensure_ascii=False)
    if card.approval == "claimed":
        return f"The call with these values has already been allowed once, so do not send either again: {changes}"
    return f"Send the same call again, with these values in its arguments and all else exactly as it was: {changes}"
