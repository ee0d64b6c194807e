"""Telling approvers about a budget where no card will: a warning, a first denial, a top-up."""

from urllib.parse import urlencode

import msgspec

from approvals.clock import to_datetime
from approvals.enforcer.policy.budgets import Budget, DailyBudget
from approvals.service.context import Tx
from approvals.service.notifications.notices import (
    BUDGET_TOPPED_UP,
    BUDGET_WARNING,
    LIMIT_REACHED,
    Notice,
    give_notice_once,
)
from approvals.service.views.accounts import account_title, account_view, top_up_view, top_up_words, use_line
from approvals.store.tables.accounts import Account, TopUp
from approvals.store.tables.keys import AgentKey
from approvals.values.money import format_usd, show_usd
from approvals.values.text import inert_name


def tell_limit_reached(tx: Tx, key_id: str, profile_name: str, limit: str) -> None:
    """`limit` is the profile's setting, such as `daily_runs`. Each is told once for a key and a UTC day."""
    key = tx.require(AgentKey, key_id)
    key_name, value = key.name, getattr(tx.context.policy.profiles[profile_name], limit)
    is_money = limit.endswith("_usd")
    refused = "Actions that would pass it are denied" if is_money else "New runs are refused"
    notice = Notice(
        event=LIMIT_REACHED,
        profile=profile_name,
        title=f"{key_name} has reached a daily limit",
        message=(
            f"The profile {profile_name} sets {limit} to {show_usd(value) if is_money else f'{value:,}'} for each key. "
            f"{refused} until midnight UTC, with no card. To let it go on sooner, raise {limit} in the policy."
        ),
        path=f"/runs?{urlencode({'key': key_name, 'profile': profile_name})}",
        subject={"key": key_id, "limit": limit, "day": f"{to_datetime(tx.now_ms):%Y-%m-%d}"},
        figures={"name": key_name, "owner": key.owner, "value": format_usd(value) if is_money else value},
    )
    give_notice_once(tx, notice)


def warn_of_use(tx: Tx, name: str, budget: Budget, account: Account, percent: int) -> None:
    then = "a person is asked" if budget.on_over_budget == "ask" else "actions are denied"
    message = f"It has used {use_line(account_view(name, budget, account, tx.now_ms))}. Once it runs out, {then}."
    _tell(tx, BUDGET_WARNING, name, budget, account, f"has reached {percent}%", message, percent=str(percent))


def tell_budget_denies(tx: Tx, name: str, budget: Budget, account: Account) -> None:
    """Once, and again after each top-up. Whoever denied its card may not have known that more work would come."""
    used = use_line(account_view(name, budget, account, tx.now_ms))
    message = f"It has used {used}. Actions that do not fit are denied, with no card, until it is topped up."
    added = "/".join(map(str, account.added))
    _tell(tx, LIMIT_REACHED, name, budget, account, "is denying actions", message, added=added)


def tell_of_top_up(tx: Tx, name: str, budget: Budget, account: Account, top_up: TopUp) -> None:
    view = top_up_view(top_up)
    used = use_line(account_view(name, budget, account, tx.now_ms))
    message = f"{view.by} added {top_up_words(view)}: “{view.reason}” It has now used {used}."
    figures = {name: value for name, value in msgspec.to_builtins(view).items() if name != "at"}
    _tell(tx, BUDGET_TOPPED_UP, name, budget, account, "was topped up", message, figures, top_up=top_up.id[-21:])


def _tell(
    tx: Tx,
    event: str,
    name: str,
    budget: Budget,
    account: Account,
    news: str,
    message: str,
    figures: dict[str, object] | None = None,
    **subject: str,
) -> None:
    view = account_view(name, budget, account, tx.now_ms)
    notice = Notice(
        event=event,
        profile=budget.profile if isinstance(budget, DailyBudget) else None,
        title=f"The budget {account_title(view, inert_name)} {news}",
        message=message,
        path=view.path,
        subject={"budget": name, "account_id": account.id, **subject},
        figures={"account": view.account, "period": view.period, **(figures or {})},
    )
    give_notice_once(tx, notice)
