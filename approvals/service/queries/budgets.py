"""Listing the accounts of the present periods, soonest to run out first."""

import heapq
from dataclasses import dataclass
from functools import reduce
from typing import Any

from sqlalchemy import ColumnElement, Float, and_, case, cast, true
from sqlmodel import col, func, select

from approvals.enforcer.policy.budgets import Budget, DailyBudget, budget_of
from approvals.service.context import Db
from approvals.service.inputs import PageQuery, ScreenQuery, invalid
from approvals.service.masking import stored_filters
from approvals.service.notifications.deciders import is_unanswerable
from approvals.service.permissions.access import as_user, not_found
from approvals.service.permissions.callers import Caller
from approvals.service.permissions.visibility import Visibility, require_account, visibility_of
from approvals.service.queries.matching import SearchText, has_words
from approvals.service.queries.paging import bad_cursor
from approvals.service.views.accounts import AccountView, account_view
from approvals.service.views.common import Page
from approvals.store.tables.accounts import Account
from approvals.values.durations import HOUR_MS
from approvals.values.fields import LowerName, safe_name
from approvals.values.periods import period_at


class BudgetQuery(PageQuery):
    """`q` searches the accounts' tags."""

    budget: LowerName | None = None
    q: SearchText | None = None


class BudgetSearch(ScreenQuery, BudgetQuery):
    pass


@dataclass(frozen=True, slots=True)
class BudgetFigures:
    """Of all of one budget's accounts in the present period. `fullest` is 1 for one that has reached its limit."""

    cost: int
    payout: int
    fullest: float
    accounts: dict[str, int]


def list_accounts(db: Db, caller: Caller, query: BudgetQuery) -> Page[AccountView]:
    """The order changes with every action, so the cursor is only a place in the list as it then stands."""
    seen = visibility_of(db, caller)
    if query.cursor and not (query.cursor.isascii() and query.cursor.isdigit() and len(query.cursor) < 9):
        raise bad_cursor()
    budgets, skipped = shown_budgets(db), int(query.cursor or 0)
    if query.budget and query.budget not in budgets:
        raise invalid({"budget": f"{safe_name(query.budget)} is not in the policy"})
    end, words = skipped + query.limit, stored_filters(db.context.keyring, query).q
    chosen = [name for name in budgets if query.budget in (None, name)]
    ranked = heapq.merge(*(_soonest(db, seen, name, budgets[name], words, end + 1) for name in chosen))
    account_ids = [account_id for _, account_id in ranked][skipped : end + 1]
    db.load(Account, account_ids)
    views = [get_account(db, caller, account_id) for account_id in account_ids[: query.limit]]
    return Page(views, str(end) if len(account_ids) > query.limit else None)


def get_account(db: Db, caller: Caller, account_id: str) -> AccountView:
    as_user(db, caller)
    name = budget_of(account_id)
    account, budget = db.get(Account, account_id), db.context.policy.all_budgets.get(name)
    if budget:
        require_account(db, caller, budget, account_id)
    if account is None or budget is None:
        raise not_found("account")
    return account_view(name, budget, account, db.now_ms)


def shown_budgets(db: Db) -> dict[str, Budget]:
    """A profile's day is a budget worth listing only if it limits cost."""
    budgets = db.context.policy.all_budgets.items()
    return {name: one for name, one in budgets if not isinstance(one, DailyBudget) or one.max_cost_usd is not None}


def list_budgets(db: Db, caller: Caller) -> list[tuple[str, Budget, bool]]:
    """Those of which the caller sees an account, each with whether nobody can answer for it."""
    seen = visibility_of(db, caller)
    return [
        (name, budget, is_unanswerable(db, name))
        for name, budget in shown_budgets(db).items()
        if seen.sees_all_of(budget) or _soonest(db, seen, name, budget, None, 1)
    ]


def budget_figures(db: Db, name: str, budget: Budget) -> BudgetFigures:
    states = {
        "all": true(),
        "warned": col(Account.warned_percent) > 0,
        "asking": col(Account.card_id).is_not(None),
        "denied": col(Account.denied),
    }
    money = (func.sum(cast(amount, Float)) for amount in (Account.cost, Account.payout))
    figures: list[Any] = [*money, func.max(_fullness(budget)), *(func.count().filter(one) for one in states.values())]
    cost, payout, fullest, *counts = db.execute(select(*figures).where(_in_use(db, name, budget))).one()
    return BudgetFigures(round(cost or 0), round(payout or 0), fullest or 0, dict(zip(states, counts, strict=True)))


def under(row_id: Any, parent_id: str) -> ColumnElement[bool]:
    """The rows whose ids begin with this one."""
    return and_(row_id > f"{parent_id}/", row_id < f"{parent_id}0")


def _in_use(db: Db, name: str, budget: Budget) -> ColumnElement[bool]:
    return under(Account.id, f"{name}/{period_at(db.now_ms, budget.period, budget.timezone).name}")


def _fullness(budget: Budget) -> Any:
    """The part that is used of whichever limit is most used."""
    used = Account.cost, Account.payout, Account.actions
    added = Account.added_cost, Account.added_payout, Account.added_actions
    shares: list[Any] = [
        (cast(amount, Float) + 1e-9) / (cast(extra, Float) + (limit + 1e-9))
        for amount, extra, limit in zip(used, added, budget.limits, strict=True)
        if limit is not None
    ]
    return reduce(lambda fullest, share: case((share > fullest, share), else_=fullest), shares)


def _soonest(
    db: Db, seen: Visibility, name: str, budget: Budget, words: str | None, count: int
) -> list[tuple[float, str]]:
    """Each with how long it would last at its pace. Within one budget that is the order of how full they are."""
    # One that asks or denies has run out, however much is left.
    has_run_out = case((col(Account.card_id).is_not(None) | col(Account.denied), 1.0), else_=0.0)
    fullness = (_fullness(budget) + has_run_out).label("fullness")
    accounts = select(fullness, col(Account.id)).where(_in_use(db, name, budget), has_words(words, Account.labels))
    rows = db.execute(accounts.where(seen.accounts(budget)).order_by(fullness.desc(), col(Account.id)).limit(count))
    elapsed_ms = max(db.now_ms - period_at(db.now_ms, budget.period, budget.timezone).starts_ms, HOUR_MS)
    return [(elapsed_ms * (1 / full - 1), account_id) for full, account_id in rows]
