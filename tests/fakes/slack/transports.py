"""The two ways in which Slack hands an interaction to an app."""

import asyncio
import hmac
import json
import random
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlencode, urlsplit

import aiohttp
from aiohttp import web

from .workspace import APP_ID

MOST_CONNECTIONS = 10


class NotAcknowledged(AssertionError):
    """The person would have seen Slack's error sign."""


@dataclass
class Ack:
    payload: dict | None  # what Slack sent; None if the person's client refused to send it
    body: dict = field(default_factory=dict)  # what the app answered
    seconds: float = 0
    confirm: dict | None = None  # the dialog that the person accepted before a click
    errors: dict[str, str] = field(default_factory=dict)  # a modal's errors by block_id


async def post_signed(url: str, secret: str, timestamp: int, payload: dict) -> dict:
    if urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1"):
        raise ValueError(f"The fake posts only to loopback, not to {url}.")
    body = urlencode(payload if "command" in payload else {"payload": json.dumps(payload)})
    signature = hmac.new(secret.encode(), f"v0:{timestamp}:{body}".encode(), "sha256").hexdigest()
    headers = {
        "Content-Type": "application/x-www-form-urlencoded",
        "X-Slack-Request-Timestamp": str(timestamp),
        "X-Slack-Signature": f"v0={signature}",
    }
    try:
        async with aiohttp.request("POST", url, data=body, headers=headers, allow_redirects=False) as response:
            text = await response.text()
    except aiohttp.ClientError as error:
        raise NotAcknowledged(f"The app could not be reached: {error}") from error
    if response.status != 200:
        raise NotAcknowledged(f"The app answered {response.status}: {text[:300]}")
    if not text:
        return {}
    return json.loads(text) if response.content_type == "application/json" else {"text": text}


class SocketMode:
    def __init__(self, changed: Callable[[], None], ping_interval_s: float):
        self.live: list[web.WebSocketResponse] = []
        self.opened = 0
        self._changed, self._ping_interval_s = changed, ping_interval_s
        self._tickets: set[str] = set()
        self._acks: dict[str, asyncio.Future] = {}
        self._transports: set[asyncio.Transport] = set()

    def new_ticket(self) -> str:
        self._tickets.add(ticket := uuid.uuid4().hex)
        return ticket

    async def serve(self, request: web.Request) -> web.StreamResponse:
        if request.query.get("ticket") not in self._tickets or len(self.live) >= MOST_CONNECTIONS:
            raise web.HTTPForbidden
        self._tickets.remove(request.query["ticket"])
        socket, transport = web.WebSocketResponse(timeout=0.1, heartbeat=self._ping_interval_s), request.transport
        await socket.prepare(request)
        hello = {"type": "hello", "num_connections": len(self.live) + 1, "connection_info": {"app_id": APP_ID}}
        await socket.send_json(hello)
        self.live.append(socket)
        self._transports.add(transport)
        self.opened += 1
        self._changed()
        try:
            async for frame in socket:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    self._take_ack(frame.json())
        finally:
            self.live = [other for other in self.live if other is not socket]
            self._transports.discard(transport)
        return socket

    async def send(self, payload: dict) -> dict:
        if not self.live:
            raise NotAcknowledged("No app is connected in Socket Mode, and no request_url is set.")
        envelope = {
            "envelope_id": str(uuid.uuid4()),
            "type": "slash_commands" if "command" in payload else "interactive",
            "accepts_response_payload": payload.get("type") != "block_actions",
            "payload": payload,
        }
        ack = self._acks[envelope["envelope_id"]] = asyncio.get_running_loop().create_future()
        await random.choice(self.live).send_json(envelope)
        return await ack

    async def disconnect(self, reason: str | None) -> None:
        leaving = list(self.live)
        if reason != "warning":  # After a warning the old connection goes on working.
            self.live = []
        if reason is None:
            for transport in self._transports:
                transport.close()
            return
        for socket in leaving:
            await socket.send_json({"type": "disconnect", "reason": reason})
            if reason != "warning":
                await socket.close()

    def _take_ack(self, frame: dict) -> None:
        ack = self._acks.pop(frame.get("envelope_id"), None)
        if ack and not ack.done():
            ack.set_result(frame.get("payload") or {})
