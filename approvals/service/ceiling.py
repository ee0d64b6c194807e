"""Saying beforehand that an amount takes an admin."""

from decimal import Decimal

from approvals.enforcer.money import show_usd, to_nanos
from approvals.service.access import as_user
from approvals.service.callers import Caller
from approvals.service.context import Db


def is_above_ceiling(db: Db, profile_name: str, amount_usd: str) -> bool:
    profile = db.context.policy.profiles.get(profile_name)
    return profile is not None and to_nanos(Decimal(amount_usd)) > profile.grant_ceiling


def ceiling_hint(db: Db, caller: Caller, profile_name: str) -> str:
    """For a form that adds or grants money. It is empty for someone who has no ceiling."""
    profile = db.context.policy.profiles.get(profile_name)
    if profile is None or as_user(db, caller).role == "admin":
        return ""
    return f"More than {show_usd(profile.grant_ceiling)} at once needs an admin."
