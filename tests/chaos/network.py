"""Clients on a bad network. A request is sent again, under the same key, until its answer gets through."""

import asyncio
import itertools
import re
import time
from collections import Counter, defaultdict

import msgspec

from tests.chaos.cluster import PATIENCE_S
from tests.chaos.journal import VERBS, Exchange, Problem, Request
from tests.chaos.load import PEOPLE
from tests.chaos.run_tokens import run_token_under, secret_of

MISHAPS = {None: 96, "hang-ups": 1, "dropped replies": 1, "doubled requests": 1, "late repeats": 1}

_LONGEST_PAUSE_S = 0.5


class Network:
    def __init__(self, journal, nodes, wall_clock, tokens, background, environ):
        self._environ = environ
        self.journal = journal
        self.mishaps = Counter()
        self.seen = Counter()
        self.background = background
        self._nodes, self._wall = nodes, wall_clock
        # A client goes on with the token that it has until that is refused, and then fetches the latest.
        self._tokens, self._latest_tokens = dict(tokens), tokens
        self._keys = itertools.count()
        self._idle = defaultdict(list)
        self._under_way = set()
        # For each server process, when the latest request that it served was sent.
        self._served = defaultdict(float)

    def request(self, who, verb, target, body):
        return Request(f"k{next(self._keys)}", who, verb, target, body, time.monotonic())

    async def call(self, dice, who, verb, target=None, **body):
        return await self.send(dice, self.request(who, verb, target, body))

    async def send(self, dice, request, wait=0):
        """The reply, which is a `Problem` if the request was refused."""
        [mishap] = dice.choices(list(MISHAPS), MISHAPS.values())
        self.mishaps[mishap] += 1
        first, second = dice.choice(self._nodes), dice.choice(self._nodes)
        if mishap == "hang-ups":
            await self._attempt(first, request, wait, hang_up_after=dice.random() / 100)
        elif mishap == "dropped replies":
            await self._attempt(first, request, wait)
        elif mishap == "doubled requests":
            self.background.create_task(self._insist(first, request, wait))
        reply = await self._insist(second, request, wait)
        if mishap == "late repeats":
            self.background.create_task(self._insist(first, request, 0, delay=dice.random()))
        return reply

    async def served_again(self):
        """Waits until each server has served a new request, and every request that is under way has its answer."""
        now, waiting = time.monotonic(), set(self._under_way)
        while waiting & self._under_way or any(self._served[node.life[0]] < now for node in self._nodes):
            assert time.monotonic() < now + PATIENCE_S, "a server never came back"
            await asyncio.sleep(0.02)

    def close(self):
        for _, writer in itertools.chain(*self._idle.values()):
            writer.close()

    async def _insist(self, node, request, wait, delay=0):
        give_up_at = time.monotonic() + PATIENCE_S
        await asyncio.sleep(delay)
        self._under_way.add(ticket := object())
        pause_s = 0.1
        while (reply := await self._attempt(node, request, wait)) is None:
            assert time.monotonic() < give_up_at, f"no server answered {request}"
            node = self._nodes[self._nodes.index(node) - 1]
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        self._under_way.remove(ticket)
        return reply

    async def _attempt(self, node, request, wait, hang_up_after=None):
        if not (life := node.life):
            return None
        (server, port), token = life, self._tokens[request.who]
        sent, earliest_wall_ms, writer = time.monotonic(), self._wall.watch(), None
        try:
            idle = self._idle[life]
            reader, writer = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
            writer.write(_bytes(request, token, wait))
            if hang_up_after is not None:
                await asyncio.sleep(hang_up_after)
                raise ConnectionAbortedError
            async with asyncio.timeout(PATIENCE_S):
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
        except (ConnectionError, asyncio.IncompleteReadError):
            for _, stale in self._idle.pop(life, []) if node.life != life else []:
                stale.close()
            return writer and writer.close()
        self._idle[life].append((reader, writer))
        status = int(head[9:12])
        reply = msgspec.json.decode(body, type=VERBS[request.verb][1] if status < 300 else Problem)
        told = Exchange(request, sent, time.monotonic(), earliest_wall_ms(), server, status, reply, token)
        self.journal.exchanges.append(told)
        self.seen.update(_situations(told))
        if status < 300:
            self._served[server] = max(self._served[server], sent)
        if status == 401 and request.who.startswith("run_"):
            self._tokens[request.who] = run_token_under(secret_of(self._environ), request.who)
        elif status == 401:
            self._tokens[request.who] = self._latest_tokens[request.who]
        elif status < 300 and request.verb == "open":
            self._tokens[reply.id] = reply.token
        return None if status >= 500 or status == 401 else reply


def _situations(told):
    request = told.request
    yield "resolve" if request.verb == "settle" and request.who in PEOPLE else request.verb, told.outcome
    if request.verb == "ask":
        yield request.body["name"], told.outcome
    if request.verb == "ask" and told.outcome == "pending":
        yield from ((request.body["name"], reason) for reason in told.reply.card.reasons)


def _bytes(request, token, wait):
    path = VERBS[request.verb][0].format(request.target) + (f"?wait={wait}" if wait else "")
    body = msgspec.json.encode(request.body)
    head = (
        f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}\r\n"
        f"Idempotency-Key: {request.key}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body
