"""Who may decide and grant for a profile, and how much they may add at once."""

from sqlmodel import col

from approvals.enforcer.ledger import Need
from approvals.enforcer.policy.budgets import OWNER, budget_of
from approvals.errors import Forbidden
from approvals.service.context import Db
from approvals.service.live import LIVE_USERS
from approvals.service.permissions.access import as_user
from approvals.service.permissions.callers import Caller
from approvals.store.tables.cards import Card, StandingApproval
from approvals.store.tables.people import User
from approvals.store.tables.runs import Run
from approvals.values.money import show_usd

_ONLY_A_VIEWER = "You can view, but not decide. An admin can make you an approver."


def is_above_ceiling(db: Db, profile_name: str, amount: int | None) -> bool:
    """An amount that nobody knows could be anything."""
    profile = db.context.policy.profiles.get(profile_name)
    return profile is None or amount is None or amount > profile.grant_ceiling


def added_by_approving(need: Need, added: int = 0) -> int | None:
    return None if need.payout.amount is None else need.money_on_top + added


def ceiling_hint(db: Db, caller: Caller, profile_name: str) -> str:
    """For a form that adds or grants money. It is empty for someone who has no ceiling."""
    profile = db.context.policy.profiles.get(profile_name)
    if profile is None or as_user(db, caller).role == "admin":
        return ""
    return f"More than {show_usd(profile.grant_ceiling)} at once needs an admin."


def approver_refusal(
    db: Db, user: User, profile_name: str, owner: str | None, *, escalated: bool = False
) -> Forbidden | None:
    """Why this person may not decide or grant for a profile's runs that have this owner, or None if they may."""
    if user.role == "viewer" or user.removed_ms is not None:
        return Forbidden("not_an_approver", _ONLY_A_VIEWER)
    profile = db.context.policy.profiles.get(profile_name)
    if profile is None:
        gone = Forbidden("not_an_approver", f"The profile {profile_name} has left the policy, so this needs an admin.")
        return None if user.role == "admin" else gone
    if profile.approvers is None:
        return None
    groups = profile.groups_asked(escalated=escalated)
    if is_among(user, groups, owner):
        return None
    # Otherwise the cards of a key that has no owner, or whose owner has left, could only expire.
    if user.role == "admin" and profile.approvers == [OWNER] and not can_owner_decide(db, owner):
        return None
    verb = "decides" if groups == [OWNER] else "decide"
    return Forbidden("not_an_approver", f"Only {groups_in_words(groups)} {verb} for {profile_name}.")


def is_among(user: User, groups: list[str], owner: str | None) -> bool:
    return not set(groups).isdisjoint(user.groups) or (OWNER in groups and user.email == owner)


def can_owner_decide(db: Db, owner: str | None) -> bool:
    is_owner = (col(User.email) == owner) | col(User.groups).contains(f'"{OWNER}"', autoescape=True)
    return db.first(LIVE_USERS.where(is_owner, User.role != "viewer")) is not None


def groups_in_words(groups: list[str]) -> str:
    members = " or ".join(group for group in groups if group != OWNER)
    return " and ".join(["the key's owner"] * (OWNER in groups) + [f"members of {members}"] * bool(members))


def owner_of(db: Db, card: Card) -> str | None:
    return db.require(Run, card.run_id).owner


def budget_refusal(db: Db, user: User, name: str) -> Forbidden | None:
    """Why this person may not answer for a shared budget or top it up, or None if they may."""
    budget = db.context.policy.all_budgets.get(name)
    if user.role == "viewer" or user.removed_ms is not None:
        return Forbidden("not_an_approver", _ONLY_A_VIEWER)
    if budget is None or budget.approvers is None:
        return (
            None if user.role == "admin" else Forbidden("not_an_approver", f"Only admins answer for the budget {name}.")
        )
    if set(budget.approvers).isdisjoint(user.groups):
        return Forbidden(
            "not_an_approver", f"Only members of {' or '.join(budget.approvers)} answer for the budget {name}."
        )
    return None


def card_refusal(db: Db, user: User, card: Card) -> Forbidden | None:
    """A card goes to the approvers of each shared budget that it asks about, and to its profile's for the rest."""
    concerns = card.concerns
    refusals = [budget_refusal(db, user, budget_of(account_id)) for account_id in concerns.accounts]
    if concerns.is_for_the_profile:
        refusals.append(approver_refusal(db, user, card.profile, owner_of(db, card), escalated=card.escalated))
    else:
        refusals += [budget_refusal(db, user, budget_of(account_id)) for account_id in concerns.topped_up]
    return refusals[-1] if all(refusals) else None


def edit_refusal(db: Db, user: User, card: Card) -> Forbidden | None:
    """A shared budget's approvers answer for its money. Only the profile's may edit, or give a standing approval."""
    return approver_refusal(db, user, card.profile, owner_of(db, card), escalated=card.escalated)


def revoke_refusal(db: Db, user: User, standing: StandingApproval) -> Forbidden | None:
    """People may revoke what they could give, so a key's owner may not touch what holds for the whole profile."""
    if user.role == "admin":
        return None
    return approver_refusal(db, user, standing.profile, standing.owner, escalated=standing.escalated)


def answers_only_as_owner(db: Db, user: User, card: Card) -> bool:
    """Then their word holds for their own key, and not for the profile's other keys."""
    has_no_other_right = approver_refusal(db, user, card.profile, None, escalated=card.escalated) is not None
    return has_no_other_right and edit_refusal(db, user, card) is None


def amount_refusal(db: Db, user: User, profile_name: str, amount: int | None) -> Forbidden | None:
    """Why this person may not add so much at once, or None if they may."""
    if user.role == "admin" or not is_above_ceiling(db, profile_name, amount):
        return None
    if amount is None:
        return Forbidden("needs_admin", "It pays out an amount that is not known, so it needs an admin.")
    profile = db.context.policy.profiles.get(profile_name)
    ceiling = show_usd(profile.grant_ceiling if profile else 0)
    return Forbidden("needs_admin", f"{show_usd(amount)} is more than {ceiling} at once, so it needs an admin.")


def cancel_refusal(db: Db, user: User, profile_name: str, owner: str | None) -> Forbidden | None:
    return None if user.role == "admin" else approver_refusal(db, user, profile_name, owner)
