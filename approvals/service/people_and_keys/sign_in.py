"""Signing in with a password or a one-time link. Each returns a session's token.

Hashing a password is slow on purpose, so it happens on the caller's thread and never inside a verb.
"""

import unicodedata
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field
from werkzeug.security import check_password_hash, generate_password_hash

from approvals.errors import Unauthenticated
from approvals.service.context import Db, Tx
from approvals.service.events import record_admin
from approvals.service.inputs import invalid
from approvals.service.people_and_keys.guesses import (
    Browser,
    GuessLimit,
    count_guess,
    limits_for,
    limits_for_owner,
    refuse_too_many,
    uncount_guess,
)
from approvals.service.people_and_keys.links import INVITATION, SETUP, SIGN_IN, live_link
from approvals.service.people_and_keys.people import (
    Email,
    Membership,
    NewUser,
    add_user,
    change_user,
    find_user,
    stored_email,
)
from approvals.service.people_and_keys.sessions import end_tokens, start_session
from approvals.service.permissions.access import live_user
from approvals.service.permissions.callers import Operator, Person
from approvals.service.permissions.tokens import store_user_token
from approvals.service.service import Service
from approvals.store.tables.people import User, UserToken
from approvals.values.fields import Input

MIN_PASSWORD_LENGTH = 12

_PRESSED = "pressed"
_REPEAT_MS = 30_000


class NewPassword(Input):
    password: Annotated[str, Field(min_length=MIN_PASSWORD_LENGTH, max_length=1024)]


class FirstAdmin(NewPassword):
    email: Email


class PasswordChange(NewPassword):
    current_password: str


@dataclass(frozen=True, slots=True)
class Press:
    """One press of the button behind a link. `form` is all that was sent, with a secret of that browser's."""

    token: str
    form: str


def sign_in_with_password(service: Service, browser: Browser, email: str, password: str) -> str:
    user = service.read(find_user, email)
    limits = service.read(limits_for, browser, stored_email(email), user)
    if not _is_right_guess(service, limits, user, password) or user is None:
        raise _wrong_password()
    return service.write(_sign_in, user.id, user.password_hash)


def sign_in_with_link(tx: Tx, press: Press) -> str:
    return _enter_by_link(tx, press, _spend_personal_link(tx, press.token, SIGN_IN), "link")


def create_first_admin(service: Service, press: Press, admin: FirstAdmin) -> str:
    return service.write(_create_first_admin, press, admin.email, _hash(admin.password))


def accept_invitation(service: Service, press: Press, new: NewPassword) -> str:
    return service.write(_accept_invitation, press, _hash(new.password))


def repeat_press(service: Service, press: Press) -> str:
    """After a double click a browser keeps only the second answer, so that one must sign it in too."""
    # A dead link is refused without a turn on the writer.
    service.read(_first_press, press)
    return service.write(_repeat_press, press)


def change_password(service: Service, person: Person, change: PasswordChange) -> str:
    user = service.read(live_user, person)
    if not _is_right_guess(service, service.read(limits_for_owner, user), user, change.current_password):
        raise invalid({"current_password": "is not your password"})
    return service.write(_change_password, user.id, user.password_hash, _hash(change.password))


def link_email(db: Db, token: str, purpose: str) -> str | None:
    """Whom a link is for. Looking does not spend it."""
    user_id = live_link(db, token, purpose).user_id
    return user_id and db.require(User, user_id).email


def _hash(password: str) -> str:
    """Keyboards differ in how they compose an accent."""
    return generate_password_hash(unicodedata.normalize("NFKC", password))


def _is_right_guess(service: Service, limits: list[GuessLimit], user: User | None, password: str) -> bool:
    # A flood that is over its limit costs neither a turn on the writer nor a hash.
    service.read(refuse_too_many, limits)
    service.write(count_guess, limits)
    if is_right := _matches(user, password):
        service.write(uncount_guess, limits)
    return is_right


def _matches(user: User | None, password: str) -> bool:
    if user and user.password_hash:
        return check_password_hash(user.password_hash, unicodedata.normalize("NFKC", password))
    # Hashing anyway takes as long as a check, so the time does not tell who has an account.
    _hash(password)
    return False


def _wrong_password() -> Unauthenticated:
    return Unauthenticated("wrong_password", "That email and password do not match.")


def _user_with_unchanged_password(tx: Tx, user_id: str, checked_hash: str | None) -> User:
    """The password may have been replaced, or the person removed, while it was being checked."""
    user = tx.require_for_update(User, user_id)
    if user.password_hash != checked_hash:
        raise _wrong_password()
    return user


def _sign_in(tx: Tx, user_id: str, checked_hash: str | None) -> str:
    return start_session(tx, _user_with_unchanged_password(tx, user_id, checked_hash), "password")


def _change_password(tx: Tx, user_id: str, checked_hash: str | None, password_hash: str) -> str:
    user = _user_with_unchanged_password(tx, user_id, checked_hash)
    _set_password(tx, user, password_hash)
    return start_session(tx, user, "password")


def _accept_invitation(tx: Tx, press: Press, password_hash: str) -> str:
    user = _spend_personal_link(tx, press.token, INVITATION)
    _set_password(tx, user, password_hash)
    return _enter_by_link(tx, press, user, "password")


def _create_first_admin(tx: Tx, press: Press, email: str, password_hash: str) -> str:
    tx.delete(UserToken, live_link(tx, press.token, SETUP).id)
    if known := find_user(tx, email):
        user = change_user(
            tx, Operator(), email, Membership(role="admin", groups=known.groups, slack_id=known.slack_id)
        )
    else:
        user = add_user(tx, Operator(), NewUser(email=email, role="admin"))
    _set_password(tx, user, password_hash)
    return _enter_by_link(tx, press, user, "password")


def _enter_by_link(tx: Tx, press: Press, user: User, method: str) -> str:
    store_user_token(tx, _proof(tx, press), _PRESSED, user.id, _REPEAT_MS)
    return start_session(tx, user, method)


def _proof(db: Db, press: Press) -> str:
    return db.context.keyring.proof("press", press.token, press.form)


def _first_press(db: Db, press: Press) -> UserToken:
    return live_link(db, _proof(db, press), _PRESSED)


def _repeat_press(tx: Tx, press: Press) -> str:
    return start_session(tx, tx.require_for_update(User, _first_press(tx, press).user_id or ""), "link")


def _spend_personal_link(tx: Tx, token: str, purpose: str) -> User:
    link = live_link(tx, token, purpose)
    tx.delete(UserToken, link.id)
    return tx.require_for_update(User, link.user_id or "")


def _set_password(tx: Tx, user: User, password_hash: str) -> None:
    """Whoever was signed in before may have made an API token. Someone who has never signed in keeps theirs."""
    end_tokens(tx, user, keep_api_tokens=user.signed_in_ms is None)
    user.password_hash = password_hash
    record_admin(tx, "user.password_set", user=user.id, by=user.email)
