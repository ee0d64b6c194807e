"""Who sees what. Each rule is a condition for a query, so a list, a count and a single page cannot disagree."""

from typing import Any

from sqlalchemy import ColumnElement, and_, false, or_, true
from sqlmodel import col, select

from approvals.enforcer.policy.budgets import EVERYONE, Budget
from approvals.errors import Forbidden
from approvals.service.context import Db
from approvals.service.json_columns import inside
from approvals.service.live import LIVE_KEYS
from approvals.service.permissions.access import as_user, callers_run, existing_card
from approvals.service.permissions.callers import Caller, Person
from approvals.store.tables.accounts import Account
from approvals.store.tables.cards import Card, StandingApproval
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.people import User
from approvals.store.tables.runs import Run

CARD_OWNER = select(Run.owner).where(Run.id == Card.run_id).correlate(Card).scalar_subquery()


class Visibility:
    """What one person may see. A profile that has left the policy is left to admins and to its keys' owners."""

    def __init__(self, db: Db, user: User) -> None:
        self._policy, self._email, self._groups = db.context.policy, user.email, {*user.groups, EVERYONE}
        self.is_whole = user.role == "admin"
        self.profiles = [
            name for name, profile in self._policy.profiles.items() if self.is_whole or self._is_in(profile.shown_to)
        ]
        self.own_keys = LIVE_KEYS.where(AgentKey.owner == user.email)

    def runs(self, table: Any = Run) -> ColumnElement[bool]:
        """`table` is the runs or their tallies."""
        return self._of(table.profile, table.owner)

    def cards(self) -> ColumnElement[bool]:
        """A budget's approvers see the cards that ask about it, though not the runs behind them."""
        budgets = [name for name, budget in self._policy.budgets.items() if self._is_in(budget.approvers)]
        asked = [asks_about(name, part) for name in budgets for part in ("accounts", "topped_up")]
        return or_(self._of(Card.profile, CARD_OWNER), *asked)

    def standing(self) -> ColumnElement[bool]:
        """A key's owner sees what holds for that key, but not what the whole profile remembers."""
        return self._of(col(StandingApproval.profile), StandingApproval.owner)

    def accounts(self, budget: Budget) -> ColumnElement[bool]:
        """An account adds up runs, so it is shown to the budget's own people, and to whoever may see all of those."""
        if self.sees_all_of(budget):
            return true()
        own = {
            "profile": self.profiles,
            "owner": [self._email],
            "key": self.own_keys.with_only_columns(col(AgentKey.name)),
        }
        return or_(
            false(), *(inside(Account.labels, tag).as_string().in_(own[tag]) for tag in own if tag in budget.per)
        )

    def sees_all_of(self, budget: Budget) -> bool:
        covered = {name for name in self._policy.profiles if budget.covers_profile(name)}
        is_named = self._is_in(budget.approvers) or self._is_in(budget.viewers)
        return self.is_whole or is_named or bool(covered and covered <= {*self.profiles})

    def _of(self, profile: Any, owner: Any) -> ColumnElement[bool]:
        return true() if self.is_whole else or_(profile.in_(self.profiles), owner == self._email)

    def _is_in(self, groups: list[str] | None) -> bool:
        return not self._groups.isdisjoint(groups or ())


def asks_about(budget_name: str, part: str = "accounts") -> ColumnElement[bool]:
    accounts: ColumnElement[str] = inside(Card.concerns, part).as_string()
    return accounts.contains(f'"{budget_name}/', autoescape=True)


def visibility_of(db: Db, caller: Caller) -> Visibility:
    return Visibility(db, as_user(db, caller))


def profiles_to_choose_from(db: Db, caller: Caller) -> list[str]:
    seen = visibility_of(db, caller)
    of_own_keys = {name for key in db.all(seen.own_keys) for name in key.profiles}
    return [name for name in db.context.policy.profiles if name in seen.profiles or name in of_own_keys]


def sees_run(db: Db, caller: Caller, run_id: str) -> bool:
    return _exists(db, col(Run.id) == run_id, visibility_of(db, caller).runs())


def card_may_name(db: Db, card: Card, other: Run, reader: Caller | None) -> bool:
    """Whether a card may tell of another run of its key. With no reader, all who see the card must see that run."""
    if reader:
        return sees_run(db, reader, other.id) if isinstance(reader, Person) else reader.run_id is None
    profiles = db.context.policy.profiles
    ours, theirs = ({*profiles[name].shown_to} if name in profiles else set() for name in (card.profile, other.profile))
    has_more_readers = card.concerns.accounts or card.concerns.topped_up
    is_owners_too = db.require(Run, card.run_id).owner in (None, other.owner)
    return EVERYONE in theirs or (ours <= theirs and is_owners_too and not has_more_readers)


def visible_run(db: Db, caller: Caller, run_id: str, noun: str = "run") -> Run:
    run = callers_run(db, caller, run_id, noun)
    if isinstance(caller, Person) and not sees_run(db, caller, run_id):
        raise _not_shown(noun)
    return run


def visible_card(db: Db, caller: Caller, card_id: str) -> Card:
    seen, card = visibility_of(db, caller), existing_card(db, card_id)
    if not _exists(db, col(Card.id) == card_id, seen.cards()):
        raise _not_shown("card")
    return card


def sees_account(db: Db, caller: Caller, budget: Budget, account_id: str) -> bool:
    seen = visibility_of(db, caller)
    return seen.sees_all_of(budget) or _exists(db, col(Account.id) == account_id, seen.accounts(budget))


def require_account(db: Db, caller: Caller, budget: Budget, account_id: str) -> None:
    """The answer is the same whether or not the account exists, since its tags can be guessed."""
    if not sees_account(db, caller, budget, account_id):
        raise _not_shown("account")


def _exists(db: Db, *conditions: ColumnElement[bool]) -> bool:
    return db.execute(select(1).where(and_(*conditions))).first() is not None


def _not_shown(noun: str) -> Forbidden:
    how = "An admin can add you to one of their groups."
    return Forbidden("not_a_viewer", f"This {noun} is shown only to its approvers and viewers. {how}")
