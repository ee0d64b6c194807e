"""Adding to an account for the rest of its period. That answers its open card, if the card's action then fits."""

from itertools import compress
from typing import Annotated

from pydantic import Field

from approvals.enforcer.accounts import Use, passed_limit
from approvals.enforcer.policy.budgets import Budget, budget_of
from approvals.errors import Conflict
from approvals.service.budgets.accounts import (
    AccountTags,
    account_for_update,
    is_in_use,
    named_account,
    named_budget,
    refuse_a_misspelling,
)
from approvals.service.budgets.booking import stop_paying_on_top
from approvals.service.budgets.notices import tell_of_top_up
from approvals.service.cards.approve import count_vote
from approvals.service.context import Tx
from approvals.service.events import recording_refusal
from approvals.service.inputs import PersonsWords, invalid
from approvals.service.notifications.announce import INBOX_TOPIC, refresh
from approvals.service.permissions.access import as_user, not_found
from approvals.service.permissions.approvers import budget_refusal
from approvals.service.permissions.callers import Caller, door_of
from approvals.service.runs.deadline import current_run, enforce_deadline
from approvals.service.runs.tree import root_of
from approvals.service.views.accounts import TOP_UP_LABELS, AccountView, account_view
from approvals.store import ids
from approvals.store.tables.accounts import Account, TopUp
from approvals.store.tables.cards import Card, Vote
from approvals.store.tables.people import User
from approvals.store.tables.runs import Action, Run
from approvals.values.fields import Count, Input, Line, Usd
from approvals.values.money import MOST_STORED


class Addition(Input):
    add_usd: Usd = 0
    add_payout_usd: Usd = 0
    add_actions: Count = 0
    reason: Annotated[Line, Field(min_length=1), PersonsWords]


class TopUpInput(Addition):
    """`add_usd` goes to the budget's cost, or to its payouts if it limits only those."""

    account: AccountTags = Field(default_factory=dict)


def top_up(tx: Tx, caller: Caller, name: str, given: TopUpInput) -> AccountView:
    with recording_refusal(tx, caller, "top_up", name):
        user = as_user(tx, caller)
        name, budget = named_budget(tx, name)
        if refusal := budget_refusal(tx, user, name):
            raise refusal
    key, added = named_account(tx, name, budget, given.account), _amounts(budget, given)
    refuse_a_misspelling(tx, key)
    account = account_for_update(tx, key)
    add_to_account(tx, caller, user, name, budget, account, added, given.reason)
    return account_view(name, budget, account, tx.now_ms)


def top_up_shown(tx: Tx, caller: Caller, account_id: str, given: Addition, card_id: str | None = None) -> AccountView:
    """For a form, which shows one account. Of two people who answer its card together, only the first adds."""
    with recording_refusal(tx, caller, "top_up", card_id or account_id):
        user, name = as_user(tx, caller), budget_of(account_id)
        if refusal := budget_refusal(tx, user, name):
            raise refusal
    if card_id:
        current_run(tx, caller, ids.run_id_of(card_id), "card")
    account, budget = tx.get_for_update(Account, account_id), tx.context.policy.all_budgets.get(name)
    if account is None or budget is None:
        raise not_found("account")
    if card_id and account.card_id != card_id:
        raise Conflict("not_asked", "This card no longer asks for that top-up, so nothing was added.")
    if not (card_id or is_in_use(tx, name, budget, account)):
        raise Conflict("period_ended", "This account is no longer in use, so nothing was added.")
    add_to_account(tx, caller, user, name, budget, account, _amounts(budget, given), given.reason)
    return account_view(name, budget, account, tx.now_ms)


def add_to_account(
    tx: Tx, caller: Caller, user: User, name: str, budget: Budget, account: Account, added: Use, reason: str
) -> None:
    account.added_cost = min(account.added_cost + added.cost, MOST_STORED // 2)
    account.added_payout = min(account.added_payout + added.payout, MOST_STORED // 2)
    account.added_actions += added.actions
    account.denied = False
    row_id = f"{account.id}/{ids.stem(ids.new_id('top', tx.now_ms))}"
    row = tx.add(TopUp, id=row_id, at_ms=tx.now_ms, given_by=user.email, reason=reason, **added._asdict())
    tell_of_top_up(tx, name, budget, account, row)
    tx.wake(account.id)
    tx.wake(INBOX_TOPIC)
    if account.card_id:
        _answer_card(tx, caller, user, budget, account, tx.require_for_update(Card, account.card_id), reason)


def _answer_card(tx: Tx, caller: Caller, user: User, budget: Budget, account: Account, card: Card, reason: str) -> None:
    run = enforce_deadline(tx, tx.require_for_update(Run, card.run_id))
    if card.status != "pending":
        return
    action = tx.require_for_update(Action, ids.action_id_of(card.id))
    need = run.ledger.holds[action.id].need
    if not passed_limit(budget, account, need, with_holds=True):
        stop_paying_on_top(root_of(tx, run), action, need, account)
        card.concerns.accounts.remove(account.id)
        card.concerns.topped_up.append(account.id)
        count_vote(
            tx, run, card, Vote(user.id, user.email, tx.now_ms, reason, 0, 0, False), door_of(caller), topped_up=True
        )
    else:
        refresh(tx, run, card.id)


def _amounts(budget: Budget, given: Addition) -> Use:
    has_cost, has_payout, _ = budget.can_add
    added = Use(given.add_usd, given.add_payout_usd, given.add_actions)
    if has_payout and not has_cost:
        added = Use(0, given.add_usd + given.add_payout_usd, given.add_actions)
    if not any(added):
        raise invalid({next(compress(TOP_UP_LABELS, budget.can_add), "add_usd"): "must be more than zero"})
    figures = zip(TOP_UP_LABELS, added, budget.can_add, strict=True)
    if unlimited := [field for field, amount, is_limited in figures if amount and not is_limited]:
        raise invalid(dict.fromkeys(unlimited, "cannot be added to a budget that has no such limit"))
    return added
