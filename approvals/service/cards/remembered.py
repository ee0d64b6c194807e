"""Recipients and tools that an approver has told a profile not to ask about again."""

from approvals.service.context import Db, Tx
from approvals.service.events import record_admin, recording_refusal
from approvals.service.permissions.access import as_user, not_found
from approvals.service.permissions.approvers import cancel_refusal
from approvals.service.permissions.callers import Caller
from approvals.store.tables.cards import Card, Remembered


def _row_id(db: Db, profile: str, kind: str, value: str) -> str:
    return f"mem_{db.context.keyring.digest(profile, kind, value)}"


def is_remembered(db: Db, profile: str, kind: str, value: str) -> bool:
    return db.get(Remembered, _row_id(db, profile, kind, value)) is not None


def remember(tx: Tx, card: Card, by: str) -> None:
    entries = [("recipient", recipient) for recipient in card.concerns.new_recipients]
    if card.concerns.is_about_the_tool:
        entries.append(("tool", card.question.action.name))
    for kind, value in entries:
        row_id = _row_id(tx, card.profile, kind, value)
        if tx.get_for_update(Remembered, row_id) is None:
            tx.add(
                Remembered,
                id=row_id,
                profile=card.profile,
                kind=kind,
                value=value,
                remembered_by=by,
                remembered_ms=tx.now_ms,
                card_id=card.id,
            )
            record_admin(tx, "remembered.added", id=row_id, profile=card.profile, card=card.id, by=by)


def forget(tx: Tx, caller: Caller, remembered_id: str) -> Remembered:
    with recording_refusal(tx, caller, "forget", remembered_id):
        user = as_user(tx, caller)
        entry = tx.get_for_update(Remembered, remembered_id)
        if entry is None:
            raise not_found("remembered entry")
        if refusal := cancel_refusal(tx, user, entry.profile, None):
            raise refusal
    tx.delete(Remembered, entry.id)
    record_admin(tx, "remembered.revoked", id=entry.id, profile=entry.profile, by=user.email)
    return entry
