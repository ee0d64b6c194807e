"""A proxy in front of the real server that loses, delays and garbles what a test tells it to."""

import asyncio
import json
from collections import defaultdict
from itertools import chain, repeat
from typing import NamedTuple

import aiohttp
from aiohttp import web

from tests.fakes.loopback import LoopbackServer


class SeenRequest(NamedTuple):
    verb: str
    key: str | None
    wait: float
    body: dict


class FaultyProxy(LoopbackServer):
    """A fault is `async (request, forward) -> response`. It is chosen by the last segment of the request's path."""

    def __init__(self, upstream):
        self.upstream = upstream
        self.seen = []
        self._faults = defaultdict(lambda: iter(()))

    def first(self, verb, *faults):
        self._faults[verb] = iter(faults)

    def always(self, verb, fault, after=()):
        self._faults[verb] = chain(after, repeat(fault))

    def mend(self):
        self._faults.clear()

    def requests(self, verb):
        return [seen for seen in self.seen if seen.verb == verb]

    def routes(self):
        return [web.route("*", "/{path:.*}", self._handle)]

    async def _handle(self, request):
        verb, body = request.path.rsplit("/", 1)[1], await request.read()
        wait = float(request.query.get("wait", 0))
        self.seen.append(SeenRequest(verb, request.headers.get("Idempotency-Key"), wait, json.loads(body or "{}")))
        self.changed()

        async def forward():
            url = self.upstream + request.path_qs
            async with aiohttp.request(request.method, url, headers=request.headers, data=body) as reply:
                return web.Response(status=reply.status, body=await reply.read(), content_type=reply.content_type)

        return await next(self._faults[verb], pass_on)(request, forward)


async def pass_on(request, forward):
    return await forward()


async def hang_up(request, forward):
    return FaultyProxy.hang_up(request)


async def drop_reply(request, forward):
    await forward()
    return FaultyProxy.hang_up(request)


async def hang(request, forward):
    await asyncio.Event().wait()


async def hold_reply(request, forward):
    await forward()
    await hang(request, forward)


def answer(status, text="", **headers):
    async def fault(request, forward):
        return web.Response(status=status, text=text, headers=headers)

    return fault


def garble(change):
    async def fault(request, forward):
        return web.json_response(change(json.loads((await forward()).body)))

    return fault
