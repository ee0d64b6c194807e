"""A person's answer to a card."""

from approvals.enforcer.accounts import Use, passed_limit
from approvals.enforcer.codes import ABOUT_THE_RUN
from approvals.enforcer.policy.budgets import budget_of
from approvals.enforcer.standing import amount_of
from approvals.enforcer.verdicts import Deny
from approvals.errors import Conflict, Forbidden, NotFound, Refusal
from approvals.service.cards.approve import count_vote
from approvals.service.cards.denied_repeats import count_denied_repeat
from approvals.service.cards.top_up import add_to_account
from approvals.service.context import Db, Tx
from approvals.service.events import recording_refusal
from approvals.service.inputs import MAX_SCREEN_ROWS, Approval, Denial, Standing, invalid
from approvals.service.permissions.access import as_user, not_found
from approvals.service.permissions.approvers import (
    added_by_approving,
    amount_refusal,
    budget_refusal,
    card_refusal,
    edit_refusal,
)
from approvals.service.permissions.callers import Caller, door_of
from approvals.service.runs.deadline import current_run
from approvals.service.runs.denials import deny_held_action
from approvals.service.views.accounts import AccountView
from approvals.service.views.cards import CardView, card_view
from approvals.service.views.cost_impact import held_need
from approvals.service.views.wording import outcome_line, short_accounts
from approvals.store import ids
from approvals.store.tables.accounts import Account
from approvals.store.tables.cards import Card, Terms, Vote
from approvals.store.tables.people import User
from approvals.store.tables.runs import Action, Run


def approve_card(tx: Tx, caller: Caller, card_id: str, approval: Approval) -> CardView:
    """Counts one approval. The card stays pending until its quorum of distinct people is reached."""
    with recording_refusal(tx, caller, "approve", card_id):
        user, run, card = card_to_answer(tx, caller, card_id)
        if refusal := _amount_refusal(tx, user, card, approval.add_usd or 0):
            raise refusal
    if any(vote.user_id == user.id for vote in card.votes):
        raise Conflict("already_approved", "You have already approved this card. It needs someone else as well.")
    if approval.add_tokens and run.limits.max_tokens is None:
        raise invalid({"add_tokens": "cannot be added to a run that has no token limit"})
    if approval.add_tokens and not card.concerns.is_for_the_profile:
        raise invalid({"add_tokens": "cannot be added on a card that asks only about a shared budget"})

    if approval.add_usd and card.concerns.sources.get("over_budget") == "daily_payout_usd":
        raise invalid({"add_usd": "would not raise the day's limit on payouts, which is what ran out. Leave it out"})

    terms = _terms(tx, user, card, approval.standing) if approval.standing else None
    added = approval.add_usd or 0
    if added and card.concerns.adds_to_accounts:
        _top_up_accounts(tx, caller, user, card, approval)
        added = 0
    if card.status == "pending":
        comment, tokens = approval.comment or None, approval.add_tokens or 0
        vote = Vote(user.id, user.email, tx.now_ms, comment, added, tokens, approval.remember, terms)
        count_vote(tx, run, card, vote, door_of(caller))
    return card_view(tx, card)


def _terms(db: Db, user: User, card: Card, standing: Standing) -> Terms:
    if refusal := _why_no_standing(db, user, card):
        raise refusal
    if standing.max_usd is not None and amount_of(held_need(db, card)[1]) is None:
        raise invalid(
            {"standing.max_usd": "would let nothing through, since this action states no amount. Leave it out"}
        )
    return Terms(None if standing.length == "run" else standing.length, standing.max_uses, standing.max_usd)


def _top_up_accounts(tx: Tx, caller: Caller, user: User, card: Card, approval: Approval) -> None:
    """Each account that has run out, of those that this person answers for."""
    need = tx.require_for_update(Run, card.run_id).ledger.holds[ids.action_id_of(card.id)].need
    budgets, top_ups = tx.context.policy.all_budgets, []
    for account_id in card.concerns.accounts:
        name, account = budget_of(account_id), tx.require_for_update(Account, account_id)
        if name in budgets and budget_refusal(tx, user, name) is None:
            key = passed_limit(budgets[name], account, need, with_holds=True)
            amount = approval.add_usd or 0
            added = Use(payout=amount) if key == "max_payout_usd" or budgets[name].max_cost_usd is None else Use(amount)
            if key != "max_actions":
                top_ups.append((name, account, added))
    if not top_ups:
        raise invalid({"add_usd": "would top up no budget that you answer for. Leave it out to approve this action"})
    if not approval.comment:
        raise invalid({"comment": "is required for a top-up, as its reason"})
    for name, account, added in top_ups:
        add_to_account(tx, caller, user, name, budgets[name], account, added, approval.comment)


