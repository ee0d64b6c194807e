"""Managing people."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, Field
from sqlmodel import col

from approvals.errors import Conflict, NotFound
from approvals.service.cards.recount import recount_votes
from approvals.service.context import Db, Tx
from approvals.service.events import record_admin
from approvals.service.inputs import parse_form
from approvals.service.live import LIVE_USERS
from approvals.service.notifications.announce import INBOX_TOPIC
from approvals.service.people_and_keys.api_tokens import NewToken, issue_api_token
from approvals.service.people_and_keys.sessions import end_tokens
from approvals.service.permissions.access import require_admin
from approvals.service.permissions.callers import Manager, Person
from approvals.store import ids
from approvals.store.tables.people import User
from approvals.values.fields import AnyCase, Input, LowerNames, Name, safe_name
from approvals.values.recipients import parse_mailbox


def _email(text: str) -> str:
    email = parse_mailbox(text)
    if email is None or not email.isprintable():
        raise ValueError("must be one email address")
    return email


def _slack_id(text: str) -> str:
    if not re.fullmatch(r"[UW][A-Z0-9]{2,30}", text.upper()):
        raise ValueError("must be a Slack member id, such as U012AB3CD")
    return text.upper()


Email = Annotated[Name, AfterValidator(_email)]
Role = Annotated[Literal["viewer", "approver", "admin"], AnyCase]


class Membership(Input):
    role: Role
    groups: LowerNames = Field(default_factory=list)
    slack_id: Annotated[Name, AfterValidator(_slack_id)] | None = None


class NewUser(Membership):
    email: Email


def stored_email(typed: str) -> str:
    """The one spelling under which an address is kept, or "" for what is no address."""
    return parse_mailbox(typed.strip().replace("\0", "")) or ""


def find_user(db: Db, email: str) -> User | None:
    return db.first(LIVE_USERS.where(User.email == stored_email(email)))


def find_slack_user(db: Db, slack_id: str) -> User | None:
    return db.first(LIVE_USERS.where(User.slack_id == slack_id))


def existing_user(db: Db, email: str) -> User:
    user = find_user(db, email)
    if user is None:
        raise NotFound("not_found", f"There is nobody with the email {safe_name(email)}.")
    return user


def list_users(db: Db, manager: Manager) -> list[User]:
    require_admin(db, manager)
    return db.all(LIVE_USERS.order_by(col(User.email)))


def has_admin(db: Db) -> bool:
    return db.first(LIVE_USERS.where(User.role == "admin")) is not None


def add_user(tx: Tx, manager: Manager, new: NewUser) -> User:
    by = require_admin(tx, manager)
    if find_user(tx, new.email):
        raise Conflict("email_taken", f"{new.email} has already been added.")
    _refuse_taken_slack_id(tx, new, None)
    user = tx.add(User, id=ids.new_id("usr", tx.now_ms), email=new.email, role=new.role, created_ms=tx.now_ms)
    _set_membership(tx, user, new, "user.added", by)
    return user


def change_user(tx: Tx, manager: Manager, email: str, membership: Membership, seen: str | None = None) -> User:
    """`seen` is the `membership_version` that a form was filled in from, so that it undoes no later change."""
    by, user = require_admin(tx, manager), tx.require_for_update(User, existing_user(tx, email).id)
    if seen and membership_version(tx, user) not in (seen, membership_version(tx, membership)):
        message = f"Nothing was saved: {user.email} was changed after you opened the page. This is how they stand now."
        raise Conflict("changed_meanwhile", message)
    _refuse_taken_slack_id(tx, membership, user)
    if membership.role != "admin":
        _refuse_losing_last_admin(tx, manager, user)
    _set_membership(tx, user, membership, "user.changed", by)
    return user


def amend_user(tx: Tx, manager: Manager, email: str, changes: Mapping[str, object]) -> User:
    """As `change_user`, but what is left out stays as it is."""
    require_admin(tx, manager)
    user = tx.require_for_update(User, existing_user(tx, email).id)
    membership = parse_form(Membership, {**membership_of(user), **changes})
    return change_user(tx, manager, email, membership)


def membership_of(user: User) -> dict[str, object]:
    return {"role": user.role, "groups": user.groups, "slack_id": user.slack_id}


def membership_version(db: Db, member: User | Membership) -> str:
    return db.context.keyring.digest("membership", member.role, sorted(set(member.groups)), member.slack_id)


def remove_user(tx: Tx, manager: Manager, email: str) -> User:
    """Takes effect at once: every verb looks the person up again."""
    by, user = require_admin(tx, manager), tx.require_for_update(User, existing_user(tx, email).id)
    _refuse_losing_last_admin(tx, manager, user)
    user.removed_ms, user.password_hash = tx.now_ms, None
    end_tokens(tx, user)
    recount_votes(tx, user)
    record_admin(tx, "user.removed", user=user.id, email=user.email, by=by)
    return user


def create_user_token(tx: Tx, manager: Manager, email: str, new: NewToken | None = None) -> str:
    by = require_admin(tx, manager)
    return issue_api_token(tx, existing_user(tx, email), new.name if new else None, by)


def revoke_user_tokens(tx: Tx, manager: Manager, email: str) -> int:
    """Ends all of a person's tokens, links and sign-ins, and returns how many there were."""
    by, user = require_admin(tx, manager), existing_user(tx, email)
    record_admin(tx, "user.tokens_revoked", user=user.id, by=by)
    return end_tokens(tx, user)


def _refuse_losing_last_admin(db: Db, manager: Manager, user: User) -> None:
    """Only a person is refused: a command on the server may remove the last admin, since it can also add one."""
    other_admins = LIVE_USERS.where(User.role == "admin", User.id != user.id)
    if isinstance(manager, Person) and db.first(other_admins) is None:
        raise Conflict("last_admin", f"{user.email} is the only admin. Make someone else an admin first.")


def _refuse_taken_slack_id(db: Db, membership: Membership, user: User | None) -> None:
    holder = find_slack_user(db, membership.slack_id) if membership.slack_id else None
    if holder and holder is not user:
        raise Conflict("slack_id_taken", f"That Slack id is already linked to {holder.email}.")


def _set_membership(tx: Tx, user: User, membership: Membership, kind: str, by: str) -> None:
    user.role, user.groups, user.slack_id = membership.role, sorted(set(membership.groups)), membership.slack_id
    tx.wake(INBOX_TOPIC)
    record_admin(
        tx, kind, user=user.id, email=user.email, role=user.role, groups=user.groups, slack=user.slack_id, by=by
    )
    recount_votes(tx, user)
