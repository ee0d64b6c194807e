"""A card, or a stopped run, as it stands when a notification is sent."""

import asyncio
from dataclasses import dataclass
from typing import Any

from approvals.service.context import Db
from approvals.service.grants.handoff import handoff_of
from approvals.service.notifications.deciders import asked_owner
from approvals.service.notifications.posted_messages import expired_with
from approvals.service.queries.like_cards import like_cards_line
from approvals.service.runs.deadline import expire_overdue
from approvals.service.runs.tree import root_of
from approvals.service.service import Service
from approvals.service.views.cards import CardView, card_view
from approvals.service.views.handoff import Handoff
from approvals.service.views.runs import RunView, run_view
from approvals.store.tables.cards import Card
from approvals.store.tables.deliveries import Delivery
from approvals.store.tables.runs import Run


@dataclass(frozen=True)
class Snapshot:
    """It has a handoff when it offers a grant: for an expired card, and for a run with no card.

    For a child's card, `run` is the topmost run: that has the thread of messages, and is the one to grant.
    """

    run: RunView
    run_url: str
    card: CardView | None
    handoff: Handoff | None
    successor: RunView | None
    like_cards: str
    # Of the key's owner, if they are the one to ask.
    owner_slack_id: str | None


async def current_snapshot(service: Service, run_id: str | None, card_id: str | None) -> Snapshot | None:
    """None once the run has been purged."""
    snapshot = await asyncio.to_thread(service.read, _snapshot, run_id or "", card_id)
    if snapshot and snapshot.run.status != "stopped" and snapshot.run.remaining_ms <= 0:
        await asyncio.to_thread(expire_overdue, service)
        return await asyncio.to_thread(service.read, _snapshot, snapshot.run.id, card_id)
    return snapshot


def _snapshot(db: Db, run_id: str, card_id: str | None) -> Snapshot | None:
    run, card = db.get(Run, run_id), db.get(Card, card_id) if card_id else None
    if run is None or (card_id and card is None):
        return None
    run = root_of(db, run)
    successor = db.get(Run, run.successor_id) if run.successor_id else None
    owner = asked_owner(db, run.profile, run.owner) if card is None or card.concerns.is_for_the_profile else None
    return Snapshot(
        run=run_view(db, run),
        run_url=f"{db.context.settings.public_url}/runs/{run.id}",
        card=card_view(db, card) if card else None,
        handoff=handoff_of(db, run) if card is None or expired_with(run, card) else None,
        successor=run_view(db, successor) if successor else None,
        like_cards=like_cards_line(db, card) if card else "",
        owner_slack_id=owner.slack_id if owner else None,
    )


def event_data(db: Db, delivery: Delivery) -> dict[str, Any] | None:
    """A card's arguments stay inside: a receiver that needs them can ask the API."""
    if delivery.run_id is None:
        return delivery.payload
    run = db.get(Run, delivery.run_id)
    if run is None:
        return None
    card = db.get(Card, delivery.card_id) if delivery.card_id else None
    return {"run": run_view(db, run), **({"card": card_view(db, card, with_arguments=False)} if card else {})}
