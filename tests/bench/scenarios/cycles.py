"""Approval cycles: file, decide and claim. Ours also settle, as the peers record a result too."""

from functools import partial
from time import perf_counter

from approvals import AsyncClient
from tests.bench import workload
from tests.bench.agents import rate
from tests.bench.figures import Bar, Figure, at_least, ratio
from tests.bench.peers.running import rate_of
from tests.bench.plan import Plan
from tests.bench.servers import TENANT_BUDGET, Server, install_with
from tests.bench.threads import next_rng
from tests.bench.wire import expect, new_key

GROUP = "Approval cycles a second, 16 callers"
_CYCLES_A_RUN = 10


async def measure(plan: Plan) -> list[Figure]:
    async with plan.server(install_with(TENANT_BUDGET, plan.folder())) as server:
        await _cycles(server, 0.1)
        graph, ours, barrier = await plan.interleave(
            partial(rate_of, plan, "graph", 16),
            partial(_cycles, server, plan.seconds),
            partial(rate_of, plan, "barrier", 16, "cycles"),
            rounds=5,
        )
    return [
        Figure(
            "Approval cycles through `AsyncClient`, 16 callers",
            ours,
            "a second",
            bar=Bar(GROUP, "approvals, AsyncClient"),
        ),
        Figure("LangGraph's cycles in process", graph, "a second", bar=Bar(GROUP, "LangGraph, in process", False)),
        ratio("Our cycles against LangGraph's", ours, graph, at_least(2)),
        Figure(
            "agentbarrier's cycles in process", barrier, "a second", bar=Bar(GROUP, "agentbarrier, in process", False)
        ),
        ratio("Our cycles against agentbarrier's", ours, barrier, at_least(2)),
    ]


async def _cycles(server: Server, seconds: float) -> float:
    approved = []

    async def approve(card: dict) -> None:
        approved.append((await person.request("POST", f"/v1/cards/{card['id']}/approve"))["status"])

    async def caller(until: float) -> int:
        count, rng = 0, next_rng()
        while perf_counter() < until:
            async with agent.run(task_id=new_key()) as run:
                last = count + _CYCLES_A_RUN
                while count < last and perf_counter() < until:
                    step = workload.risky(rng)
                    async with run.action(**step.ask) as action:
                        await action.settle(**step.settle)
                    count += 1
            told.runs += 1
        told.actions += count
        return count

    site, told, before = server.site, server.site.told, server.site.told.actions
    async with (
        AsyncClient(server.url, site.person) as person,
        AsyncClient(server.url, site.key, on_pending=approve) as agent,
    ):
        cycles = await rate(16, seconds, caller)
    expect(approved, ["approved"] * (told.actions - before))
    return cycles
