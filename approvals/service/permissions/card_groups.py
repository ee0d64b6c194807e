"""Cards divided by who decides them: by profile, and also by owner where the profile asks its keys' owners."""

from sqlalchemy import ColumnElement, case, select, tuple_
from sqlmodel import col, func

from approvals.enforcer.policy.budgets import OWNER
from approvals.service.context import Db
from approvals.service.permissions.visibility import CARD_OWNER
from approvals.store.tables.cards import Card

# A profile's name and an owner, who is "" where there is none or it makes no difference.
CardGroup = tuple[str, str]


def card_groups(db: Db, chosen: ColumnElement[bool]) -> list[CardGroup]:
    return [(name, owner) for name, owner in db.execute(select(col(Card.profile), _owner(db)).where(chosen).distinct())]


def in_groups(db: Db, groups: list[CardGroup]) -> ColumnElement[bool]:
    return tuple_(col(Card.profile), _owner(db)).in_(groups)


def _owner(db: Db) -> ColumnElement[str]:
    profiles = db.context.policy.profiles.items()
    asking = [name for name, profile in profiles if OWNER in profile.groups_asked(escalated=True)]
    return case((col(Card.profile).in_(asking), func.coalesce(CARD_OWNER, "")), else_="")
