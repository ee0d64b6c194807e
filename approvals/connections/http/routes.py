"""`/connections/NAME/...`, which an SDK takes for the API itself."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from approvals.asgi.bearer import Bearers
from approvals.asgi.bodies import header, read_body
from approvals.asgi.faults import answer
from approvals.connections.http.request import MAX_REQUEST_BYTES, Incoming
from approvals.connections.http.sender import HttpSender
from approvals.connections.settings import LONGEST_WAIT_MS, ConnectionSettings
from approvals.errors import NotFound, Refusal
from approvals.relay.asker import asker_of, authenticate_agent
from approvals.relay.refusals import error_reply
from approvals.relay.reply import Headers, HttpReply
from approvals.service.service import Service
from approvals.settings import load_settings

_TOKEN = re.compile(rb"ap[kru]_[\w-]{30,200}")
_MOST_TOKENS = 3
_HOST = re.compile(r"[\w.:\[\]-]+", re.ASCII)
_FROM_A_PROXY = (b"forwarded", b"x-forwarded-for", b"x-forwarded-proto", b"x-forwarded-host")


class HttpRoutes:
    def __init__(self, service: Service, bearers: Bearers, sender: HttpSender) -> None:
        self._bearers, self._sender = bearers, sender
        self._wait_ms = load_settings(ConnectionSettings, service.context.environ).wait
        self._public = urlsplit(service.context.settings.public_url)
        self._path = re.compile(rb"(%b)?/connections/([\w-]+)(/.*)?" % re.escape(self._public.path.encode()), re.DOTALL)
        self.routes = [Route("/connections/{rest:path}", self)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        await answer(request, send, self._serve(request, HttpReply(request, send)), error_reply, self._bearers)

    async def _serve(self, request: Request, reply: HttpReply) -> None:
        scope = request.scope
        agent, token = await authenticate_agent(
            self._bearers, list(dict.fromkeys(_tokens(scope["headers"])))[:_MOST_TOKENS]
        )
        if not (found := self._path.fullmatch(scope["raw_path"])):
            raise NotFound("not_found", "The base URL must end in /connections/NAME.")
        name, body = found[2].decode(), await read_body(request, MAX_REQUEST_BYTES)
        own_url = f"{self._own_base(request, (found[1] or b'').decode())}/connections/{name}"
        path, query = found[3] or b"", scope["query_string"]
        incoming = Incoming(scope["method"], path, query, scope["headers"], body, token, own_url)
        ending = await self._sender.send(
            asker_of(request, agent, self._wait_ms, LONGEST_WAIT_MS), name, incoming, reply
        )
        if isinstance(ending, Refusal):
            return await reply.fail(ending)
        if ending.status:
            await reply.start(ending.status, ending.headers)
        return await reply.end(ending.body)

    def _own_base(self, request: Request, prefix: str) -> str:
        """Agents often reach the server by a name of their own, and not through the proxy at its public URL."""
        host = header(request, b"host")
        is_proxied = any(name in _FROM_A_PROXY for name, _ in request.scope["headers"])
        if is_proxied or host == self._public.netloc or not _HOST.fullmatch(host):
            return self._public.geturl()
        return f"{request.scope['scheme']}://{host}{prefix}"


def _tokens(headers: Headers) -> Iterator[str]:
    """An SDK puts its key where its own API wants it: after any scheme, in a header of its own, or in a signature."""
    for name, value in sorted(headers, key=lambda each: each[0] != b"authorization"):
        if name == b"authorization" and value[:6].lower() == b"basic ":
            with suppress(ValueError):
                value = b64decode(value[6:])
        yield from (token.decode() for token in _TOKEN.findall(value))
