"""One account of a budget: its top-ups, the runs that add up to its figures, and its earlier periods."""

import json
from dataclasses import dataclass
from datetime import datetime
from itertools import compress
from typing import Annotated

from msgspec import Struct
from pydantic import BeforeValidator, Field
from sqlalchemy import ColumnElement, true
from sqlmodel import col, func, select

from approvals.clock import to_datetime
from approvals.enforcer.accounts import Use
from approvals.enforcer.policy.budgets import Budget, account_key, budget_of
from approvals.errors import NotFound
from approvals.service.budgets.accounts import AccountTags, is_in_use, named_account, named_budget
from approvals.service.context import Db
from approvals.service.inputs import PageQuery
from approvals.service.permissions.access import as_user
from approvals.service.permissions.approvers import budget_refusal
from approvals.service.permissions.callers import Caller
from approvals.service.permissions.visibility import Visibility, require_account, visibility_of
from approvals.service.queries.budgets import get_account, under
from approvals.service.queries.paging import bad_cursor
from approvals.service.views.accounts import TOP_UP_LABELS, AccountView, TopUpView, top_up_view
from approvals.service.views.common import Page
from approvals.service.views.runs import key_name
from approvals.store.tables.accounts import Account, AccountCount, AccountReading, AccountRun, TopUp
from approvals.store.tables.runs import Run
from approvals.values.durations import HOUR_MS
from approvals.values.fields import Name
from approvals.values.money import format_usd

_PERIODS_SHOWN = 12
# An account may have gone unused in some of its budget's periods.
_PERIODS_SEARCHED = 400


def _from_json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError('must be a JSON object, such as {"tenant": "north"}') from None


class AccountQuery(PageQuery):
    """`account` is the tags as a JSON object. `period` is by default the present one. The pages are of its runs."""

    account: Annotated[AccountTags, BeforeValidator(_from_json, json_schema_input_type=str)] = Field(
        default_factory=dict
    )
    period: Name | None = None


class RunShare(Struct):
    """What a run, with its child runs, has used of the account. What is still reserved is included."""

    run_id: str
    created_at: datetime
    key: str
    task_id: str
    purpose: str | None
    cost_usd: str
    payout_usd: str
    actions: int


class AccountDetails(Struct):
    """The lists are newest first. Over all of its pages, `runs` adds up to what the account has used,
    apart from the `hidden_runs` that the caller may not see.
    """

    account: AccountView
    top_ups: list[TopUpView]
    run_count: int
    hidden_runs: int
    runs: Page[RunShare]
    earlier: list[AccountView]


@dataclass(frozen=True, slots=True)
class AccountPage:
    details: AccountDetails
    budget: Budget
    is_in_use: bool
    # The account of the same tags in the present period, if that is another one and has been used.
    present: AccountView | None
    # Why this person may not top it up.
    forbidden: str | None
    top_up_fields: list[str]
    # What it had used, and what each top-up added, by time.
    history: list[tuple[int, Use]]
    additions: list[tuple[int, Use]]


def find_account(db: Db, caller: Caller, name: str, query: AccountQuery) -> AccountDetails:
    as_user(db, caller)
    name, budget = named_budget(db, name)
    key = named_account(db, name, budget, query.account)
    account_id = _in_period(key.id, f"{name}/{(query.period or key.period.name).upper()}")
    require_account(db, caller, budget, account_id)
    if db.get(Account, account_id) is None:
        raise NotFound("not_found", f"The budget {name} has no such account in that period: no run has used it.")
    return _details(db, caller, account_id, query)


def account_page(db: Db, caller: Caller, account_id: str, query: PageQuery) -> AccountPage:
    details = _details(db, caller, account_id, query)
    name, account = details.account.budget, db.require(Account, account_id)
    budget, refusal = db.context.policy.all_budgets[name], budget_refusal(db, as_user(db, caller), name)
    present_id = account_key(name, budget, details.account.account, db.now_ms).id
    return AccountPage(
        details=details,
        budget=budget,
        is_in_use=is_in_use(db, name, budget, account),
        present=get_account(db, caller, present_id)
        if present_id != account_id and db.get(Account, present_id) is not None
        else None,
        forbidden=refusal.message if refusal else None,
        top_up_fields=list(compress(TOP_UP_LABELS, budget.can_add)),
        history=_history(db, account),
        additions=[(one.at_ms, Use(one.cost, one.payout, one.actions)) for one in _top_ups(db, account_id)],
    )


