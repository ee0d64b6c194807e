"""The limits on guessing passwords. The counts are rows, so they hold across servers and restarts.

A stranger's guesses must not lock the owner out. So a browser in which the owner has signed in carries a mark, and is
counted apart from all others. Among those others, one address can use only a part of an account's allowance.
"""

import ipaddress
from dataclasses import dataclass

from approvals.errors import TooMany
from approvals.service.context import Db, Tx
from approvals.store.tables.people import GuessCount, User
from approvals.values.durations import HOUR_MS, MINUTE_MS
from approvals.values.text import counted

# Each maps the length of a window to the most wrong passwords in it.
_BY_OWNER = {MINUTE_MS: 5, HOUR_MS: 30}
_BY_ADDRESS_AT_EMAIL = {MINUTE_MS: 5, HOUR_MS: 10}
_BY_ANYONE_AT_EMAIL = {HOUR_MS: 50}
_BY_ADDRESS = {MINUTE_MS: 60}


@dataclass(frozen=True, slots=True)
class Browser:
    address: str
    marks: list[str]


@dataclass(frozen=True, slots=True)
class GuessLimit:
    count_id: str
    window_ms: int
    most: int


def browser_mark(db: Db, user_id: str) -> str:
    """It proves nothing but an earlier sign-in, and a new password ends it."""
    return db.context.keyring.proof("known browser", user_id, db.require(User, user_id).password_hash)


def limits_for_owner(db: Db, user: User) -> list[GuessLimit]:
    return _limits(db, _BY_OWNER, "owner", browser_mark(db, user.id))


def limits_for(db: Db, browser: Browser, email: str, user: User | None) -> list[GuessLimit]:
    """An email that nobody has is limited like any other, so a refusal does not tell who has an account."""
    if user and browser_mark(db, user.id) in browser.marks:
        return limits_for_owner(db, user)
    network = _network(browser.address)
    return [
        *_limits(db, _BY_ADDRESS_AT_EMAIL, "both", network, email),
        *_limits(db, _BY_ANYONE_AT_EMAIL, "email", email),
        *_limits(db, _BY_ADDRESS, "address", network),
    ]


def refuse_too_many(db: Db, limits: list[GuessLimit]) -> None:
    counts = [(db.get(GuessCount, limit.count_id), limit.most) for limit in limits]
    ends_ms = max((count.ends_ms for count, most in counts if count and count.wrong >= most), default=0)
    if ends_ms > db.now_ms:
        minutes = -((db.now_ms - ends_ms) // MINUTE_MS)
        raise TooMany("too_many_guesses", f"Too many wrong passwords. Try again in {counted(minutes, 'minute')}.")


def count_guess(tx: Tx, limits: list[GuessLimit]) -> None:
    """A guess counts as wrong before it is checked, so that many sent together cannot pass a limit."""
    tx.lock(GuessCount, [limit.count_id for limit in limits])
    refuse_too_many(tx, limits)
    for limit in limits:
        count = tx.get_for_update(GuessCount, limit.count_id) or tx.add(GuessCount, id=limit.count_id)
        if count.ends_ms <= tx.now_ms:
            count.wrong, count.ends_ms = 0, tx.now_ms + limit.window_ms
        count.wrong += 1


def uncount_guess(tx: Tx, limits: list[GuessLimit]) -> None:
    """For a password that turned out right."""
    for limit in limits:
        if count := tx.get_for_update(GuessCount, limit.count_id):
            count.wrong = max(0, count.wrong - 1)


def _limits(db: Db, windows: dict[int, int], *whose: str) -> list[GuessLimit]:
    return [GuessLimit(db.context.keyring.digest("guesses", whose, ms), ms, most) for ms, most in windows.items()]


def _network(address: str) -> str:
    """Whoever has one IPv6 address has its whole /64."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or int(parsed) >> 64)
