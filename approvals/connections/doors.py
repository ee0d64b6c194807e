"""The ways in to a connection, put together."""

from starlette.routing import Route

from approvals.asgi.bearer import Bearers
from approvals.connections.held import HeldConnections
from approvals.connections.http.routes import HttpRoutes
from approvals.connections.http.sender import HttpSender
from approvals.relay.relay import Relay


def connection_routes(relay: Relay, bearers: Bearers) -> list[Route]:
    sender = HttpSender(relay, HeldConnections(relay))
    return HttpRoutes(relay.service, bearers, sender).routes
