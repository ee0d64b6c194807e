"""One command through an SSH connection: ask, run it once, settle."""

import asyncio
from collections import defaultdict
from functools import partial

from msgspec.structs import asdict, replace

from approvals.connections.asking import admit_as_edited, refuse_own_token
from approvals.connections.cache import CachedConnection, ConnectionCache
from approvals.connections.ssh.call import SshCall
from approvals.connections.ssh.documents import SshCommand, SshDecision
from approvals.enforcer.requests import ActionRequest
from approvals.relay.asker import Asker
from approvals.relay.cutoff import hang_up
from approvals.relay.relay import Relay
from approvals.service.inputs import parse

MAX_OUTPUT_BYTES = 1024 * 1024
# By default OpenSSH begins to drop connections once ten are signing in.
_SIGNING_IN_AT_ONCE = 8


class SshSender:
    def __init__(self, relay: Relay, connections: ConnectionCache) -> None:
        self._relay, self._connections = relay, connections
        self._turns: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_SIGNING_IN_AT_ONCE))

    async def send(
        self, asker: Asker, asked: SshCommand, token: str, most_bytes: int = MAX_OUTPUT_BYTES
    ) -> SshDecision:
        """A `Refusal` means that nothing was sent. `most_bytes` bounds each of the two outputs."""
        refuse_own_token(token, asked.command)
        return await self._connections.use(asked.connection, ("ssh",), partial(self._send, asker, asked, most_bytes))

    async def _send(self, asker: Asker, asked: SshCommand, most_bytes: int, cached: CachedConnection) -> SshDecision:
        connection = cached.record
        fields = {
            "name": f"{connection.name} ssh",
            # The shell rules turn this into a write if the command may change anything on the server.
            "effect": "read",
            "destination": connection.target.address,
            "environment": connection.environment,
            "arguments": {"command": asked.command},
            "shell": {},
            "connection": {"name": connection.name},
        }
        action = parse(ActionRequest, fields | asked.model_dump(include={"operation", "repeat", "justification"}))
        (decision, intent), changes = await admit_as_edited(self._relay, asker, action, connection)
        command = (changes or {}).get("command", asked.command)
        call = SshCall(connection, command, intent, self._turns[connection.name], most_bytes)
        # A write whose caller has left is seen through, or nobody would know what became of it.
        watches = [] if intent.writes else [hang_up(asker.waiting.until_gone)]
        fault = await self._relay.carry_out(decision, call, *watches)
        return SshDecision(**asdict(replace(decision, arguments=changes)), result=await call.result(fault))
