"""Posting and updating Slack's messages. Each delivery shows the present state, so sending one twice does no harm."""

import asyncio
import hashlib
from weakref import WeakValueDictionary

import msgspec

from approvals.service.notifications.announce import REMINDER
from approvals.service.notifications.deciders import added_by_escalation
from approvals.service.notifications.places import notice_place, places_of
from approvals.service.notifications.posted_messages import (
    expired_card_ids,
    messages_of_run,
    note_message,
    places_of_cards,
    refresh_expired_cards,
    run_before,
    thread_key,
)
from approvals.service.queries.snapshot import Snapshot, current_snapshot
from approvals.service.service import Service
from approvals.service.views.cards import CardView
from approvals.store.tables.deliveries import Delivery, PostedMessage

from . import notices
from .api import SLACK, SlackApi
from .blocks import Json
from .messages import message_of

# These happen to a granted run, and show on the messages of the run before it.
GRANT_EVENTS = ("run.granted", "run.started", "run.unclaimed")


class Publisher:
    def __init__(self, service: Service, api: SlackApi, default_channel: str) -> None:
        self._service = service
        self._api = api
        self._default_channel = default_channel
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def tell(self, delivery: Delivery) -> bool:
        run_id, event = delivery.run_id, delivery.event
        if notice := delivery.payload:
            place = notice_place(self._service.context.policy, SLACK, notice)
            await self._api.post(place or self._default_channel, notices.to_approvers(notice), None)
            return True
        if event in GRANT_EVENTS:
            run_id = await asyncio.to_thread(self._service.read, run_before, run_id or "")
        if event in (*GRANT_EVENTS, "run.declined"):
            await self._service.write_async(refresh_expired_cards, run_id or "")
        if event != "card.filed":
            return await self._tell(run_id, delivery)
        # The first of a run's cards starts the thread that the others join.
        turn = self._turns.setdefault(thread_key(run_id or ""), asyncio.Lock())
        async with turn:
            return await self._tell(run_id, delivery)

    async def _tell(self, run_id: str | None, delivery: Delivery) -> bool:
        snapshot = await current_snapshot(self._service, run_id, delivery.card_id)
        if snapshot is None:
            return False
        in_run = await asyncio.to_thread(self._service.read, messages_of_run, snapshot.run.id)
        own = [message for message in in_run if message.card_id == delivery.card_id]
        pending = snapshot.card if snapshot.card and snapshot.card.status == "pending" else None
        if delivery.event == REMINDER:
            if pending:
                for message in {message.channel: message for message in reversed(own)}.values():
                    await self._api.post(message.channel, notices.reminder(pending), message.thread_ts)
            return bool(pending and own)
        was_sent = bool(own) and await self._rewrite(snapshot, own)
        if not own or delivery.event == "card.filed":
            # They are posted in order, so a retry goes on where the last attempt failed.
            for place in (await self._places(snapshot, delivery.event))[len(own) :]:
                await self._post(snapshot, place, self._thread_in(place, snapshot, in_run))
                was_sent = True
        if pending and own and delivery.event == "card.escalated":
            await self._escalate(pending, snapshot.run.owner, own[0])
            return True
        return was_sent

    async def _places(self, snapshot: Snapshot, event: str) -> list[str]:
        """A stopped run gets no message of its own if one of its expired cards already offers the grant there."""
        if snapshot.card:
            return await self._places_of_cards([snapshot.card.id])
        if event != "run.needs_grant":
            return []
        expired = await asyncio.to_thread(self._service.read, expired_card_ids, snapshot.run.id)
        place = self._channel_of(snapshot.run.profile)
        return [] if place in await self._places_of_cards(expired) else [place]

    async def _places_of_cards(self, card_ids: list[str]) -> list[str]:
        places = await asyncio.to_thread(self._service.read, places_of_cards, SLACK, card_ids)
        return list(dict.fromkeys(place or self._default_channel for place in places))

    def _thread_in(self, place: str, snapshot: Snapshot, in_run: list[PostedMessage]) -> PostedMessage | None:
        """A run keeps its thread if its profile's channel changes, but a budget's channel has a thread of its own."""
        if place != self._channel_of(snapshot.run.profile):
            return next((message for message in in_run if message.channel == place), None)
        policy = self._service.context.policy
        of_budgets = {one or self._default_channel for one in places_of(policy, SLACK, None, policy.budgets)} - {place}
        return next((message for message in in_run if message.channel not in of_budgets), None)

    async def _post(self, snapshot: Snapshot, place: str, first: PostedMessage | None) -> None:
        content, digest = await asyncio.to_thread(_drawn, snapshot)
        place, thread = (first.channel, first.thread_ts) if first else (place, None)
        channel, ts, thread_ts = await self._api.post(place, content, thread)
        await self._note(snapshot, channel, ts, thread_ts, digest)

    def _channel_of(self, profile_name: str) -> str:
        return places_of(self._service.context.policy, SLACK, profile_name)[0] or self._default_channel

    async def _rewrite(self, snapshot: Snapshot, messages: list[PostedMessage]) -> bool:
        content, digest = await asyncio.to_thread(_drawn, snapshot)
        stale = [message for message in messages if message.digest != digest]
        for message in stale:
            await self._api.update(message.channel, message.ts, content)
            await self._note(snapshot, message.channel, message.ts, message.thread_ts, digest)
        return bool(stale)

    async def _note(self, snapshot: Snapshot, channel: str, ts: str, thread_ts: str, digest: str) -> None:
        card_id = snapshot.card.id if snapshot.card else None
        await self._service.write_async(note_message, snapshot.run.id, card_id, channel, ts, thread_ts, digest)

    async def _escalate(self, card: CardView, owner: str | None, message: PostedMessage) -> None:
        profile = self._service.context.policy.profiles.get(card.profile)
        if profile and profile.escalate_to:
            users = await asyncio.to_thread(self._service.read, added_by_escalation, card.profile, owner)
            notice = notices.escalation(card, profile.escalate_to, [user.slack_id for user in users if user.slack_id])
            await self._api.post(message.channel, notice, message.thread_ts)


def _drawn(snapshot: Snapshot) -> tuple[Json, str]:
    content = message_of(snapshot)
    return content, hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:16]
