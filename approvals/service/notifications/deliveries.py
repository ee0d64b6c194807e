"""What became of a card's notifications, and sending the failed ones again."""

from datetime import datetime
from typing import Literal

from msgspec import Struct
from sqlmodel import col, select, update

from approvals.errors import NotFound
from approvals.service.context import Db, Tx
from approvals.service.events import record_admin, recording_refusal
from approvals.service.notifications.announce import OUTBOX_TOPIC, reminder_subject
from approvals.service.notifications.channels import AWAITS_RETRY, in_channel, sendable_ms
from approvals.service.permissions.access import as_user, existing_card, require_admin
from approvals.service.permissions.approvers import card_refusal
from approvals.service.permissions.callers import Caller, Manager
from approvals.service.permissions.visibility import visible_card
from approvals.service.views.common import optional_time
from approvals.store.tables.cards import Card
from approvals.store.tables.deliveries import Channel, Delivery


class DeliveryView(Struct):
    """`error` says what went wrong and how to mend it. A `failed` one is sent again only when a person asks."""

    channel: str
    event: str
    status: Literal["waiting", "retrying", "sent", "failed"]
    attempts: int
    error: str | None
    sent_at: datetime | None
    next_attempt_at: datetime | None


def card_deliveries(db: Db, caller: Caller, card_id: str) -> list[DeliveryView]:
    """In the order of the card's events."""
    deliveries = _deliveries_of(db, visible_card(db, caller, card_id))
    return [_view(db, delivery) for delivery in deliveries if delivery.attempts or delivery.due_ms <= db.now_ms]


def retry_card_deliveries(tx: Tx, caller: Caller, card_id: str) -> int:
    """For the card's approvers and for admins. Returns how many go out again."""
    with recording_refusal(tx, caller, "retry_delivery", card_id):
        user, card = as_user(tx, caller), existing_card(tx, card_id)
        if user.role != "admin" and (refusal := card_refusal(tx, user, card)):
            raise refusal
    tx.lock(Channel, tx.context.channels)
    stuck = [delivery for delivery in _deliveries_of(tx, card) if delivery.error and not delivery.holder]
    tx.lock(Delivery, [delivery.id for delivery in stuck])
    for delivery in stuck:
        delivery.status, delivery.due_ms = "waiting", delivery.created_ms
        _end_pauses(tx.require_for_update(Channel, delivery.channel), delivery.lane)
    return _retried(tx, len(stuck), card=card.id, by=user.email)


def retry_channel(tx: Tx, manager: Manager, name: str) -> int:
    """Sends now whatever in a channel has failed or waits for another attempt. Returns how many."""
    by = require_admin(tx, manager)
    if name not in tx.context.channels:
        raise NotFound("not_found", "No channel of that name is set up.")
    tx.require_for_update(Channel, name).pauses = {}
    stuck = update(Delivery).where(col(Delivery.status).in_(("failed", "waiting")), in_channel(name), AWAITS_RETRY)
    again = stuck.values(status="waiting", due_ms=tx.now_ms).returning(col(Delivery.id))
    return _retried(tx, len(tx.execute(again).all()), channel=name, by=by)


def _end_pauses(channel: Channel, lane: str) -> None:
    """A person's retry outranks a `Retry-After`. A receiver that is still busy asks for its pause again."""
    channel.pauses = {lanes: until_ms for lanes, until_ms in channel.pauses.items() if not lane.startswith(lanes)}


def _retried(tx: Tx, count: int, **details: str) -> int:
    if count:
        record_admin(tx, "delivery.retried", count=count, **details)
        tx.wake(OUTBOX_TOPIC)
    return count


def _deliveries_of(db: Db, card: Card) -> list[Delivery]:
    of_card = select(Delivery).where(col(Delivery.subject).in_((card.id, reminder_subject(card.id))))
    return [found for found in db.all(of_card.order_by(col(Delivery.id))) if found.channel in db.context.channels]


def _view(db: Db, delivery: Delivery) -> DeliveryView:
    status: Literal["waiting", "retrying", "sent", "failed"] = "retrying" if delivery.error else "waiting"
    if delivery.status in ("sent", "failed"):
        status = "sent" if delivery.status == "sent" else "failed"
    next_ms = None
    if status == "retrying" and not delivery.holder:
        next_ms = max(sendable_ms(db.require(Channel, delivery.channel), delivery.lane, delivery.due_ms), db.now_ms)
    sent_at, next_attempt_at = optional_time(delivery.sent_ms), optional_time(next_ms)
    return DeliveryView(
        delivery.channel, delivery.event, status, delivery.attempts, delivery.error, sent_at, next_attempt_at
    )
