"""Builds the HTTP, SSH and MCP routes through which an agent uses a connection."""

from approvals.asgi.bearer import Bearers
from approvals.connections.cache import ConnectionCache
from approvals.connections.http.routes import HttpRoutes
from approvals.connections.http.sender import HttpSender
from approvals.connections.mcp.route import McpRoute
from approvals.connections.ssh.sender import SshSender
from approvals.relay.relay import Relay


class ConnectionDoors:
    def __init__(self, relay: Relay, bearers: Bearers) -> None:
        connections = ConnectionCache(relay)
        http = HttpSender(relay, connections)
        # SSH has no route here, because the JSON API serves it.
        self.ssh = SshSender(relay, connections)
        mcp = McpRoute(relay, bearers, connections, http, self.ssh)
        self.routes = [*HttpRoutes(relay.service, bearers, http).routes, mcp.route]
