"""The people and groups, set against the profiles that they decide for."""

from dataclasses import dataclass

from approvals.enforcer.policy.budgets import EVERYONE, OWNER
from approvals.enforcer.policy.model import Profile
from approvals.service.context import Db, Tx
from approvals.service.notifications.deciders import away_deciders
from approvals.service.people_and_keys.identities import held_by_claim
from approvals.service.people_and_keys.keys import list_keys
from approvals.service.people_and_keys.links import invitation_link
from approvals.service.people_and_keys.people import NewUser, add_user, list_users, membership_version
from approvals.service.permissions.access import not_found, require_admin
from approvals.service.permissions.approvers import approver_refusal, can_owner_decide, is_among
from approvals.service.permissions.callers import Manager
from approvals.store.tables.identities import Identity
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.people import User


@dataclass(frozen=True, slots=True)
class Member:
    user: User
    decides_for: list[str]
    is_linked: bool
    # What single sign-on gave them, and sets again at each sign-in.
    claimed: list[str]
    version: str


@dataclass(frozen=True, slots=True)
class Group:
    name: str
    members: list[User]
    decides_for: list[str]
    escalated_for: list[str]
    views: list[str]


@dataclass(frozen=True, slots=True)
class ApproverCount:
    """How many people can answer a profile's cards, at first and once escalated, and how many it may take."""

    name: str
    profile: Profile
    deciders: int
    once_escalated: int
    quorum: int
    away: int

    @property
    def is_short(self) -> bool:
        return self.deciders < self.quorum


def invite(tx: Tx, manager: Manager, new: NewUser) -> str:
    """Adds the person, and returns the link with which they choose a password."""
    return invitation_link(tx, manager, add_user(tx, manager, new).email)


def get_member(db: Db, manager: Manager, user_id: str) -> Member:
    require_admin(db, manager)
    user, identity = db.get(User, user_id), db.get(Identity, user_id)
    if user is None or user.removed_ms is not None:
        raise not_found("person")
    profiles = [
        f"{name} (their own keys)" if approver_refusal(db, user, name, None) else name
        for name in db.context.policy.profiles
        if approver_refusal(db, user, name, user.email) is None
    ]
    claimed = held_by_claim(user, identity) if identity else []
    return Member(user, profiles, identity is not None, claimed, membership_version(db, user))


def list_groups(db: Db, manager: Manager) -> list[Group]:
    """A group exists as soon as a profile or a budget names it or someone is in it."""
    groups: dict[str, Group] = {}

    def named(name: str) -> Group:
        return groups.setdefault(name, Group(name, [], [], [], []))

    for user in list_users(db, manager):
        for name in user.groups:
            named(name).members.append(user)
    for profile_name, profile in db.context.policy.profiles.items():
        for name in set(profile.approvers or ()) - {OWNER}:
            named(name).decides_for.append(profile_name)
        for name in set(profile.escalate_to or ()) - {OWNER}:
            named(name).escalated_for.append(profile_name)
        for name in set(profile.viewers or ()) - {OWNER, EVERYONE}:
            named(name).views.append(profile_name)
    for budget_name, budget in db.context.policy.budgets.items():
        for name in set(budget.approvers or ()):
            named(name).decides_for.append(f"the budget {budget_name}")
        for name in set(budget.viewers or ()) - {EVERYONE}:
            named(name).views.append(f"the budget {budget_name}")
    return [groups[name] for name in sorted(groups)]


def list_approver_counts(db: Db, manager: Manager) -> list[ApproverCount]:
    users = list_users(db, manager)

    def count(name: str, profile: Profile, *, escalated: bool) -> int:
        """A key's owner is one person more, and so are the admins who stand in for a missing one."""
        groups = profile.groups_asked(escalated=escalated)
        permitted = [user for user in users if approver_refusal(db, user, name, None, escalated=escalated) is None]
        return sum(not profile.approvers or is_among(user, groups, None) for user in permitted) + (OWNER in groups)

    return [
        ApproverCount(
            name,
            profile,
            count(name, profile, escalated=False),
            count(name, profile, escalated=True),
            _largest_quorum(profile),
            len(away_deciders(db, name, None)) * (profile.approvers != [OWNER]),
        )
        for name, profile in db.context.policy.profiles.items()
    ]


def keys_lacking_an_owner(db: Db, manager: Manager) -> list[tuple[AgentKey, str]]:
    """Each key, with a profile that would ask its owner, where there is no owner who can answer."""
    asking = [name for name, profile in db.context.policy.profiles.items() if OWNER in (profile.approvers or ())]
    opening = [(key, name) for key in list_keys(db, manager) for name in key.profiles if name in asking]
    return [(key, name) for key, name in opening if not can_owner_decide(db, key.owner)]


def _largest_quorum(profile: Profile) -> int:
    return max(profile.quorum_for(profile.quorum), 1)
