"""The shared-budget rule: whether an action fits in every account above its run, and who is asked if it does not."""

from typing import NamedTuple, Protocol

from approvals.enforcer.ledger import Charge, Need
from approvals.enforcer.policy.budgets import AccountKey, Budget, DailyBudget
from approvals.enforcer.verdicts import Deny, Stop


class Use(NamedTuple):
    """Money is in billionths of a dollar."""

    cost: int = 0
    payout: int = 0
    actions: int = 0


LIMIT_KEYS = ("max_cost_usd", "max_payout_usd", "max_actions")


class Balance(Protocol):
    """An account's row."""

    unasked_payout: int
    card_id: str | None
    denied: bool

    @property
    def used(self) -> Use: ...

    @property
    def held(self) -> Use: ...

    @property
    def added(self) -> Use: ...


Accounts = list[tuple[AccountKey, Balance]]


def use_of(need: Need, charge: Charge | None = None) -> Use:
    """What an action has reserved or, once it is settled, what it was charged."""
    if charge:
        return Use(charge.cost or 0, charge.payout or 0, 1)
    return Use(need.cost.amount or 0, need.payout.amount or 0, 1)


def passed_limit(budget: Budget, balance: Balance, need: Need, *, with_holds: bool = False) -> str | None:
    """The key of the first limit in which the action does not fit."""
    # An unknown cost is at least the smallest unit, and an unknown payout could be anything.
    asked = (0 if need.is_free else need.cost.amount or 1, need.payout.amount, 1)
    figures = zip(LIMIT_KEYS, budget.limits, asked, balance.used, balance.held, balance.added, strict=True)
    for key, limit, amount, used, held, added in figures:
        if limit is not None and amount != 0 and (amount is None or used + held * with_holds + amount > limit + added):
            return str(key)
    return None


def suggested_top_up(budget: Budget, balance: Balance, need: Need) -> Use:
    """For each limit that an action passes: a quarter of it, or room for two such actions if that is more.

    It does not follow the pace, since the pace of a runaway agent is no guide to what it should be given.
    """
    figures = zip(budget.limits, use_of(need), balance.used, balance.held, balance.added, strict=True)
    wanted = [
        (0, False) if limit is None else (max(limit // 4, lack + amount, 1), amount > 0 and lack > 0)
        for limit, amount, used, held, added in figures
        for lack in [used + held + amount - (limit or 0) - added]
    ]
    # An action of unknown cost passes no limit by any figure.
    is_any_passed = any(is_passed for _, is_passed in wanted)
    return Use(*(_round_up(amount) if is_passed or not is_any_passed else 0 for amount, is_passed in wanted))


def _round_up(amount: int) -> int:
    """To two digits."""
    step: int = 10 ** max(len(str(amount)) - 2, 0)
    return -(-amount // step) * step


def check_accounts(accounts: Accounts, need: Need) -> Deny | list[AccountKey]:
    """A denial, or the accounts about which a person must be asked. One card is open for an account at a time."""
    to_ask, held = [], None
    for account, balance in accounts:
        budget = account.budget
        if not passed_limit(budget, balance, need, with_holds=True):
            continue
        key = passed_limit(budget, balance, need)
        if key and isinstance(budget, DailyBudget):
            return Deny("daily_limit", "daily_cost_usd")
        if key and (budget.on_over_budget == "deny" or balance.denied):
            return Deny("shared_budget", source_of(account), f"The budget {account.name} has too little left.")
        if key and balance.card_id is None:
            to_ask.append(account)
        else:
            held = Deny("held", source_of(account), counts=False)
    return held or to_ask


def is_held(budget: Budget, balance: Balance, need: Need) -> bool:
    """Whether an action that this account has held would still have to wait for a card."""
    if passed_limit(budget, balance, need):
        return balance.card_id is not None
    return passed_limit(budget, balance, need, with_holds=True) is not None


def source_of(account: AccountKey) -> str:
    return f"budgets.{account.name}"


def over_daily_payouts(accounts: Accounts, need: Need) -> Stop | None:
    """For a payout that would need no card."""
    for account, balance in accounts if need.payout.amount else ():
        limit = account.budget.max_unasked_payout_usd if isinstance(account.budget, DailyBudget) else None
        if limit is not None and balance.unasked_payout + (need.payout.amount or 0) > limit + balance.added.payout:
            return Stop("payout_limit", "daily_payout_usd")
    return None


def percent_used(budget: Budget, balance: Balance) -> int:
    """Of whichever limit is most used."""
    figures = zip(budget.limits, balance.used, balance.added, strict=True)
    return max((used * 100 // max(limit + added, 1) for limit, used, added in figures if limit is not None), default=0)
