"""Everything that one person's page for a card shows, read at one moment."""

from dataclasses import dataclass

from msgspec.structs import replace

from approvals.enforcer.policy.budgets import OWNER, budget_of
from approvals.errors import Forbidden
from approvals.service.cards.answer import account_to_top_up, answer_refusal, approval_refusal
from approvals.service.context import Db
from approvals.service.notifications.deliveries import DeliveryView, card_deliveries
from approvals.service.permissions.access import as_user
from approvals.service.permissions.approvers import answers_only_as_owner, ceiling_hint, edit_refusal, owner_of
from approvals.service.permissions.callers import Caller
from approvals.service.permissions.quorum import counted_votes
from approvals.service.permissions.visibility import sees_account, sees_run, visible_card
from approvals.service.queries.card_search import next_to_answer
from approvals.service.queries.like_cards import like_cards_line
from approvals.service.runs.tree import root_of
from approvals.service.views.accounts import AccountView
from approvals.service.views.cards import CardView, card_view
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Run
from approvals.values.packed_json import unpacked


@dataclass(frozen=True, slots=True)
class CardPage:
    card: CardView
    # The run that a grant would renew, if it needs one.
    needs_grant: str | None
    # Why this person may not answer it, whatever its status.
    forbidden: str | None
    # This person may deny it, but not add what it needs.
    needs_admin: bool
    ceiling_hint: str
    has_approved: bool
    # This person may edit it, or give a standing approval, if the card allows that.
    speaks_for_the_profile: bool
    answers_only_as_owner: bool
    to_top_up: AccountView | None
    approvers: list[str]
    escalate_to: list[str]
    escalates_ms: int | None
    undelivered: list[DeliveryView]
    next_card_id: str | None
    like_cards: str
    # What it links to that this person may not see: its run, or accounts.
    hidden_ids: set[str]


def card_page(db: Db, caller: Caller, card_id: str, *, with_arguments: bool) -> CardPage:
    user, card = as_user(db, caller), visible_card(db, caller, card_id)
    refusal = answer_refusal(db, caller, card_id)
    profile = db.context.policy.profiles.get(card.profile)
    root = root_of(db, db.require(Run, card.run_id))
    view = card_view(db, card, with_arguments=with_arguments, reader=caller)
    if with_arguments:
        view.action = replace(view.action, arguments=unpacked(view.action.arguments))
    return CardPage(
        card=view,
        to_top_up=account_to_top_up(db, caller, view),
        needs_grant=root.id if root.needs_grant and sees_run(db, caller, root.id) else None,
        forbidden=refusal.message if isinstance(refusal, Forbidden) else None,
        needs_admin=refusal is None and approval_refusal(db, caller, card_id) is not None,
        ceiling_hint=ceiling_hint(db, caller, card.profile),
        has_approved=any(vote.user_id == user.id for vote in counted_votes(db, card)),
        speaks_for_the_profile=refusal is None and edit_refusal(db, user, card) is None,
        answers_only_as_owner=answers_only_as_owner(db, user, card),
        approvers=_approvers(db, card),
        escalate_to=[*((profile and profile.escalate_to) or ())],
        escalates_ms=card.escalates_ms if (card.escalates_ms or 0) < card.expires_ms else None,
        undelivered=[delivery for delivery in card_deliveries(db, caller, card_id) if delivery.error],
        next_card_id=None if card.status == "pending" else next_to_answer(db, user),
        like_cards=like_cards_line(db, card) if with_arguments else "",
        hidden_ids=_hidden_ids(db, caller, view),
    )


def _hidden_ids(db: Db, caller: Caller, card: CardView) -> set[str]:
    budgets = db.context.policy.all_budgets
    accounts = {one.id for one in card.accounts if not sees_account(db, caller, budgets[one.budget], one.id)}
    return accounts if sees_run(db, caller, card.run_id) else {*accounts, card.run_id}


def _approvers(db: Db, card: Card) -> list[str]:
    policy, concerns = db.context.policy, card.concerns
    profile = policy.profiles.get(card.profile) if concerns.is_for_the_profile else None
    budgets = [policy.budgets.get(budget_of(one)) for one in (*concerns.accounts, *concerns.topped_up)]
    for_budgets = [group for budget in budgets for group in (budget and budget.approvers) or ["admins"]]
    for_profile = (profile.approvers or ["every approver"] * bool(budgets)) if profile else []
    owner = owner_of(db, card) or "admins"
    return list(dict.fromkeys([owner if group == OWNER else group for group in for_profile] + for_budgets))
