"""Telling the channels, through the outbox, and the open pages."""

import secrets
from typing import Any

from approvals.service.context import Tx
from approvals.service.notifications.places import notice_place, places_of
from approvals.store import ids
from approvals.store.tables.deliveries import Delivery
from approvals.store.tables.runs import Run

OUTBOX_TOPIC = "outbox"
INBOX_TOPIC = "inbox"

REMINDER = "card.reminder"
# Nothing has happened, but a posted message is out of date. Only a channel that rewrites its messages wants these.
CARD_REFRESHED, RUN_REFRESHED = "card.refreshed", "run.refreshed"

# A lane is a queue. These keep expiries and reminders from delaying a new card. Others go by noun: `card` or `run`.
_LANES = {"card.filed": "new", "card.escalated": "notice", REMINDER: "notice"}


def announce(tx: Tx, run: Run, event: str, card_id: str | None = None) -> None:
    """Call it straight after the `record` of the same change, whose number orders the deliveries."""
    if card_id or run.needs_grant or run.declined_by or run.parent_id or run.successor_id:
        tx.wake(INBOX_TOPIC)
    _for_each_channel(tx, run, event, card_id)
    if event == "card.filed":
        for reminder in _for_each_channel(tx, run, REMINDER, card_id):
            reminder.subject = reminder_subject(reminder.subject)
            reminder.due_ms = run.deadline_ms - (run.deadline_ms - tx.now_ms) // 4
    elif event == "run.stopped" and run.started_ms is None:
        _for_each_channel(tx, run, "run.unclaimed", None)


def announce_payload(tx: Tx, event: str, payload: dict[str, Any]) -> None:
    """For an event that belongs to no run. `payload` is JSON, and leaves the installation as it is."""
    for channel in _channels_wanting(tx, event):
        delivery_id = ids.new_id("msg", tx.now_ms)
        place = notice_place(tx.context.policy, channel, payload)
        _add(tx, delivery_id, channel, event, place=place, subject=delivery_id).payload = payload


def refresh(tx: Tx, run: Run, card_id: str | None) -> None:
    """Has the posted messages of a card, or of a run's offer of a grant, drawn again."""
    announce_unrecorded(tx, run, CARD_REFRESHED if card_id else RUN_REFRESHED, card_id)


def show_changed_reasons(tx: Tx, run: Run, card_id: str) -> None:
    """For a pending card: its posted messages, the open pages and whoever waits on its run."""
    refresh(tx, run, card_id)
    tx.wake(run.id)
    tx.wake(INBOX_TOPIC)


def announce_unrecorded(tx: Tx, run: Run, event: str, card_id: str | None = None) -> None:
    """For news that is no audit event, and so has no number of its own."""
    for channel in _channels_wanting(tx, event):
        _enqueue(tx, channel, run, event, card_id, label=f"refresh_{secrets.token_hex(5)}")


def _enqueue(tx: Tx, channel: str, run: Run, event: str, card_id: str | None, label: str) -> Delivery:
    """`label` tells it apart from the other deliveries of the run's latest event."""
    [place] = places_of(tx.context.policy, channel, run.profile)
    delivery_id = f"msg_{ids.stem(run.id)}{run.event_count:08x}_{label}_{channel}"
    delivery = _add(tx, delivery_id, channel, event, place=place, subject=card_id or ids.task_stem(run.id))
    delivery.run_id, delivery.card_id = run.id, card_id
    return delivery


def reminder_subject(card_id: str) -> str:
    """A reminder waits for its time, and the card's other deliveries must not wait with it."""
    return f"{card_id}:reminder"


def _for_each_channel(tx: Tx, run: Run, event: str, card_id: str | None) -> list[Delivery]:
    label = event.replace(".", "_")
    return [_enqueue(tx, channel, run, event, card_id, label) for channel in _channels_wanting(tx, event)]


def _channels_wanting(tx: Tx, event: str) -> list[str]:
    return [channel for channel, wanted in tx.context.channels.items() if event in wanted]


def _add(tx: Tx, delivery_id: str, channel: str, event: str, *, place: str, subject: str) -> Delivery:
    """A chat service limits the rate of each room separately, so each `place` gets its own lanes."""
    tx.wake(OUTBOX_TOPIC)
    return tx.add(
        Delivery,
        id=delivery_id,
        channel=channel,
        event=event,
        lane=f"{channel}:{_LANES.get(event) or event.partition('.')[0]}:{place}:",
        subject=subject,
        created_ms=tx.now_ms,
        due_ms=tx.now_ms,
    )
