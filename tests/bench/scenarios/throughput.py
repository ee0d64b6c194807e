"""Guarded calls a second from the light load generator, which shows the server alone, against bare Flask."""

from functools import partial
from time import perf_counter

from tests.bench.agents import guarded_calls, rate
from tests.bench.figures import Figure, at_least, ratio
from tests.bench.peers.running import bare_flask
from tests.bench.plan import Plan
from tests.bench.servers import Listener
from tests.bench.wire import Connection, expect


async def measure(plan: Plan) -> list[Figure]:
    cpu_ms = []

    async def sixteen() -> float:
        cpu, actions = server.cpu_seconds(), server.site.told.actions
        calls = await guarded_calls(server, 16, plan.seconds)
        cpu_ms.append(1000 * (server.cpu_seconds() - cpu) / (server.site.told.actions - actions))
        return calls

    async with plan.server() as server:
        with bare_flask(plan) as flask:
            await _requests(flask, 0.1)
            ours_1, ours_16, bare = await plan.interleave(
                partial(guarded_calls, server, 1, plan.seconds),
                sixteen,
                partial(_requests, flask, plan.seconds),
            )
    return [
        Figure("Guarded calls from the light client, 1 caller", ours_1, "a second"),
        Figure("Guarded calls from the light client, 16 callers", ours_16, "a second", at_least(800)),
        Figure("The server's CPU time a guarded call, 16 callers", cpu_ms, "ms"),
        Figure("Requests to bare Flask on Granian, 16 callers", bare, "a second"),
        ratio("Our requests, two a call, against bare Flask's", [2 * calls for calls in ours_16], bare, at_least(0.2)),
    ]


async def _requests(flask: Listener | None, seconds: float) -> float | None:
    async def caller(until: float) -> int:
        count = 0
        with await Connection.to(flask.port) as connection:
            while perf_counter() < until:
                expect(await connection.post("/echo", {"count": count}), {"count": count})
                count += 1
        return count

    return flask and await rate(16, seconds, caller)
