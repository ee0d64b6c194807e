"""Calls through an HTTP connection, against the API alone and against the model gateway on the same server."""

import asyncio
import sys
from functools import partial
from time import perf_counter

import aiohttp
import msgspec

from approvals.service.connections.inputs import NewConnection
from approvals.service.connections.manage import add_connection
from approvals.service.inputs import parse
from approvals.service.permissions.callers import Operator
from approvals.service.service import Service
from tests.bench.agents import rate
from tests.bench.figures import Figure, at_least, median_ms, ratio, under
from tests.bench.model_calls import CALLS_A_RUN, ModelEndpoint, model_calls
from tests.bench.plan import Plan
from tests.bench.servers import ROOT, Installation, Server, free_port, install_with, listening
from tests.bench.wire import Connection, expect, new_key
from tests.fakes.models import FakeModels, models_process

PROFILE = """
[profiles.shop]
max_actions = 80
max_time = "4h"
max_cost_usd = "25.00"
max_payout_usd = "500"
daily_cost_usd = "10000000"
daily_runs = 10000000
tool_timeout = "10m"
connections = ["shop"]

[[profiles.shop.tools]]
match = "shop POST /v1/refunds"
payout_from = "amount"
unit = "cents"
reference_from = "id"
waive = ["production_write"]
"""
_SDK_HEADERS = "Accept: application/json\r\nUser-Agent: shop-sdk/1.0\r\nShop-Version: 2026-01-01\r\n"


async def measure(plan: Plan) -> list[Figure]:
    port, count, megabytes = free_port(), plan.size(200, 10), plan.size(1000, 20)
    shop = [sys.executable, "-m", "tests.bench.shop", str(port)]
    with models_process() as models_url, listening(shop, port, plan.folder(), PYTHONPATH=str(ROOT)) as api:
        async with plan.server(_install(plan, api.url, models_url)) as server:
            gateway = ModelEndpoint.of_gateway(server)
            await _calls(server, 0.2)
            await model_calls(gateway, 16, 0.2)
            reads, refunds, calls, gateway_calls = await plan.interleave(
                *(partial(_added_ms, server, port, method, count) for method in ("GET", "POST")),
                partial(_calls, server, plan.seconds),
                partial(model_calls, gateway, 16, plan.seconds),
            )
            growth, speed = await _download(server, megabytes)
    return [
        Figure("A connection adds to a read, median", reads, "ms", under(2)),
        Figure("A connection adds to a refund, median", refunds, "ms", under(2)),
        Figure("Refunds through a connection, 16 callers", calls, "a second"),
        ratio("A connection against the gateway", calls, gateway_calls, at_least(1)),
        Figure(f"The server's memory grows, in a download of {megabytes:,} MB", [growth], "MB", under(20)),
        Figure("A download through a connection", [speed], "MB a second"),
    ]


def _install(plan: Plan, api_url: str, models_url: str) -> Installation:
    gateway = {"APPROVALS_GATEWAY_OPENAI_URL": f"{models_url}/v1", "APPROVALS_GATEWAY_OPENAI_KEY": FakeModels.api_key}
    site = install_with(PROFILE, plan.folder(), **gateway)
    with Service(site.environ) as service:
        new = parse(NewConnection, {"name": "shop", "url": api_url, "environment": "production"})
        service.write(add_connection, Operator(), new, new_key() + new_key())
    return site


async def _call(connection: Connection, method: str, task: str, number: int, through: Server | None) -> float:
    """Seconds until its whole answer has come, which through the server is after its settlement."""
    path, body, headers = f"/v1/charges/{new_key()}?expand=customer", b"", _SDK_HEADERS
    if method == "POST":
        path, headers = "/v1/refunds", f"{headers}Idempotency-Key: {new_key()}\r\n"
        body = msgspec.json.encode({"charge": f"ch_{new_key()}", "amount": 1250, "metadata": {"reason": "Too small"}})
    if through:
        path = f"/connections/shop{path}"
        headers += f"X-Approvals-Profile: shop\r\nX-Approvals-Task: {task}-{number // CALLS_A_RUN}\r\n"
        through.site.told.add(runs=number % CALLS_A_RUN == 0, actions=1)
    began = perf_counter()
    reply = await connection.send(method, path, body, headers)
    expect(reply.json()["status"], "succeeded")
    return reply.ended_at - began


async def _added_ms(server: Server, api_port: int, method: str, count: int) -> float:
    task, through, direct = new_key(), [], []
    with await Connection.to(server.port, server.site.key) as ours, await Connection.to(api_port) as its:
        for number in range(count):
            through.append(await _call(ours, method, task, number, server))
            direct.append(await _call(its, method, task, number, None))
    return median_ms(through) - median_ms(direct)


async def _calls(server: Server, seconds: float) -> float:
    async def caller(until: float) -> int:
        count, task = 0, new_key()
        with await Connection.to(server.port, server.site.key) as connection:
            while perf_counter() < until:
                await _call(connection, "POST", task, count, server)
                count += 1
        return count

    return await rate(16, seconds, caller)


async def _download(server: Server, megabytes: int) -> tuple[float, float]:
    """The most by which the server grew, and the speed. The caller first stalls, so that a backlog would show."""
    task = {"X-Approvals-Task": new_key(), "X-Approvals-Profile": "shop"}
    url, size, sizes = f"{server.url}/connections/shop/files/{megabytes}", 0, [server.process.memory_info().rss]
    async with (
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {server.site.key}"} | task) as http,
        http.get(url, timeout=aiohttp.ClientTimeout()) as answer,
    ):
        await asyncio.sleep(1)
        began = perf_counter()
        async for piece in answer.content.iter_any():
            if size // 10**7 >= len(sizes) - 1:
                sizes.append(server.process.memory_info().rss)
            size += len(piece)
    expect((answer.status, size), (200, megabytes * 10**6))
    server.site.told.add(runs=1, actions=1)
    return (max(sizes) - sizes[0]) / 10**6, megabytes / (perf_counter() - began)
