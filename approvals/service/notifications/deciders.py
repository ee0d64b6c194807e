"""Whom to tell about a card. Nobody who is away is told."""

from sqlmodel import col

from approvals.enforcer.policy.budgets import OWNER
from approvals.service.context import Db
from approvals.service.live import LIVE_USERS
from approvals.service.permissions.approvers import approver_refusal, budget_refusal
from approvals.store.tables.people import User


def is_away(user: User, now_ms: int) -> bool:
    return user.away and (user.away_until_ms is None or now_ms < user.away_until_ms)


def deciders(db: Db, profile: str, owner: str | None, *, escalated: bool = False) -> list[User]:
    return [
        user for user in _users_not_away(db) if approver_refusal(db, user, profile, owner, escalated=escalated) is None
    ]


def budget_deciders(db: Db, name: str) -> list[User]:
    return [user for user in _users_not_away(db) if budget_refusal(db, user, name) is None]


def is_unanswerable(db: Db, budget_name: str) -> bool:
    return all(budget_refusal(db, user, budget_name) for user in db.all(LIVE_USERS))


def _users_not_away(db: Db) -> list[User]:
    return [user for user in db.all(LIVE_USERS.order_by(col(User.email))) if not is_away(user, db.now_ms)]


def away_people(db: Db) -> list[User]:
    return [user for user in db.all(LIVE_USERS.where(col(User.away))) if is_away(user, db.now_ms)]


def away_deciders(db: Db, profile: str, owner: str | None) -> list[User]:
    return [user for user in away_people(db) if approver_refusal(db, user, profile, owner) is None]


def added_by_escalation(db: Db, profile: str, owner: str | None) -> list[User]:
    return [user for user in deciders(db, profile, owner, escalated=True) if approver_refusal(db, user, profile, owner)]


def asked_owner(db: Db, profile_name: str, owner: str | None) -> User | None:
    """The key's owner, if the profile asks them and they are not away."""
    profile = db.context.policy.profiles.get(profile_name)
    if owner is None or profile is None or OWNER not in (profile.approvers or ()):
        return None
    return next((user for user in deciders(db, profile_name, owner) if user.email == owner), None)