def _details(db: Db, caller: Caller, account_id: str, query: PageQuery) -> AccountDetails:
    account, seen = get_account(db, caller, account_id), visibility_of(db, caller)
    is_seen = _is_seen(seen, account_id)
    counts = select(func.count(), func.count().filter(is_seen)).where(under(AccountRun.id, account_id))
    run_count, seen_count = db.execute(counts).one()
    return AccountDetails(
        account=account,
        top_ups=[top_up_view(one) for one in reversed(_top_ups(db, account_id))],
        run_count=run_count,
        hidden_runs=run_count - seen_count,
        runs=_runs(db, is_seen, account_id, query),
        earlier=[get_account(db, caller, one) for one in _earlier_ids(db, account_id)],
    )


def _top_ups(db: Db, account_id: str) -> list[TopUp]:
    return db.all(select(TopUp).where(under(TopUp.id, account_id)).order_by(col(TopUp.id)))


def _is_seen(seen: Visibility, account_id: str) -> ColumnElement[bool]:
    """On `AccountRun`, whose id is its account's and then its run's."""
    run_id = func.substr(AccountRun.id, len(account_id) + 2)
    return true() if seen.is_whole else select(Run.id).where(Run.id == run_id, seen.runs()).exists()


def _runs(db: Db, is_seen: ColumnElement[bool], account_id: str, query: PageQuery) -> Page[RunShare]:
    links = select(AccountRun.id).where(under(AccountRun.id, account_id), is_seen).order_by(col(AccountRun.id).desc())
    if query.cursor:
        if not query.cursor.startswith("run_"):
            raise bad_cursor()
        links = links.where(AccountRun.id < f"{account_id}/{query.cursor}")
    run_ids = [link.rpartition("/")[2] for link in db.execute(links.limit(query.limit + 1)).scalars()]
    db.load(Run, run_ids)
    shares = [_share(db, db.require(Run, run_id), account_id) for run_id in run_ids[: query.limit]]
    return Page(shares, shares[-1].run_id if len(run_ids) > query.limit else None)


def _share(db: Db, run: Run, account_id: str) -> RunShare:
    share = next(share for share in run.shares if share.account_id == account_id)
    money = format_usd(share.cost), format_usd(share.payout)
    return RunShare(
        run.id, to_datetime(run.created_ms), key_name(db, run), run.task_id, run.purpose, *money, share.actions
    )


def _earlier_ids(db: Db, account_id: str) -> list[str]:
    own = account_id.rpartition("/")[0]
    periods = select(AccountCount.id).where(under(AccountCount.id, budget_of(account_id)), AccountCount.id < own)
    latest = db.execute(periods.order_by(col(AccountCount.id).desc()).limit(_PERIODS_SEARCHED)).scalars()
    used = select(Account.id).where(col(Account.id).in_([_in_period(account_id, period) for period in latest]))
    return list(db.execute(used.order_by(col(Account.id).desc()).limit(_PERIODS_SHOWN)).scalars())


def _in_period(account_id: str, budget_and_period: str) -> str:
    return f"{budget_and_period}/{account_id.rpartition('/')[2]}"


def _history(db: Db, account: Account) -> list[tuple[int, Use]]:
    """A reading is taken before an hour's first change, so its figure was reached within the last hour that had one."""
    first_link = db.execute(select(func.min(AccountRun.id)).where(under(AccountRun.id, account.id))).scalar()
    readings = db.all(
        select(AccountReading).where(under(AccountReading.id, account.id)).order_by(col(AccountReading.id))
    )
    end_ms = max(min(db.now_ms, account.ends_ms), account.starts_ms)
    began_ms = db.require(Run, first_link.rpartition("/")[2]).created_ms if first_link else end_ms
    points = [(account.starts_ms, Use()), (min(max(began_ms, account.starts_ms), end_ms), Use())]
    for at_ms, used in [
        *((one.at_ms, Use(one.cost, one.payout, one.actions)) for one in readings),
        (end_ms, account.used),
    ]:
        points += [(min(points[-1][0] // HOUR_MS * HOUR_MS + HOUR_MS, at_ms), used), (at_ms, used)]
    return points
