"""Telling open pages that the inbox has changed. A page that listens holds no thread and no connection."""

import asyncio
from collections.abc import AsyncIterator

from flask import Flask
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from approvals.errors import Unavailable
from approvals.service.context import Db
from approvals.service.notifications.announce import INBOX_TOPIC
from approvals.service.people_and_keys.sessions import session_account
from approvals.service.queries.card_search import count_pending
from approvals.service.service import Service
from approvals.store.wakeups import Listener
from approvals.web.signed_in import session_token

# Proxies close a stream that stays silent for long.
_BEAT_SECONDS = 20
# However busy the agents are, a page is refreshed no more often than this.
_PAUSE_SECONDS = 0.5
_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class LiveUpdates:
    def __init__(self, service: Service, app: Flask) -> None:
        self._service = service
        self._app = app

    async def stream(self, request: Request) -> Response:
        """Server-sent events, each with the number of pending cards that the person sees, until a `signed-out` event.

        A browser allows only six connections to a host, so a tab that is out of sight asks for one event at a time.
        """
        once = "once" in request.query_params or request.method == "HEAD"
        events = self._events(await session_token(self._app, request), once=once)
        return StreamingResponse(events, media_type="text/event-stream", headers=_HEADERS)

    async def _events(self, token: str, *, once: bool) -> AsyncIterator[str]:
        wakeups = self._service.store.wakeups
        yield f"retry: {_BEAT_SECONDS * 1000 if once else 2000}\n\n"
        with Listener(wakeups, INBOX_TOPIC) as listener:
            while not wakeups.closed:
                try:
                    pending = await asyncio.to_thread(self._service.read, _pending_for, token)
                except Unavailable:
                    return
                yield "event: signed-out\ndata:\n\n" if pending is None else f"data: {pending}\n\n"
                if once or pending is None:
                    return
                await asyncio.sleep(_PAUSE_SECONDS)
                await listener.wait(_BEAT_SECONDS)


def _pending_for(db: Db, token: str) -> int | None:
    account = session_account(db, token)
    return count_pending(db, account.person) if account else None
