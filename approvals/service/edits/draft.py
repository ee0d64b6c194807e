"""Reading a person's changes, and all else about an edit that is slow, before it takes its turn at the store."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from approvals.enforcer.edits import followed_fields, is_in_cents
from approvals.enforcer.intent import interpret
from approvals.enforcer.policy.model import Policy
from approvals.enforcer.requests import ActionRequest
from approvals.errors import Refusal
from approvals.service.actions.prepared import NO_PROFILE, PreparedRequest
from approvals.service.budgets.accounts import known_run
from approvals.service.cards.answer import editing_refusal
from approvals.service.context import Db
from approvals.service.inputs import Approval, invalid, parse
from approvals.service.masking import has_mask
from approvals.service.permissions.callers import Agent, Caller
from approvals.service.views.cards import card_view
from approvals.service.views.edits import EditField, edit_fields
from approvals.store.tables.cards import Card, CardArguments, Edit
from approvals.store.tables.runs import Run
from approvals.values.changes import ChangeFault, changes_between, dotted, is_same, merged, pairs
from approvals.values.fields import safe_name
from approvals.values.packed_json import unpacked
from approvals.values.typed_changes import with_typed

MAX_CHANGES_BYTES = 64 * 1024


class ApprovalWithChanges(Approval):
    """`arguments` has the values to change. Objects are merged name by name, and a list is replaced whole."""

    arguments: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class Draft:
    """The edited action, as far as the card knows it: its secrets are masked."""

    policy: Policy
    prepared: PreparedRequest
    # None if the changes lead back to what the agent asked for.
    edit: Edit | None


def fields_to_edit(db: Db, caller: Caller, card_id: str) -> list[EditField]:
    """For reading a form that was sent. There are none if the verb will refuse it, which it must record."""
    return [] if editing_refusal(db, caller, card_id) else edit_fields(card_view(db, db.require(Card, card_id)).action)


def draft_edit(db: Db, caller: Caller, card_id: str, approval: ApprovalWithChanges) -> Draft | Refusal | None:
    """None if nothing changes. A refusal is returned, for the verb to raise unless this is a repeat of its request."""
    try:
        return (editing_refusal(db, caller, card_id) or _draft(db, card_id, approval)) if approval.arguments else None
    except ChangeFault as fault:
        return invalid({safe_name(dotted(("arguments", *fault.path))): str(fault)})
    except Refusal as refusal:
        return refusal


def _draft(db: Db, card_id: str, approval: ApprovalWithChanges) -> Draft | None:
    card, stored, policy = db.require(Card, card_id), db.require(CardArguments, card_id), db.context.policy
    assert stored.request
    shown = unpacked(stored.arguments)
    asked = merged(shown, stored.edit.before) if stored.edit else shown
    original = parse(ActionRequest, stored.request.fields | {"arguments": asked})
    read = partial(interpret, policy, policy.profiles.get(card.profile, NO_PROFILE), now_ms=db.now_ms)
    arguments = with_typed(shown, approval.arguments, partial(is_in_cents, read(original)))
    if is_same(arguments, shown):
        return None
    _check(approval, asked, arguments)

    changes = changes_between(asked, arguments)
    followed = followed_fields(original, arguments, read) if changes else {}
    fields = stored.request.fields | followed | {"arguments": arguments, "justification": card.question.justification}
    run = db.require(Run, card.run_id)
    prepared = PreparedRequest(db.context.keyring, Agent(run.key_id), run.id, parse(ActionRequest, fields), None)
    prepared.interpret(policy, known_run(db, run), db.now_ms)
    for path, old, new in pairs(asked, prepared.card.arguments):
        if has_mask(new) and not has_mask(old):
            raise ChangeFault(path, "looks like a secret, and secrets are not stored")
    return Draft(policy, prepared, Edit(changes, changes_between(arguments, asked), followed) if changes else None)


def _check(approval: ApprovalWithChanges, asked: dict[str, Any], arguments: dict[str, Any]) -> None:
    if others := [name for name, value in vars(approval).items() if value and name not in ("arguments", "comment")]:
        raise invalid(dict.fromkeys(others, "cannot be given together with changes to the arguments"))
    for name, before in changes_between(arguments, asked).items():
        if has_mask({name: before}):
            raise ChangeFault((name,), "is masked, or holds a masked value, so it cannot be edited")
    written = msgspec.json.encode(changes_between(asked, arguments))
    if len(written) > MAX_CHANGES_BYTES:
        raise ChangeFault((), f"must change at most {MAX_CHANGES_BYTES // 1024} KB")
    if b"\\u0000" in written.replace(b"\\\\", b""):
        raise ChangeFault((), "must not contain a NUL character")
