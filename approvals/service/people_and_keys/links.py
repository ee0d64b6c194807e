"""One-time links: to create the first admin, to set a password, and to sign in without one."""

from sqlalchemy import delete
from sqlmodel import col, or_, select

from approvals.errors import NotFound
from approvals.service.context import Db, Tx
from approvals.service.events import record_admin
from approvals.service.live import LIVE_USERS
from approvals.service.people_and_keys.people import existing_user
from approvals.service.permissions.access import require_admin
from approvals.service.permissions.callers import Manager
from approvals.service.permissions.tokens import LINK_TOKEN_PREFIX, issue_user_token, live_user_token
from approvals.store.tables.people import User, UserToken
from approvals.values.durations import DAY_MS, HOUR_MS

# Each purpose is also the first part of its link's path.
SETUP, INVITATION, SIGN_IN = "setup", "invitation", "sign-in"

_LIFETIME_MS = {SETUP: DAY_MS, INVITATION: 7 * DAY_MS, SIGN_IN: HOUR_MS}


def setup_link(tx: Tx) -> str | None:
    """None once there is an admin who can sign in."""
    return _new_link(tx, SETUP, None) if needs_setup(tx) else None


def invitation_link(tx: Tx, manager: Manager, email: str) -> str:
    """Lets the person choose a password, so it also resets one that was forgotten."""
    return _personal_link(tx, manager, email, INVITATION)


def sign_in_link(tx: Tx, manager: Manager, email: str) -> str:
    return _personal_link(tx, manager, email, SIGN_IN)


def needs_setup(db: Db) -> bool:
    can_sign_in = or_(col(User.password_hash).is_not(None), col(User.signed_in_ms).is_not(None))
    return db.first(LIVE_USERS.where(User.role == "admin", can_sign_in)) is None


def has_unused_sign_in_link(db: Db) -> bool:
    unused = select(UserToken).where(UserToken.purpose == SIGN_IN, col(UserToken.expires_ms) > db.now_ms)
    return db.first(unused) is not None


def live_link(db: Db, token: str, purpose: str) -> UserToken:
    link = live_user_token(db, token, purpose)
    if link is None or (purpose == SETUP and not needs_setup(db)):
        raise NotFound("link_spent", "This link has been used, has been replaced by a newer one, or has expired.")
    return link


def _personal_link(tx: Tx, manager: Manager, email: str, purpose: str) -> str:
    by, user = require_admin(tx, manager), existing_user(tx, email)
    record_admin(tx, "user.link_created", user=user.id, purpose=purpose, by=by)
    return _new_link(tx, purpose, user.id)


def _new_link(tx: Tx, purpose: str, user_id: str | None) -> str:
    """It replaces any earlier link of its kind, which may have gone astray."""
    tx.execute(delete(UserToken).where(col(UserToken.purpose) == purpose, col(UserToken.user_id) == user_id))
    token = issue_user_token(tx, LINK_TOKEN_PREFIX, purpose, user_id, _LIFETIME_MS[purpose])
    return f"{tx.context.settings.public_url}/{purpose}/{token}"
