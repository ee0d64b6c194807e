"""Who a Slack member is to us."""

import hmac

from approvals.errors import Conflict, Forbidden, NotFound
from approvals.service.context import Context, Db, Tx
from approvals.service.events import record_admin, record_refusal
from approvals.service.people_and_keys.people import find_slack_user, find_user
from approvals.service.permissions.access import as_user
from approvals.service.permissions.callers import Caller, Person
from approvals.store.tables.people import User
from approvals.values.durations import MINUTE_MS

_LINKING_LASTS_MS = 15 * MINUTE_MS


def linked_person(db: Db, slack_id: str) -> Person | None:
    user = find_slack_user(db, slack_id)
    return Person(user.id, "slack") if user else None


def person_by_email(db: Db, confirmed_email: str) -> Person | None:
    """Someone who is linked to a Slack id acts through that id alone."""
    user = find_user(db, confirmed_email)
    return Person(user.id, "slack") if user and user.slack_id is None else None


def linking_url(context: Context, slack_id: str, claimed_email: str, now_ms: int) -> str:
    """Shown to that member alone. It works only for the person who signs in under the email that they claim."""
    until = str(now_ms + _LINKING_LASTS_MS)
    return f"{context.settings.public_url}/account/slack/{_linking_code(context, slack_id, claimed_email, until)}"


def _linking_code(context: Context, slack_id: str, email: str, until: str) -> str:
    return f"{slack_id}.{until}.{context.keyring.proof('slack link', slack_id, email.lower(), until)}"


def slack_id_to_link(db: Db, caller: Caller, code: str) -> str:
    user, (slack_id, until, *_) = as_user(db, caller), f"{code}.".split(".")
    expected = _linking_code(db.context, slack_id, user.email, until)
    if not hmac.compare_digest(code.encode(), expected.encode()) or int(until) <= db.now_ms:
        raise NotFound(
            "not_found", f"This link has expired, or is not for {user.email}. Answer in Slack again for a new one."
        )
    if user.slack_id not in (None, slack_id) or find_slack_user(db, slack_id) not in (None, user):
        raise Conflict("slack_id_taken", "One of the two accounts is already linked. An admin can change that.")
    return slack_id


def link_own_slack_id(tx: Tx, caller: Caller, code: str) -> None:
    user = tx.require_for_update(User, as_user(tx, caller).id)
    slack_id = slack_id_to_link(tx, caller, code)
    if user.slack_id is None:
        user.slack_id = slack_id
        record_admin(tx, "user.slack_linked", user=user.id, slack=slack_id, by=user.email)


def refuse_in_slack(tx: Tx, who: str, attempt: str, target_id: str | None, refusal: Forbidden) -> None:
    """Records a refusal that came before any verb, and raises it. `who` is our user's id, or else Slack's."""
    target = target_id and target_id[:64]
    record_refusal(tx, refusal, attempt=attempt, target=target, by=who[:64], via="slack")
    raise refusal
