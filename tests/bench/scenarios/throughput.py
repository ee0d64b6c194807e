"""Guarded calls a second from the light load generator, against agentbarrier in process and bare Flask."""

from functools import partial
from time import perf_counter

from tests.bench.agents import guarded_calls, rate
from tests.bench.figures import Bar, Figure, at_least, ratio
from tests.bench.peers.running import bare_flask, rate_of
from tests.bench.plan import Plan
from tests.bench.servers import Listener
from tests.bench.wire import Connection, expect

ONE, SIXTEEN = "Guarded calls a second, 1 caller", "Guarded calls a second, 16 callers"
_OURS, _PEER = "approvals, light HTTP client", "agentbarrier, in process"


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
            ours_1, peer_1, peer_16, ours_16, bare = await plan.interleave(
                partial(guarded_calls, server, 1, plan.seconds),
                partial(rate_of, plan, "barrier", 1, "calls"),
                partial(rate_of, plan, "barrier", 16, "calls"),
                sixteen,
                partial(_requests, flask, plan.seconds),
            )
    return [
        Figure("Guarded calls over HTTP, 1 caller", ours_1, "a second", bar=Bar(ONE, _OURS)),
        Figure("agentbarrier in process, 1 caller", peer_1, "a second", bar=Bar(ONE, _PEER, ours=False)),
        ratio("Ours against agentbarrier, 1 caller", ours_1, peer_1),
        Figure(
            "Guarded calls over HTTP, 16 callers",
            ours_16,
            "a second",
            at_least(800),
            Bar(SIXTEEN, _OURS),
        ),
        Figure("agentbarrier in process, 16 callers", peer_16, "a second", bar=Bar(SIXTEEN, _PEER, ours=False)),
        ratio("Ours against agentbarrier, 16 callers", ours_16, peer_16, at_least(2)),
        ratio("Ours with 16 callers against agentbarrier's better figure", ours_16, list(map(max, peer_1, peer_16))),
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
