"""A connection's MCP server, through the MCP library's client. Each use has a session of its own."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import httpx2
import msgspec
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Implementation, Tool
from pydantic import BaseModel

from approvals.connections.credentials import Credentials
from approvals.connections.echoes import Replacer
from approvals.connections.mcp.transport import Transport
from approvals.mcp_results import Json
from approvals.relay.cutoff import cut_off
from approvals.relay.outbound import Outbound
from approvals.relay.refusals import BadGateway, NotServed
from approvals.service.connections.opening import OpenConnection

_LISTING_SECONDS = 10
_MOST_PAGES = 50
_CLIENT = Implementation(name="approvals", version="1")


class Upstream:
    def __init__(self, connection: OpenConnection, credentials: Credentials, outbound: Outbound) -> None:
        self._connection, self._credentials = connection, credentials
        self._transport = Transport(connection, credentials, outbound)
        # The JSON-RPC response to `call_tool`, which is kept whatever happens while the session ends.
        self.response: Json | None = None

    @property
    def has_sent_a_call(self) -> bool:
        return self._transport.calls_sent > 0

    async def list_tools(self) -> list[Tool]:
        tools: list[Tool] = []

        async def work(client: Client) -> None:
            cursor = None
            for _ in range(_MOST_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools.extend(map(Tool.model_validate, (await self._masked(page))["tools"]))
                if not (cursor := page.next_cursor):
                    return

        async with cut_off(_LISTING_SECONDS):
            await self._in_a_session(work)
        return tools

    async def call_tool(self, name: str, arguments: Json) -> None:
        async def work(client: Client) -> None:
            try:
                self.response = {"result": await self._masked(await client.call_tool(name, arguments))}
            except MCPError as error:
                if self._transport.fault or not self.has_sent_a_call:
                    raise
                self.response = {"error": await self._masked(error.error)}

        await self._in_a_session(work)

    async def _in_a_session(self, work: Callable[[Client], Awaitable[None]]) -> None:
        name, transport = self._connection.name, self._transport
        try:
            async with httpx2.AsyncClient(transport=transport, trust_env=False, timeout=None) as http:
                streams = streamable_http_client(
                    self._connection.target.address,
                    http_client=http,
                    max_sse_event_size=None,
                    keep_open_on_network_error=True,
                )
                async with Client(streams, client_info=_CLIENT, validate_tool_results=False, cache=None) as client:
                    await work(client)
        except Exception as error:  # The library wraps its errors in groups, and any of them may quote the server.
            if self.response:
                return
            status = f" It answered {transport.status}." if transport.status >= 300 else ""
            fault = transport.fault or BadGateway("unreadable_answer", f"{name} gave no answer in MCP.{status}")
            raise (BadGateway if self.has_sent_a_call else NotServed)(fault.code, fault.message) from error

    async def _masked(self, message: BaseModel) -> Json:
        """Masks again after re-encoding, in case the server escaped the secret in a way that the transport missed."""

        def mask() -> Any:
            document = message.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"meta"})
            return msgspec.json.decode(Replacer(self._credentials.masks).whole(msgspec.json.encode(document)))

        masked: Json = await asyncio.to_thread(mask)
        return masked
