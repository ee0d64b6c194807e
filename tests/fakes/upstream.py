"""An HTTP API behind a connection. It keeps every request as it arrived, and answers as the test tells it to."""

import inspect
import ssl
from dataclasses import dataclass
from functools import cache

import trustme
from aiohttp import web
from multidict import CIMultiDictProxy

from tests.fakes.loopback import LoopbackServer


@cache
def authority():
    return trustme.CA()


@dataclass(frozen=True)
class Received:
    method: str
    # The path and query, still escaped.
    target: str
    headers: CIMultiDictProxy
    body: bytes


class FakeUpstream(LoopbackServer):
    """`answer` takes aiohttp's request and returns a response, or what to send as JSON. It may be a coroutine."""

    decompresses = False

    def __init__(self, *, signed_by=None):
        if signed_by:
            self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            signed_by.issue_cert("127.0.0.1").configure_cert(self.tls)
        self.forget()

    def forget(self):
        self.received = []
        self.answer = lambda request: {"ok": True}

    def routes(self):
        return [web.route("*", r"/{path:[\s\S]*}", self._serve)]

    async def _serve(self, request):
        self.received.append(Received(request.method, request.raw_path, request.headers, await request.read()))
        self.changed()
        answer = self.answer(request)
        answer = await answer if inspect.isawaitable(answer) else answer
        return answer if isinstance(answer, web.StreamResponse) else web.json_response(answer)
