"""One request to the service, repeated under one idempotency key until it is answered or patience ends."""

import json
import logging
import os
import random
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from functools import cached_property
from time import monotonic
from typing import Any
from urllib.parse import quote

from approvals.client.arguments import jsonable
from approvals.client.errors import ApiError, ApprovalsError, Unavailable
from approvals.client.fields import Json
from approvals.client.settings import Settings
from approvals.client.tracing import trace_headers
from approvals.client.transport import Reply, Transport

log = logging.getLogger("approvals")

LONG_POLL_S = 25  # Under the idle timeout of common proxies.
LONGEST_PAUSE_S = 1.0
SHORTEST_WAIT_S = 0.2
_encode = json.JSONEncoder(separators=(",", ":")).encode


def new_key() -> str:
    return os.urandom(16).hex()


def route(collection: str, identifier: str, verb: str = "") -> str:
    return f"/v1/{collection}/{quote(identifier, safe='')}/{verb}".rstrip("/")


class Request:
    """Encoded once, so that every repeat is the same request. `expect` tells a well-formed answer from nonsense."""

    def __init__(
        self, method: str, path: str, body: Mapping[str, Any] | None = None, expect: Callable[[Json], bool] = bool
    ) -> None:
        self.method = method
        self.path = path
        self.expect = expect
        # How many seconds the service may spend on the work itself.
        self.takes = 0.0
        self.body = None if method == "GET" else _encode(jsonable(body or {})).encode()
        self.headers = {} if method == "GET" else {"Content-Type": "application/json", **trace_headers()}
        # The same settlement lands once by itself, and a key would be one more row for the service to write.
        if method != "GET" and not path.endswith("/settle"):
            self.headers["Idempotency-Key"] = new_key()


class Api:
    def __init__(self, settings: Settings, *, blocking: bool) -> None:
        self.settings = settings
        self.blocking = blocking

    @cached_property
    def transport(self) -> Transport:
        # asyncio takes longer to import than all the rest, so only the transport in use is loaded.
        if self.blocking:
            from approvals.client.sync_transport import SyncTransport

            return SyncTransport(self.settings.url)
        from approvals.client.async_transport import AsyncTransport

        return AsyncTransport(self.settings.url)

    @cached_property
    def twin(self) -> "Api":
        """The same service through the other transport."""
        twin = Api(self.settings, blocking=not self.blocking)
        twin.twin = self
        return twin

    async def call(self, request: Request, *, patience: float | None = None, wait_until: float = 0) -> Json:
        """Retries for `patience` seconds. Until `wait_until`, the service may hold its answer back for news."""
        patience = self.settings.retry_for if patience is None else patience
        failing_since, pause = None, 0.02
        while True:
            started = monotonic()
            wait = min(wait_until - started, LONG_POLL_S)
            try:
                return await self._attempt(request, wait)
            except _Failure as failure:
                # Time spent waiting, as asked, is no part of the outage.
                failing_since = failing_since or min(monotonic(), started + max(wait, 0))
                left = failing_since + patience - monotonic()
                if left <= 0:
                    message = f"No answer from the approvals service at {self.settings.url}: {failure}"
                    if "local issuer" in message or "self-signed" in message:
                        message += ". To trust a private certificate authority, name its PEM file in SSL_CERT_FILE."
                    raise Unavailable(message) from None
                if pause < LONGEST_PAUSE_S <= pause * 2:
                    log.warning("Still trying the approvals service at %s: %s", self.settings.url, failure)
                await self.transport.sleep(min(max(pause * random.uniform(0.5, 1), failure.retry_after), left))
                pause = min(pause * 2, LONGEST_PAUSE_S)

    async def _attempt(self, request: Request, wait: float) -> Json:
        path = f"{request.path}?wait={wait:.3f}" if wait > 0 else request.path
        headers = {"Authorization": f"Bearer {self.settings.token}", **request.headers}
        timeout = self.settings.timeout + max(wait, 0) + request.takes
        try:
            reply = await self.transport.send(request.method, path, headers, request.body, timeout)
        except ConnectionError as error:
            raise _Failure(str(error)) from error
        return _answer(reply, request.expect)

    async def pace(self, asked_at: float, wait_until: float) -> None:
        """Keeps a wait from spinning when the service answers at once, as it does while shutting down."""
        pause = min(asked_at + SHORTEST_WAIT_S, wait_until) - monotonic()
        if pause > 0:
            await self.transport.sleep(pause)

    async def clean_up(self, work: Coroutine[Any, Any, object], what: str) -> None:
        """Does `work` on the way out of an error or interruption, which its own failure must not replace."""

        async def logged() -> None:
            try:
                await work
            except ApprovalsError as error:
                log.warning("Could not %s. %s", what, error)

        await self.transport.shield(logged())


class _Failure(Exception):
    """An attempt that is worth repeating."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def _answer(reply: Reply, expect: Callable[[Json], bool]) -> Json:
    document = None
    with suppress(ValueError, RecursionError):
        document = json.loads(reply.body)
    if 200 <= reply.status < 300:
        if isinstance(document, dict) and expect(document):
            return document
        raise _Failure("its reply made no sense")
    problem = document if isinstance(document, dict) else {}
    message = str(problem.get("detail") or problem.get("title") or f"HTTP status {reply.status}")
    # A 429 that will last until tomorrow is an answer, not an outage.
    if (reply.status in (408, 429) or reply.status >= 500) and problem.get("code") != "daily_limit":
        raise _Failure(message, float(reply.retry_after) if reply.retry_after.isdecimal() else 0)
    if reply.status < 400:
        message += ": the address redirects, and no redirect is followed. Set APPROVALS_URL to the final address."
    raise ApiError(message, reply.status, problem.get("code"))
