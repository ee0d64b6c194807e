"""Counting an action in its accounts. They are fixed when it is first held or reserved, and so is its period."""

from collections.abc import Collection, Iterator
from copy import copy

from approvals.enforcer.accounts import Use, percent_used, use_of
from approvals.enforcer.ledger import Charge, Need
from approvals.enforcer.policy.budgets import AccountKey, DailyBudget, budget_of
from approvals.service.budgets.notices import warn_of_use
from approvals.service.context import Tx
from approvals.service.notifications.announce import INBOX_TOPIC
from approvals.store.tables.accounts import Account, AccountReading, AccountRun
from approvals.store.tables.runs import Action, Run, Share
from approvals.values.durations import HOUR_MS
from approvals.values.money import MOST_STORED

_NOTHING = Use()


def join_accounts(tx: Tx, root: Run, action: Action, keys: Collection[AccountKey], asked: Collection[str] = ()) -> None:
    """`asked` are the ids of those that its card asks about. `root` is the topmost of its runs."""
    places = {share.account_id: place for place, share in enumerate(root.shares)}
    for key in keys:
        if key.id not in places:
            places[key.id] = len(root.shares)
            root.shares.append(Share(key.id, 0, 0, 0))
            tx.add(AccountRun, id=f"{key.id}/{root.id}")
    action.reserved_ms, action.shares = tx.now_ms, [places[key.id] for key in keys]
    action.shares_on_top = [places[account_id] for account_id in asked] or None


def hold_in_accounts(tx: Tx, root: Run, action: Action, need: Need) -> None:
    """While its card waits, it holds its share of each account that has room, and is the card of each that has not."""
    for _, account, is_on_top in _accounts(tx, root, action):
        if is_on_top:
            account.card_id = action.card_id
        else:
            _hold(account, use_of(need), 1)
            _rely_on_room(tx, account, pays_out=bool(need.payout.amount))


def release_accounts(tx: Tx, root: Run, action: Action, need: Need) -> None:
    for _, account, is_on_top in _accounts(tx, root, action):
        if not is_on_top:
            _hold(account, use_of(need), -1)
        tx.wake(account.id)


def without_hold(tx: Tx, root: Run, action: Action, need: Need, account_id: str) -> Account:
    """A copy of the account, as it would be if this waiting action had never been asked for."""
    account = copy(tx.require_for_update(Account, account_id))
    for _, joined, is_on_top in _accounts(tx, root, action):
        if joined.id == account_id and is_on_top:
            account.card_id = None
        elif joined.id == account_id:
            _hold(account, use_of(need), -1)
    return account


def stop_paying_on_top(root: Run, action: Action, need: Need, account: Account) -> None:
    """For a waiting action whose account now has room for it."""
    others = [place for place in action.shares_on_top or () if root.shares[place].account_id != account.id]
    action.shares_on_top, account.card_id = others or None, None
    _hold(account, use_of(need), 1)


def reserve_in_accounts(tx: Tx, root: Run, action: Action, need: Need) -> None:
    reserved = use_of(need)
    _count(tx, root, action, reserved, _NOTHING, reserved, reserved.cost)


def settle_in_accounts(tx: Tx, root: Run, action: Action, need: Need, charge: Charge) -> None:
    """Before `action.charge` is replaced."""
    reserved = use_of(need)
    before = use_of(need, action.charge) if action.charge else reserved
    after, unreserved = use_of(need, charge), 0 if action.charge else reserved.cost
    if unreserved or after != before:
        _count(tx, root, action, reserved, before, after, -unreserved)


def _count(tx: Tx, root: Run, action: Action, reserved: Use, before: Use, after: Use, more_reserved: int) -> None:
    cost, payout, actions = after.cost - before.cost, after.payout - before.payout, after.actions - before.actions
    for share, account, is_on_top in _accounts(tx, root, action):
        if tx.now_ms >= account.next_reading_ms:
            _take_reading(tx, account)
        share.cost, share.payout, share.actions = share.cost + cost, share.payout + payout, share.actions + actions
        account.cost, account.payout = min(account.cost + cost, MOST_STORED), min(account.payout + payout, MOST_STORED)
        account.actions += actions
        account.reserved_cost += more_reserved
        if payout and not action.card_id:
            account.unasked_payout = min(account.unasked_payout + payout, MOST_STORED)
        if is_on_top:
            # What the approval pays for is this action alone, so what the action does not use lapses.
            account.added_cost += min(after.cost, reserved.cost) - min(before.cost, reserved.cost)
            account.added_payout += min(after.payout, reserved.payout) - min(before.payout, reserved.payout)
            account.added_actions += actions
        if cost > 0 or payout > 0 or actions:
            _warn(tx, account)
            _rely_on_room(tx, account, pays_out=payout > 0)


def _rely_on_room(tx: Tx, account: Account, *, pays_out: bool) -> None:
    """What other servers add meanwhile must not take the account to a limit, or to its next warning."""
    if not tx.is_adding_to(Account, account.id):
        return
    budget = tx.context.policy.all_budgets.get(budget_of(account.id))
    limits, marks = (budget.limits, budget.warn_at) if budget else ((None, None, None), ())
    percent = min((mark for mark in marks if mark > account.warned_percent), default=100)
    figures = zip(Use._fields, limits, account.used, account.held, account.added, strict=True)
    for column, limit, used, held, added in figures:
        if pays_out or column != "payout":
            most = MOST_STORED if limit is None else min((limit + added) * percent // 100, limit + added - held)
            # One short of it, since an action of unknown cost needs some room left.
            room = min(most, MOST_STORED) - used - 1
            # What they use and what their cards hold both take from it.
            for each in (column, f"held_{column}"):
                tx.rely_on_room(Account, account.id, each, room // 2)
    if pays_out and isinstance(budget, DailyBudget) and budget.max_unasked_payout_usd is not None:
        room = budget.max_unasked_payout_usd + account.added_payout - account.unasked_payout
        tx.rely_on_room(Account, account.id, "unasked_payout", room)


def _warn(tx: Tx, account: Account) -> None:
    name = budget_of(account.id)
    budget = tx.context.policy.all_budgets.get(name)
    if budget and budget.warn_at and tx.now_ms < account.ends_ms:
        percent = percent_used(budget, account)
        reached = max((mark for mark in budget.warn_at if mark <= percent), default=0)
        if reached > account.warned_percent:
            account.warned_percent = reached
            warn_of_use(tx, name, budget, account, reached)
            tx.wake(INBOX_TOPIC)


def _take_reading(tx: Tx, account: Account) -> None:
    at_ms = min(tx.now_ms, account.ends_ms)
    # A first reading would only say zero, and a late settlement's would fall outside the period.
    if account.next_reading_ms and at_ms < account.ends_ms:
        cost, payout, actions = account.used
        tx.add(AccountReading, id=f"{account.id}/{at_ms:012x}", at_ms=at_ms, cost=cost, payout=payout, actions=actions)
    account.next_reading_ms = tx.now_ms - tx.now_ms % HOUR_MS + HOUR_MS


def _hold(account: Account, use: Use, sign: int) -> None:
    account.held_cost += sign * use.cost
    account.held_payout += sign * use.payout
    account.held_actions += sign * use.actions


def _accounts(tx: Tx, root: Run, action: Action) -> Iterator[tuple[Share, Account, bool]]:
    """Each with whether the action is paid for on top of it."""
    for place in action.shares or ():
        share = root.shares[place]
        yield share, tx.require_for_adding(Account, share.account_id), place in (action.shares_on_top or ())
