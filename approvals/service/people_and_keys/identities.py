"""Signing in someone whom the single sign-on provider vouches for. That alone gives them no role."""

from dataclasses import dataclass

from sqlmodel import col, select

from approvals.errors import Forbidden
from approvals.service.context import Db, Tx
from approvals.service.events import record_admin, record_refusal
from approvals.service.inputs import parse
from approvals.service.people_and_keys.people import (
    Membership,
    NewUser,
    add_user,
    change_user,
    find_slack_user,
    find_user,
    remove_user,
)
from approvals.service.people_and_keys.sessions import start_session
from approvals.service.permissions.callers import Operator
from approvals.store.tables.identities import Identity
from approvals.store.tables.people import User

_CLAIMS = Operator("single sign-on")
_RANKS = (None, "viewer", "approver", "admin")


@dataclass(frozen=True, slots=True)
class SsoAccount:
    """`email` is set only if the provider has verified it. `role` and `groups` are what the claims map to."""

    issuer: str
    subject: str
    email: str | None
    role: str | None
    groups: frozenset[str]
    # The provider says that the claim has values, and did not send them.
    claim_withheld: bool = False


def sign_in_by_sso(tx: Tx, sso_account: SsoAccount) -> str:
    """Returns the session's token."""
    try:
        # The link between account and person is kept, even if their claims then give them no role.
        with tx.kept_if_refused():
            user_id = _identify(tx, sso_account).id
        user = tx.require_for_update(User, user_id)
        _apply_claims(tx, user, tx.require_for_update(Identity, user_id), sso_account)
    except Forbidden as refusal:
        by = sso_account.email or sso_account.subject
        record_refusal(tx, refusal, attempt="sign_in", by=by, via="web")
        raise
    return start_session(tx, user, "oidc")


def held_by_claim(user: User, identity: Identity) -> list[str]:
    """In words, what they would lose with their claims."""
    role = [f"the role {user.role}"] if _given_role(user, identity) != user.role else []
    return [*role, *(f"the group {name}" for name in identity.claimed_groups if name in user.groups)]


def _given_role(user: User, identity: Identity) -> str | None:
    """The role that is theirs with no claim. An admin gives one only by choosing more than the claim gives."""
    given, claimed, rank = identity.given_role, identity.claimed_role, _RANKS.index
    if rank(user.role) > rank(claimed):
        return user.role
    # They were lowered from a given role to what the claim gives anyway, so the gift has been taken back.
    return None if rank(given) > rank(claimed) else min(given, user.role, key=rank)


def _given_groups(user: User, identity: Identity) -> set[str]:
    return set(user.groups) - set(identity.claimed_groups)


def _identify(tx: Tx, sso_account: SsoAccount) -> Identity:
    known = tx.first(
        select(Identity).where(Identity.issuer == sso_account.issuer, Identity.subject == sso_account.subject)
    )
    if known and tx.require_for_update(User, known.id).removed_ms is None:
        return tx.require_for_update(Identity, known.id)
    if sso_account.email is None:
        raise Forbidden("email_unverified", "The provider sent no verified email address. Verify yours there first.")
    if added := find_user(tx, sso_account.email):
        return _link(tx, added, sso_account, known)
    if _was_removed(tx, sso_account.email, known):
        raise Forbidden("removed", f"{sso_account.email} was removed here. An admin can add you again.")
    if sso_account.role is None:
        raise _claim_withheld() if sso_account.claim_withheld else _no_role(sso_account.email)
    groups, slack_id = _given_before_lapse(tx, known) if known else (set(), None)
    membership = {"role": sso_account.role, "groups": [*groups | sso_account.groups], "slack_id": slack_id}
    user = add_user(tx, _CLAIMS, parse(NewUser, {"email": sso_account.email, **membership}))
    identity = _link(tx, user, sso_account, known)
    identity.claimed_role, identity.claimed_groups = sso_account.role, sorted(sso_account.groups - groups)
    return identity


def _given_before_lapse(db: Db, lapsed: Identity) -> tuple[set[str], str | None]:
    """The groups and Slack id that an admin gave, unless someone else has that id by now."""
    user = db.require(User, lapsed.id)
    is_free = user.slack_id and find_slack_user(db, user.slack_id) is None
    return _given_groups(user, lapsed), user.slack_id if is_free else None


def _was_removed(db: Db, email: str, known: Identity | None) -> bool:
    """By an admin: under this subject, or under this email."""
    latest = db.first(select(User).where(User.email == email).order_by(col(User.removed_ms).desc()))
    identities = [db.get(Identity, past.id) for past in (known, latest) if past]
    return not all(identity and identity.lapsed for identity in identities)


def _link(tx: Tx, user: User, sso_account: SsoAccount, former: Identity | None) -> Identity:
    identity = tx.get_for_update(Identity, user.id)
    # An address can pass to someone else. A subject cannot.
    if identity and identity.issuer == sso_account.issuer:
        message = f"{user.email} belongs to another account at the provider. An admin can remove it and add you anew."
        raise Forbidden("other_account", message)
    if former:
        tx.delete(Identity, former.id)
    identity = identity or tx.add(Identity, id=user.id, issuer=sso_account.issuer, subject=sso_account.subject)
    identity.issuer, identity.subject = sso_account.issuer, sso_account.subject
    record_admin(tx, "user.linked", user=user.id, issuer=sso_account.issuer, subject=sso_account.subject, by=user.email)
    return identity


def _apply_claims(tx: Tx, user: User, identity: Identity, sso_account: SsoAccount) -> None:
    if sso_account.claim_withheld and held_by_claim(user, identity):
        # Whether they still have the claim is unknown, so they are neither let in nor removed.
        raise _claim_withheld()
    given_role, given_groups = _given_role(user, identity), _given_groups(user, identity)
    role, groups = max(given_role, sso_account.role, key=_RANKS.index), sorted(given_groups | sso_account.groups)
    if role is None:
        with tx.kept_if_refused():
            tx.require_for_update(Identity, identity.id).lapsed = True
            remove_user(tx, _CLAIMS, user.email)
        raise _no_role(user.email)
    identity.given_role, identity.claimed_role = given_role, sso_account.role
    identity.claimed_groups = sorted(sso_account.groups - given_groups)
    if (role, groups) != (user.role, user.groups):
        membership = parse(Membership, {"role": role, "groups": groups, "slack_id": user.slack_id})
        change_user(tx, _CLAIMS, user.email, membership)


def _no_role(email: str) -> Forbidden:
    return Forbidden("no_role", f"The provider knows you as {email}, who has no role here. Ask an admin to add you.")


def _claim_withheld() -> Forbidden:
    return Forbidden(
        "claim_withheld",
        "The provider left out your groups, as Microsoft Entra does above 200. Nothing has changed here. "
        "An admin can have it send only the groups that are assigned to this application.",
    )
