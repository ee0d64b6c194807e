"""`/mcp`. The MCP library takes most of a second to load, so that waits for the first agent that comes."""

import asyncio
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from approvals.asgi.bearer import Bearers, bearer_token
from approvals.asgi.faults import answer
from approvals.asgi.replies import problem_reply
from approvals.connections.cache import ConnectionCache
from approvals.connections.http.sender import HttpSender
from approvals.connections.ssh.sender import SshSender
from approvals.relay.relay import Relay
from approvals.service.permissions.access import as_agent

if TYPE_CHECKING:
    from approvals.connections.mcp.endpoint import McpEndpoint


class McpRoute:
    def __init__(
        self, relay: Relay, bearers: Bearers, connections: ConnectionCache, http: HttpSender, ssh: SshSender
    ) -> None:
        self._relay, self._bearers, self._connections, self._http, self._ssh = relay, bearers, connections, http, ssh
        self._endpoint: McpEndpoint | None = None
        self._loading = asyncio.Lock()
        self.route = Route("/mcp", self)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        await answer(request, send, self._serve(request, send), problem_reply, self._bearers)

    async def _serve(self, request: Request, send: Send) -> None:
        agent = as_agent(await self._bearers.caller_of(request))
        await self._relay.admission.confirm(agent)
        async with self._loading:
            self._endpoint = self._endpoint or await asyncio.to_thread(self._load)
        await self._endpoint.serve(request, send, agent, bearer_token(request))

    def _load(self) -> "McpEndpoint":
        from approvals.connections.mcp.endpoint import McpEndpoint
        from approvals.connections.mcp.tools import Tools

        return McpEndpoint(self._relay.service, Tools(self._relay, self._connections, self._http, self._ssh))
