"""One request to `/mcp`, on the MCP library's server. It keeps no session, so any server can take the next one."""

import asyncio
import logging
import re
import secrets
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import msgspec
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from sse_starlette.sse import AppStatus
from starlette.requests import Request
from starlette.types import Message, Send

from approvals.asgi.bodies import header, read_body
from approvals.asgi.replies import json_reply
from approvals.connections.mcp.tools import Tools
from approvals.connections.settings import LONGEST_WAIT_MS, ConnectionSettings
from approvals.distributions import WHOLE
from approvals.errors import MethodNotAllowed, Refusal
from approvals.mcp_results import Json, tool_error
from approvals.relay.asker import NEEDS_A_TASK, Asker, asker_of, named_task
from approvals.service.permissions.callers import Agent
from approvals.service.service import Service
from approvals.service.waiting import WaitOptions
from approvals.settings import load_settings

# A message is kept small, because the MCP library parses it on the event loop.
MAX_MESSAGE_BYTES = 1024 * 1024
_SESSION = b"mcp-session-id"
_INSTRUCTIONS = (
    "These tools use credentials that you do not hold. A call may wait for a person. If it says that it is still "
    "waiting, make the same call again later. Do not look for a way round a refusal."
)
_VERSION = version(WHOLE)

log = logging.getLogger(__name__)

# By default sse-starlette ends every stream when the server is told to stop, but calls under way need time to finish.
AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]


class _Params(msgspec.Struct, rename="camel"):
    request_id: int | str | None = None


class _Envelope(msgspec.Struct):
    method: str = ""
    id: int | str | None = None
    params: _Params | None = None


class McpEndpoint:
    def __init__(self, service: Service, tools: Tools) -> None:
        self._tools = tools
        self._wait_ms = load_settings(ConnectionSettings, service.context.environ).wait
        self._under_way: dict[tuple[object, ...], _Exchange] = {}

    async def serve(self, request: Request, send: Send, agent: Agent, token: str) -> None:
        if request.method != "POST":
            raise MethodNotAllowed("method_not_allowed", "/mcp takes POST. It has no stream of its own to listen to.")
        body, envelope = await read_body(request, MAX_MESSAGE_BYTES), _Envelope()
        with suppress(ValueError, RecursionError):  # The library says what is wrong with it.
            envelope = msgspec.json.decode(body, type=_Envelope)
        session = header(request, _SESSION)
        if not (agent.run_id or named_task(request) or re.fullmatch("[0-9a-f]{32}", session)):
            if envelope.method != "initialize":
                return await _refuse_without_a_task(request, send, envelope)
            # As with the proxy, each start of a client that names no task is a task of its own.
            session = secrets.token_hex(16)
            send = _with_header(send, _SESSION, session.encode())
        asker = asker_of(request, agent, self._wait_ms, LONGEST_WAIT_MS, unnamed_task=f"mcp:{session}")
        caller = (agent, asker.task and asker.task.task_id)
        # Clients of the 2025 protocol may keep a cancelled call's stream open.
        is_cancel = envelope.method == "notifications/cancelled"
        if is_cancel and envelope.params and (other := self._under_way.get((*caller, envelope.params.request_id))):
            other.gone.set()
        exchange = self._under_way[(*caller, envelope.id)] = _Exchange(self._tools, asker, token)
        try:
            return await exchange.serve(request, body, send)
        finally:
            if self._under_way.get((*caller, envelope.id)) is exchange:
                del self._under_way[(*caller, envelope.id)]


class _Exchange:
    def __init__(self, tools: Tools, asker: Asker, token: str) -> None:
        self.gone = asyncio.Event()
        self._tools, self._token = tools, token
        self._asker = replace(asker, waiting=WaitOptions(asker.waiting.seconds, self.gone.is_set, self.gone.wait))
        self._calls: list[asyncio.Task[Json]] = []

    async def serve(self, request: Request, body: bytes, send: Send) -> None:
        unread: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        server: Server[Any] = Server(
            "approvals",
            version=_VERSION,
            instructions=_INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            # Otherwise the library would list every connection's tools before each call.
            get_tool_input_schema=lambda _: None,
        )
        manager = StreamableHTTPSessionManager(server, stateless=True)
        try:
            async with manager.run():
                await manager.handle_request(request.scope, receive, send)
        finally:
            self.gone.set()
            await asyncio.gather(*self._calls)

    async def _list_tools(self, context: object, params: object) -> types.ListToolsResult:
        try:
            return types.ListToolsResult(tools=await self._tools.offered(self._asker))
        except Refusal as refusal:
            raise MCPError(types.INVALID_REQUEST, refusal.message) from None

    async def _call_tool(self, context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        # The library cancels this when the caller leaves, and a write must be seen through and settled.
        calling = self._tools.call(self._asker, self._token, params.name, params.arguments or {})
        self._calls.append(asyncio.create_task(_as_a_response(calling)))
        return types.CallToolResult.model_validate((await asyncio.shield(self._calls[-1]))["result"])


async def _as_a_response(calling: Coroutine[Any, Any, Json]) -> Json:
    try:
        return await calling
    except Refusal as refusal:
        return tool_error(refusal.message)
    except Exception:
        log.exception("a tool call through /mcp failed")
        return tool_error("The server met a fault of its own. The call may have taken effect.")


async def _refuse_without_a_task(request: Request, send: Send, envelope: _Envelope) -> None:
    """The 2026 protocol has no sessions. A client that also speaks an earlier one takes this as its cue to do so."""
    versions = {"supported": list(HANDSHAKE_PROTOCOL_VERSIONS), "requested": header(request, b"mcp-protocol-version")}
    error = {"code": types.UNSUPPORTED_PROTOCOL_VERSION, "message": NEEDS_A_TASK, "data": versions}
    await json_reply({"jsonrpc": "2.0", "id": envelope.id, "error": error}, 400)(request.scope, request.receive, send)


def _with_header(send: Send, name: bytes, value: bytes) -> Send:
    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], (name, value)]
        await send(message)

    return sending
