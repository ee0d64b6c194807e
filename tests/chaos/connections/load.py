"""Agents that write through a connection and retry as SDKs do, an approver, and the API, which keeps its own log."""

import asyncio
import itertools
import json
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from tests.chaos.cluster import PATIENCE_S
from tests.fakes.upstream import FakeUpstream, authority

POLICY = """
[profiles.default]
max_actions = 100
max_time = "5m"
max_cost_usd = "1"
max_payout_usd = "30"
daily_runs = 1000000
connections = ["shop"]

[[profiles.default.tools]]
match = "shop POST /orders/*/refund"
payout_from = "amount"
unit = "cents"
reference_from = "id"
waive = ["production_write"]
"""
FORM, JSON = "application/x-www-form-urlencoded", "application/json"
_REPEATS = {"ambiguous_retry", "repeated_side_effect"}
_ATTEMPTS = 12


def encoded(content_type, fields):
    """There is one way to write each set of fields, so a card's arguments give the very bytes."""
    ordered = dict(sorted(fields.items()))
    return (urlencode(ordered) if content_type == FORM else json.dumps(ordered, separators=(",", ":"))).encode()


@dataclass
class Write:
    """Each has a path of its own."""

    method: str
    path: str
    headers: dict[str, str]
    body: bytes


@dataclass
class Arrival(Write):
    # What the API answered, or None if it hung up.
    status: int | None


@dataclass
class Logs:
    sent: dict[str, Write] = field(default_factory=dict)
    arrivals: list[Arrival] = field(default_factory=list)
    # Each answer that an agent got: its status, and the action that it named.
    answers: list[tuple[int, str | None]] = field(default_factory=list)


class Shop(FakeUpstream):
    def __init__(self, logs, dice):
        super().__init__(signed_by=authority())
        self._arrivals, self._dice, self.answer = logs.arrivals, dice, self._answer

    async def _answer(self, request):
        [status] = self._dice.choices([200, 400, 500, None], [88, 4, 4, 4])
        headers = {name.lower(): value for name, value in request.headers.items()}
        self._arrivals.append(Arrival(request.method, request.raw_path, headers, await request.read(), status))
        await asyncio.sleep(self._dice.random() / 10)
        return web.json_response({"id": request.path}, status=status) if status else self.hang_up(request)


class Load:
    def __init__(self, http, nodes, logs, key, approver_token, seed):
        self._http, self._nodes, self._logs, self._seed = http, nodes, logs, seed
        self._key, self._approver_token = key, approver_token
        self._numbers = itertools.count()
        self.calm = asyncio.Event()

    async def agent(self):
        while not self.calm.is_set():
            dice = Random(f"{self._seed}/{(task := next(self._numbers))}")
            for order in range(dice.randint(2, 8)):
                write = _write(dice, f"/orders/{task}-{order}")
                self._logs.sent[write.path] = write
                copies = [Random(dice.random()) for _ in range(2 if dice.random() < 0.15 else 1)]
                await asyncio.gather(*(self._insist(each, f"task-{task}", write) for each in copies))

    async def _insist(self, dice, task, write):
        headers = write.headers | {"x-approvals-task": task, "x-approvals-wait": "0.5s"}
        for _ in range(_ATTEMPTS):
            patience_s = dice.random() / 10 if dice.random() < 0.05 else PATIENCE_S
            path = f"/connections/shop{write.path}"
            if answer := await self._send(dice, self._key, write.method, path, patience_s, headers, data=write.body):
                status, action_id, document = answer
                self._logs.answers.append((status, action_id))
                if status < 500 and document.get("error", {}).get("code") not in ("pending", "held"):
                    return
            if self.calm.is_set():
                return
            await asyncio.sleep(dice.random() / 4)

    async def approver(self):
        """Never lets a write go again, so any second arrival is a fault."""
        dice = Random(self._seed)
        while not self.calm.is_set():
            listing = await self._send(dice, self._approver_token, "GET", "/v1/cards?status=pending")
            cards = listing[2].get("items", []) if listing else []
            await asyncio.gather(*(self._decide(dice, card) for card in cards), asyncio.sleep(0.05))

    async def _decide(self, dice, card):
        verb = "deny" if _REPEATS & set(card["reasons"]) or dice.random() < 0.15 else "approve"
        edit = {"arguments": {"note": "Changed & checked"}} if verb == "approve" and dice.random() < 0.3 else {}
        await self._send(dice, self._approver_token, "POST", f"/v1/cards/{card['id']}/{verb}", json=edit)

    async def _send(self, dice, token, method, path, patience_s=PATIENCE_S, headers=None, **content):
        """None if there was no whole answer."""
        if life := dice.choice(self._nodes).life:
            url, headers = f"http://127.0.0.1:{life[1]}{path}", {"authorization": f"Bearer {token}"} | (headers or {})
            with suppress(aiohttp.ClientError, TimeoutError):
                async with (
                    asyncio.timeout(patience_s),
                    self._http.request(method, url, headers=headers, **content) as got,
                ):
                    return got.status, got.headers.get("x-approvals-action"), await got.json(content_type=None)
        return None


def _write(dice, order):
    """Most refunds are routine. The rest, and every change to an order, need a card."""
    headers = {"shop-account": f"account-{dice.randrange(9)}"}
    headers |= {"idempotency-key": f"{dice.getrandbits(64):x}"} if dice.random() < 0.5 else {}
    fields = {"note": dice.choice(["Too small", "Late & wet", "Größe 100%"])}
    if dice.random() < 0.7:
        body = encoded(FORM, fields | {"amount": dice.randint(1, 4000 if dice.random() < 0.2 else 600)})
        return Write("POST", f"{order}/refund", headers | {"content-type": FORM}, body)
    body = encoded(JSON, fields | {"quantity": dice.randint(1, 9)})
    return Write(dice.choice(["PUT", "PATCH", "DELETE"]), order, headers | {"content-type": JSON}, body)
