"""Trying a connection for an admin, with a call that changes nothing."""

import asyncio

from yarl import URL

from approvals.connections.credentials import credentials_of
from approvals.connections.http.paths import read_path
from approvals.connections.ssh.signing_in import sign_in
from approvals.errors import Refusal
from approvals.relay.cutoff import cut_off
from approvals.relay.outbound import Outbound
from approvals.relay.refusals import BadGateway
from approvals.service.connections.opening import OpenConnection, open_for_check
from approvals.service.permissions.callers import Manager
from approvals.service.service import Service
from approvals.values.fields import safe_name
from approvals.values.text import counted

_SECONDS = 20
_MOST_NAMED = 12
_MODEL_LISTS = {"openai": ("/models", {}), "anthropic": ("/v1/models", {"anthropic-version": "2023-06-01"})}


def check_connection(service: Service, manager: Manager, name: str, path: str = "") -> str:
    """What was found, in a sentence. A fault is raised as a `Refusal`. `path` is for an HTTP connection."""
    connection = service.write(open_for_check, manager, name)
    if connection.target.kind == "http":
        return asyncio.run(_check_http(service, connection, path, {}))
    if connection.target.kind in _MODEL_LISTS:
        models, headers = _MODEL_LISTS[connection.target.kind]
        return asyncio.run(_check_http(service, connection, path.strip() or models, headers))
    if path.strip():
        raise Refusal("wrong_kind", "A path applies only to an HTTP connection.")
    return asyncio.run(_check_ssh(connection) if connection.target.kind == "ssh" else _check_mcp(service, connection))


async def _check_mcp(service: Service, connection: OpenConnection) -> str:
    from approvals.connections.mcp.upstream import Upstream  # Slow to load.

    outbound = Outbound(service.context.environ)
    try:
        tools = await Upstream(connection, credentials_of(connection, outbound, service.clock), outbound).list_tools()
    finally:
        await outbound.close()
    names = ", ".join(safe_name(tool.name) for tool in tools[:_MOST_NAMED]) + ", ..." * (len(tools) > _MOST_NAMED)
    return f"{connection.target.address} offers {counted(len(tools), 'tool')}" + (f": {names}" if tools else ".")


async def _check_ssh(connection: OpenConnection) -> str:
    link = await sign_in(connection)
    link.close()
    await link.wait_closed()
    return f"Signed in to {connection.target.address}, whose host key is the pinned one."


async def _check_http(service: Service, connection: OpenConnection, typed_path: str, sent: dict[str, str]) -> str:
    address, outbound = connection.target.address, Outbound(service.context.environ)
    path, mark, query = typed_path.strip().removeprefix(address).partition("?")
    url = URL(address + read_path(f"/{path}".encode() if path else b"").sent + mark + query, encoded=True)
    try:
        async with cut_off(_SECONDS):
            headers = await credentials_of(connection, outbound, service.clock).signed("GET", url, sent, b"")
            async with outbound.request("GET", url, headers, b"", to=connection.name) as answer:
                said = f"GET {url} answered {answer.status}"
    finally:
        await outbound.close()
    if answer.status in (401, 403):
        raise BadGateway("secret_refused", f"{said}: the secret is wrong, or may not read that path.")
    if answer.status >= 500:
        raise BadGateway("upstream_failed", f"{said}.")
    if answer.status >= 300:
        return f"{said}. It can be reached, but to try the secret, give a path that needs it."
    return f"{said}."
