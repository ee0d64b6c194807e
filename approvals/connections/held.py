"""The connections that this server has open."""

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


class HeldConnection:
    def __init__(self, record: OpenConnection, relay: Relay) -> None:
        self.record, self._relay = record, relay

    @cached_property
    def credentials(self) -> Credentials:
        """For all but SSH. They are kept, so that one access token serves many calls."""
        return credentials_of(self.record, self._relay.outbound, self._relay.service.clock)


class HeldConnections:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._held: dict[str, HeldConnection] = {}

    async def use(self, name: str, kinds: tuple[str, ...], work: Callable[[HeldConnection], Awaitable[T]]) -> T:
        """`work` must pass the record to `admit`, which notices if it is out of date. Then `work` starts again."""
        name = name.strip().lower()
        if (held := self._held.get(name)) and held.record.target.kind in kinds:
            with suppress(ConnectionChanged):
                return await work(held)
        while True:
            with suppress(ConnectionChanged):
                return await work(await self._open(name, kinds))

    async def _open(self, name: str, kinds: tuple[str, ...]) -> HeldConnection:
        before = self._held.pop(name, None)
        record = await asyncio.to_thread(self._relay.service.read, open_connection, name)
        if record.target.kind not in kinds:
            wanted = " or ".join(kinds)
            raise NotFound("wrong_kind", f"The connection {name} is for {record.target.kind}, and not for {wanted}.")
        # Calls that open it together share one set of credentials.
        held = self._held.get(name) or before
        self._held[name] = held if held and held.record == record else HeldConnection(record, self._relay)
        return self._held[name]