def deny_card(tx: Tx, caller: Caller, card_id: str, denial: Denial) -> CardView:
    """One denial ends a card, whatever its quorum."""
    with recording_refusal(tx, caller, "deny", card_id):
        user, run, card = card_to_answer(tx, caller, card_id)
    card.decided_by, card.decided_via, card.comment = user.email, door_of(caller), denial.comment or None
    for account_id in card.concerns.accounts:
        if budget_refusal(tx, user, budget_of(account_id)) is None:
            tx.require_for_update(Account, account_id).denied = True
    action = tx.require_for_update(Action, ids.action_id_of(card.id))
    if "repeated_side_effect" in card.concerns.sources:
        count_denied_repeat(tx, run, action)
    deny_held_action(tx, run, action.id, Deny("denied"))
    return card_view(tx, card)


def answer_refusal(db: Db, caller: Caller, card_id: str) -> Refusal | None:
    """Why the caller could not answer this card now, for a door that wants to say so before they try."""
    user, card = as_user(db, caller), db.get_for_update(Card, card_id)
    if card is None:
        return not_found("card")
    if refusal := card_refusal(db, user, card):
        return refusal
    if card.status != "pending":
        return Conflict(f"card_{card.status}", outcome_line(card_view(db, card, with_arguments=False)))
    return None


def approval_refusal(db: Db, caller: Caller, card_id: str) -> Refusal | None:
    """As `answer_refusal`, for an approval: someone who may deny a card may still not add what it needs."""
    return answer_refusal(db, caller, card_id) or _amount_refusal(db, as_user(db, caller), db.require(Card, card_id), 0)


def editing_refusal(db: Db, caller: Caller, card_id: str) -> Refusal | None:
    """As `answer_refusal`, for an edit. Someone who may not add what it needs may still lower that."""
    if refusal := answer_refusal(db, caller, card_id):
        return refusal
    card = db.require(Card, card_id)
    fixed = None if card.editable else Conflict("not_editable", "This card has no arguments that can be edited.")
    return edit_refusal(db, as_user(db, caller), card) or fixed


def standing_refusal(db: Db, caller: Caller, card_id: str) -> Refusal | None:
    """As `approval_refusal`, for a standing approval."""
    return approval_refusal(db, caller, card_id) or _why_no_standing(db, as_user(db, caller), db.require(Card, card_id))


def _why_no_standing(db: Db, user: User, card: Card) -> Refusal | None:
    is_about_the_run = ABOUT_THE_RUN.issuperset(card.concerns.sources)
    why = "it never covers a budget or a repeat" if is_about_the_run else "what this action reaches cannot be listed"
    unscoped = None if card.scope else invalid({"standing": f"cannot be given on this card: {why}"})
    return edit_refusal(db, user, card) or unscoped


def account_to_top_up(db: Db, caller: Caller, card: CardView) -> AccountView | None:
    """The first that the card still asks about, of those that this person answers for."""
    user = as_user(db, caller)
    return next((view for view in short_accounts(card) if budget_refusal(db, user, view.budget) is None), None)


def top_up_refusal(db: Db, caller: Caller, card_id: str) -> Refusal | None:
    """As `answer_refusal`, for a top-up."""
    if refusal := answer_refusal(db, caller, card_id):
        return refusal
    card = card_view(db, db.require(Card, card_id), with_arguments=False)
    if not (short := short_accounts(card)):
        return Conflict("not_asked", "This card no longer asks for a top-up.")
    return None if account_to_top_up(db, caller, card) else budget_refusal(db, as_user(db, caller), short[0].budget)


def _amount_refusal(db: Db, user: User, card: Card, added: int) -> Refusal | None:
    """The ceiling is on what is added to a run. A shared budget's approvers have none."""
    if card.concerns.adds_to_accounts:
        return None
    return amount_refusal(db, user, card.profile, added_by_approving(held_need(db, card)[1], added))


def card_to_answer(tx: Tx, caller: Caller, card_id: str) -> tuple[User, Run, Card]:
    user = as_user(tx, caller)
    run = current_run(tx, caller, ids.run_id_of(card_id), "card")
    if refusal := answer_refusal(tx, caller, card_id):
        raise refusal
    return user, run, tx.require_for_update(Card, card_id)


def deny_cards(tx: Tx, caller: Caller, card_ids: list[str], denial: Denial) -> tuple[int, list[str]]:
    """Returns how many were denied, and for each of the others why it was not."""
    card_ids = list(dict.fromkeys(card_ids))
    if not 0 < len(card_ids) <= MAX_SCREEN_ROWS:
        raise invalid({"cards": f"must be chosen first, from 1 to {MAX_SCREEN_ROWS} of them"})
    tx.lock(Run, map(ids.run_id_of, card_ids))
    refusals = []
    for card_id in card_ids:
        try:
            deny_card(tx, caller, card_id, denial)
        except (Conflict, Forbidden, NotFound) as refusal:
            refusals.append(refusal.message)
    return len(card_ids) - len(refusals), refusals
