"""What and whom an event is about. The log has mostly ids, so the names come from the tables."""

from dataclasses import dataclass

from approvals.audit import records
from approvals.service.context import Db
from approvals.store import ids
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.people import User
from approvals.store.tables.runs import Action


@dataclass(frozen=True, slots=True)
class DescribedEvent:
    event: records.Event
    # The action that it is about, or that its card asked about.
    action: str | None
    destination: str | None
    # The key, person or connection that was changed.
    subject: str | None
    # Who did it. An approval by a quorum has several emails.
    by: str | None


def describe(db: Db, events: list[records.Event]) -> list[DescribedEvent]:
    """The events must have been decrypted."""
    db.load(Action, set(filter(None, (_action_id(event.details or {}) for event in events))))
    return [_described(db, event, event.details or {}) for event in events]


def _described(db: Db, event: records.Event, details: records.Details) -> DescribedEvent:
    action = db.get(Action, action_id) if (action_id := _action_id(details)) else None
    by = details.get("by") or details.get("resolved_by")
    return DescribedEvent(
        event,
        # The sealed name, where the event has one, is the one that can be verified.
        action=(details.get("name") or action.name) if action else None,
        destination=action.destination if action else None,
        subject=_name(db, details.get("user") or details.get("key")) or (None if action else details.get("connection")),
        by=_name(db, by) or by,
    )


def _action_id(details: records.Details) -> str | None:
    found: str = details.get("action") or details.get("card") or details.get("target") or ""
    return ids.action_id_of(found) if found.startswith(("act_", "card_")) else None


def _name(db: Db, row_id: str | None) -> str | None:
    if row_id and (user := db.get(User, row_id)):
        return user.email
    return key.name if row_id and (key := db.get(AgentKey, row_id)) else None
