"""The tools that `/mcp` offers to an agent, and where a call to each goes."""

import asyncio
import logging
from functools import partial
from typing import NamedTuple

from mcp.types import Tool

from approvals.asgi.bodies import first_fault
from approvals.connections.cache import ConnectionCache
from approvals.connections.credentials import credentials_of
from approvals.connections.http.sender import HttpSender
from approvals.connections.mcp import http_tool, ssh_tool
from approvals.connections.mcp.call import TOOL_NAME, McpSender
from approvals.connections.mcp.upstream import Upstream
from approvals.connections.ssh.sender import SshSender
from approvals.errors import NotFound, Refusal
from approvals.mcp_results import Json
from approvals.relay.asker import Asker
from approvals.relay.relay import Relay
from approvals.service.connections.manage import ConnectionView
from approvals.service.connections.usable import open_for_listing, usable_connections
from approvals.service.inputs import invalid
from approvals.service.permissions.callers import Agent
from approvals.values.durations import MINUTE_MS, SECOND_MS
from approvals.values.fields import safe_name

_LISTED_FOR_MS = MINUTE_MS
_FAILED_FOR_MS = 5 * SECOND_MS

log = logging.getLogger(__name__)


class _Listing(NamedTuple):
    connection: ConnectionView
    tools: list[Tool]
    ends_ms: int


class Tools:
    def __init__(self, relay: Relay, connections: ConnectionCache, http: HttpSender, ssh: SshSender) -> None:
        self._relay, self._service = relay, relay.service
        self._http, self._ssh, self._mcp = http, ssh, McpSender(relay, connections)
        self._listings: dict[str, _Listing] = {}
        self._listing_locks: dict[str, asyncio.Lock] = {}

    async def offered(self, asker: Asker) -> list[Tool]:
        share = self._service.shares.of(asker.agent)
        usable = await share.on_thread(partial(self._service.read, usable_connections, asker.agent, asker.task))
        http, ssh, mcp = (
            [one for one in usable.connections if one.target.kind == kind] for kind in ("http", "ssh", "mcp")
        )
        ssh = [one for one in ssh if not usable.is_blocked(f"{one.name} ssh")]
        listings = await asyncio.gather(*(self._tools_of(asker.agent, connection) for connection in mcp))
        return [
            *([_own_tool(http_tool.DEFINITION, http)] if http else []),
            *([_own_tool(ssh_tool.DEFINITION, ssh)] if ssh else []),
            *(tool for tools in listings for tool in tools if not usable.is_blocked(tool.name)),
        ]

    async def call(self, asker: Asker, token: str, name: str, arguments: Json) -> Json:
        """The JSON-RPC response, which has a result. A `Refusal` has words for the model."""
        if fault := first_fault(arguments):
            raise invalid({safe_name(fault[0].removeprefix(".")): fault[1]})
        if name == http_tool.DEFINITION.name:
            return await http_tool.call(self._http, self._service.context.settings.public_url, asker, token, arguments)
        if name == ssh_tool.DEFINITION.name:
            return await ssh_tool.call(self._ssh, asker, token, arguments)
        if named := TOOL_NAME.fullmatch(name):
            return await self._mcp.send(asker, token, named[1], named[2], arguments)
        raise NotFound("unknown_tool", f"There is no tool named {safe_name(name)}.")

    async def _tools_of(self, agent: Agent, connection: ConnectionView) -> list[Tool]:
        """A server that is down is left out, so that it does not take the other connections' tools with it."""
        name, clock = connection.name, self._service.clock
        async with self._listing_locks.setdefault(name, asyncio.Lock()):
            known = self._listings.get(name)
            if not (known and known.connection == connection and clock.now_ms() < known.ends_ms):
                try:
                    known = _Listing(connection, await self._fetch(agent, name), clock.now_ms() + _LISTED_FOR_MS)
                except Refusal as fault:
                    log.warning("the tools of %s are not listed: %s", name, fault)
                    known = _Listing(connection, [], clock.now_ms() + _FAILED_FOR_MS)
                self._listings[name] = known
        return known.tools

    async def _fetch(self, agent: Agent, name: str) -> list[Tool]:
        record, outbound = await self._service.write_async(open_for_listing, agent, name), self._relay.outbound
        tools = await Upstream(record, credentials_of(record, outbound, self._service.clock), outbound).list_tools()
        # Running a tool as a background task is not offered here.
        renamed = (tool.model_copy(update={"name": f"mcp__{name}__{tool.name}", "execution": None}) for tool in tools)
        return [tool for tool in renamed if TOOL_NAME.fullmatch(tool.name)]


def _own_tool(definition: Tool, connections: list[ConnectionView]) -> Tool:
    places = (
        f"{one.name} is {one.target.address}" + f" ({one.environment})" * bool(one.environment) for one in connections
    )
    choice = {"type": "string", "enum": [one.name for one in connections], "description": f"{'; '.join(places)}."}
    schema = definition.input_schema
    properties = {"connection": choice} | schema["properties"]
    return definition.model_copy(update={"input_schema": schema | {"properties": properties}})
