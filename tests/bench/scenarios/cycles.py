"""Approval cycles: file, decide and claim. Ours also settle, as the peers record a result too."""

from functools import partial
from time import perf_counter

from tests.bench.agents import Agent, approve, rate
from tests.bench.figures import Bar, Figure, at_least, ratio
from tests.bench.peers.running import rate_of
from tests.bench.plan import Plan
from tests.bench.servers import Server
from tests.bench.wire import Connection

GROUP = "Approval cycles a second, 16 callers"
_CYCLES_A_RUN = 10


async def measure(plan: Plan) -> list[Figure]:
    async with plan.server() as server:
        await _cycles(server, 0.1)
        graph, ours, barrier = await plan.interleave(
            partial(rate_of, plan, "graph", 16),
            partial(_cycles, server, plan.seconds),
            partial(rate_of, plan, "barrier", 16, "cycles"),
        )
    return [
        Figure(
            "Approval cycles over HTTP, 16 callers", ours, "a second", bar=Bar(GROUP, "approvals, light HTTP client")
        ),
        Figure("LangGraph's cycles in process", graph, "a second", bar=Bar(GROUP, "LangGraph, in process", False)),
        ratio("Our cycles against LangGraph's", ours, graph, at_least(2)),
        Figure(
            "agentbarrier's cycles in process", barrier, "a second", bar=Bar(GROUP, "agentbarrier, in process", False)
        ),
        ratio("Our cycles against agentbarrier's", ours, barrier),
    ]


async def _cycles(server: Server, seconds: float) -> float:
    async def caller(until: float) -> int:
        count = 0
        with await Agent.of(server) as agent, await Connection.to(server.port, server.site.person) as person:
            while perf_counter() < until:
                await agent.open()
                last = count + _CYCLES_A_RUN
                while count < last and perf_counter() < until:
                    held = await agent.file()
                    await approve(person, held)
                    await agent.settle(held.step, await agent.wait(held))
                    count += 1
                await agent.finish()
        return count

    return await rate(16, seconds, caller)
