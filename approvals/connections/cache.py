"""The connections that this server has read and decrypted, kept from one call to the next."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from approvals.connections.credentials import Credentials, credentials_of
from approvals.errors import NotFound
from approvals.relay.relay import Relay
from approvals.service.connections.opening import ConnectionChanged, OpenConnection, open_connection

T = TypeVar("T")


class CachedConnection:
    def __init__(self, record: OpenConnection, relay: Relay) -> None:
        self.record, self._relay = record, relay

    @cached_property
    def credentials(self) -> Credentials:
        """For all but SSH. They are kept, so that one access token serves many calls."""
        return credentials_of(self.record, self._relay.outbound, self._relay.service.clock)


class ConnectionCache:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._cached: dict[str, CachedConnection] = {}

    async def use(self, name: str, kinds: tuple[str, ...], work: Callable[[CachedConnection], Awaitable[T]]) -> T:
        """`work` must pass the record to `admit`, which notices if it is out of date. Then `work` starts again."""
        name = name.strip().lower()
        if (cached := self._cached.get(name)) and cached.record.target.kind in kinds:
            with suppress(ConnectionChanged):
                return await work(cached)
        while True:
            with suppress(ConnectionChanged):
                return await work(await self._open(name, kinds))

    async def _open(self, name: str, kinds: tuple[str, ...]) -> CachedConnection:
        before = self._cached.pop(name, None)
        record = await asyncio.to_thread(self._relay.service.read, open_connection, name)
        if record.target.kind not in kinds:
            wanted = " or ".join(kinds)
            raise NotFound("wrong_kind", f"The connection {name} is for {record.target.kind}, and not for {wanted}.")
        # Calls that open it together share one set of credentials.
        cached = self._cached.get(name) or before
        self._cached[name] = cached if cached and cached.record == record else CachedConnection(record, self._relay)
        return self._cached[name]
