"""Approving a card with changes to its arguments.

If that one approval is all that the edited action needs, it takes the original's place on the same card. Otherwise it
gets a new card, so that nobody who has the old one open approves what they have not seen. That goes for
the editor too: an edit that adds a reason to ask is no approval.
"""

from copy import copy, deepcopy

from approvals.enforcer.codes import STOP_REASONS, denial_message
from approvals.enforcer.decide import decide
from approvals.enforcer.verdicts import REPLACED, Allow, Ask, Concerns, Deny, Stop
from approvals.errors import Conflict, Invalid, Refusal
from approvals.service.actions.judge import ActionJudge
from approvals.service.budgets.booking import join_accounts, without_hold
from approvals.service.cards.answer import approve_card, card_to_answer
from approvals.service.cards.approve import count_vote
from approvals.service.cards.file_card import file_card, refile_card
from approvals.service.context import Tx
from approvals.service.edits.draft import ApprovalWithChanges, Draft, draft_edit
from approvals.service.events import record, recording_refusal
from approvals.service.masking import masked_denial
from approvals.service.permissions.approvers import added_by_approving, amount_refusal, edit_refusal
from approvals.service.permissions.callers import Caller, door_of
from approvals.service.permissions.quorum import votes_missing
from approvals.service.runs.holds import release_hold
from approvals.service.service import Service
from approvals.service.views.cards import CardView, card_view
from approvals.store import ids
from approvals.store.tables.cards import Card, CardArguments, Vote
from approvals.store.tables.runs import Action, EditedCall, Run


def approve(service: Service, caller: Caller, card_id: str, approval: ApprovalWithChanges) -> CardView:
    """With or without changes."""
    draft = service.read(draft_edit, caller, card_id, approval) if approval.arguments else None
    return service.write(approve_drafted, caller, card_id, approval, draft)


def approve_changes(service: Service, caller: Caller, card_id: str, approval: ApprovalWithChanges) -> CardView:
    """For an edit form. Whoever sends one did not mean to approve the action as it stands."""
    draft = service.read(draft_edit, caller, card_id, approval) or Invalid(
        "unchanged", "No value was changed. Change one, or go back and press Approve."
    )
    return service.write(approve_drafted, caller, card_id, approval, draft)


def approve_drafted(
    tx: Tx, caller: Caller, card_id: str, approval: ApprovalWithChanges, draft: Draft | Refusal | None
) -> CardView:
    """Answers with the card that now shows the action."""
    if draft is None:
        return approve_card(tx, caller, card_id, approval)
    with recording_refusal(tx, caller, "edit", card_id):
        user, run, card = card_to_answer(tx, caller, card_id)
        if refusal := edit_refusal(tx, user, card) or (draft if isinstance(draft, Refusal) else None):
            raise refusal
        assert isinstance(draft, Draft)
        if draft.policy is not tx.context.policy:
            raise Conflict("policy_changed", "The policy changed just now. Send the changes again.")
        judge, action = ActionJudge(tx, run, draft.prepared), tx.require_for_update(Action, ids.action_id_of(card.id))
        ask = _judged_again(judge, action)
        if not ask.concerns.adds_to_accounts:
            need = ask.need.on_top_of_budget(run.limits) if ask.on_top_above else ask.need
            if refusal := amount_refusal(tx, user, card.profile, added_by_approving(need)):
                raise refusal

    vote = Vote(user.id, user.email, tx.now_ms, approval.comment or None, 0, 0, False)
    adds_a_reason = not ask.concerns.sources.keys() <= card.concerns.sources.keys()
    adds_a_reason |= not set(ask.earlier_payouts) <= set(card.earlier_payouts or ())
    edited = _put_on_a_card(judge, card, action, ask, vote, draft, adds_a_reason=adds_a_reason)
    changes_digest = tx.context.keyring.digest(draft.edit and draft.edit.arguments)
    details = {"need": ask.need, "reasons": ask.concerns.sources, "changes_digest": changes_digest}
    record(tx, run, "card.edited", card=card.id, by=user.email, via=door_of(caller), now=card.replaced_by, **details)
    if not adds_a_reason:
        count_vote(tx, run, edited, vote, door_of(caller))
    return card_view(tx, edited)


def _judged_again(judge: ActionJudge, original: Action) -> Ask:
    """On copies from which the original's hold is gone, since a refusal must leave everything as it was."""
    state, history, root = deepcopy(judge.state), copy(judge.history), judge.levels[0]
    need = state.ledger.holds[original.id].need
    for level in (*state.above, state):
        del level.ledger.holds[original.id]
    history.accounts = [(key, without_hold(judge.tx, root, original, need, key.id)) for key, _ in history.accounts]
    match decide(judge.profile, state, history, judge.intent, judge.tx.now_ms):
        case Ask() as ask:
            return ask
        case Allow(need=edited_need):
            return Ask(edited_need, Concerns())
        case Deny() as denial:
            code, why = denial.code, masked_denial(denial).detail or denial_message(denial.code).partition(". ")[0]
        case Stop(code=stop):
            code, why = stop, STOP_REASONS[stop]
    raise Conflict("edit_refused", f"With those changes the action would be refused ({code}): {why.rstrip('.')}.")


def _put_on_a_card(
    judge: ActionJudge, card: Card, action: Action, ask: Ask, vote: Vote, draft: Draft, *, adds_a_reason: bool
) -> Card:
    tx, run, root, prepared = judge.tx, judge.run, judge.levels[0], draft.prepared
    stored, quorum = tx.require_for_update(CardArguments, card.id), judge.profile.quorum_for(ask.concerns.sources)
    as_edited = copy(card)
    as_edited.concerns, as_edited.quorum, as_edited.votes = ask.concerns, quorum, [vote]
    if adds_a_reason or votes_missing(tx, as_edited):
        original, action = action, judge.new_action()
        card.replaced_by, escalated, trace_id = ids.card_id_of(action.id), card.escalated, card.trace_id
        detail = f"{vote.email} changed it, and the changed action has a card of its own."
        release_hold(tx, run, original.id, Deny("edited", REPLACED, detail, counts=False))
        join_accounts(tx, root, action, judge.accounts, ask.concerns.accounts)
        card = file_card(tx, run, judge.profile, action, judge.intent, ask, prepared.digest, prepared.card)
        card.escalated, card.escalates_ms = escalated, None if escalated else card.escalates_ms
        action.operation, card.trace_id = original.operation, trace_id
    else:
        refile_card(tx, run, card, action, judge.intent, ask, prepared.card, judge.accounts)
        card.quorum, card.votes = quorum, []
        action.destination, action.effect = prepared.labels.destination, judge.intent.effect
        action.summary_ids, action.repeat_check = judge.summary_ids, judge.intent.repeat_check
    assert stored.request
    shown = tx.require_for_update(CardArguments, card.id)
    shown.request, shown.edit = stored.request, draft.edit
    card.edited_by = vote.email if draft.edit else None
    _note_edit(root, EditedCall(stored.request.digest, action.name, action.id))
    return card


def _note_edit(root: Run, call: EditedCall) -> None:
    root.edits = [*(one for one in root.edits or () if one.digest != call.digest), call]
