"""Guarded calls through our Python client, against agentbarrier, and Inferrail with the light load generator."""

import itertools
import random
from functools import partial
from time import perf_counter

from approvals import AsyncClient, Client
from tests.bench import workload
from tests.bench.agents import rate
from tests.bench.figures import Bar, Figure, at_least, median_ms, ratio, under
from tests.bench.model_calls import ModelEndpoint, check_budget_bites, model_calls
from tests.bench.peers.running import inferrail, rate_of
from tests.bench.plan import Plan
from tests.bench.servers import TENANT_BUDGET, Server, install_with
from tests.bench.threads import next_rng, threaded_rate
from tests.bench.wire import new_key
from tests.fakes.models import FakeModels, models_process

ONE, SIXTEEN = "Guarded calls a second, 1 caller", "Guarded calls a second, 16 callers"
_OURS, _PEER, _BARRIER = "approvals, Client", "Inferrail, with a mock model", "agentbarrier, in process"


async def measure(plan: Plan) -> list[Figure]:
    async with plan.server(install_with(TENANT_BUDGET, plan.folder())) as server:
        with models_process() as url, inferrail(plan, f"{url}/v1", FakeModels.api_key) as listener:
            peer, decisions = ModelEndpoint.of_inferrail(listener), []
            await check_budget_bites(peer)
            await model_calls(peer, 16, 0.2)
            await _tasks(server, 1, 0.05)
            barrier_1, ours_1, peer_1, peer_16, threads, barrier_16, tasks = await plan.interleave(
                partial(rate_of, plan, "barrier", 1, "calls"),
                partial(_threads, server, 1, plan.seconds, decisions),
                partial(model_calls, peer, 1, plan.seconds),
                partial(model_calls, peer, 16, plan.seconds),
                partial(_threads, server, 16, plan.seconds, []),
                partial(rate_of, plan, "barrier", 16, "calls"),
                partial(_tasks, server, 16, plan.seconds),
                rounds=7,
            )
    return [
        Figure("Guarded calls through `Client`, 1 caller", ours_1, "a second", bar=Bar(ONE, _OURS)),
        Figure("A decision through `Client`, 1 caller, median", decisions, "ms", under(1.5)),
        Figure("Inferrail with its hop to a mock model, 1 caller", peer_1, "a second", bar=Bar(ONE, _PEER, False)),
        ratio("`Client` against Inferrail, 1 caller", ours_1, peer_1, at_least(4)),
        Figure("Guarded calls through `Client`, 16 threads", threads, "a second", bar=Bar(SIXTEEN, _OURS)),
        Figure(
            "Guarded calls through `AsyncClient`, 16 tasks",
            tasks,
            "a second",
            bar=Bar(SIXTEEN, "approvals, AsyncClient"),
        ),
        Figure(
            "Inferrail with its hop to a mock model, 16 callers", peer_16, "a second", bar=Bar(SIXTEEN, _PEER, False)
        ),
        ratio("`Client` against Inferrail, 16 callers", threads, peer_16, at_least(4)),
        ratio("`AsyncClient` against Inferrail, 16 callers", tasks, peer_16, at_least(4)),
        Figure("agentbarrier in process, 1 caller", barrier_1, "a second", bar=Bar(ONE, _BARRIER, False)),
        Figure("agentbarrier in process, 16 callers", barrier_16, "a second", bar=Bar(SIXTEEN, _BARRIER, False)),
        ratio("`Client` against agentbarrier in process, 1 caller", ours_1, barrier_1, at_least(1)),
        ratio("`Client` against agentbarrier in process, 16 callers", threads, barrier_16, at_least(2)),
        ratio("`AsyncClient` against agentbarrier in process, 16 callers", tasks, barrier_16, at_least(2)),
    ]


async def _threads(server: Server, callers: int, seconds: float, medians: list[float]) -> float:
    runs, times = [], []

    def caller(rng: random.Random, until: float) -> int:
        count = 0
        while perf_counter() < until:
            ticket, done = workload.ticket(rng), 0
            with client.run(task_id=new_key(), **ticket.opening) as run:
                for step in itertools.takewhile(lambda _: perf_counter() < until, ticket.steps):
                    began = perf_counter()
                    with run.action(wait=0, **step.ask) as action:
                        times.append(perf_counter() - began)
                        action.settle(**step.settle)
                    done += 1
            runs.append(ticket.steps[:done])
            count += done
        return count

    with Client(server.url, server.site.key) as client:
        calls = threaded_rate(callers, seconds, caller)
    for steps in runs:
        _tell(server, steps)
    medians.append(median_ms(times))
    return calls


async def _tasks(server: Server, callers: int, seconds: float) -> float:
    async def caller(until: float) -> int:
        count, rng = 0, next_rng()
        while perf_counter() < until:
            ticket, done = workload.ticket(rng), 0
            async with client.run(task_id=new_key(), **ticket.opening) as run:
                for step in itertools.takewhile(lambda _: perf_counter() < until, ticket.steps):
                    async with run.action(wait=0, **step.ask) as action:
                        await action.settle(**step.settle)
                    done += 1
            _tell(server, ticket.steps[:done])
            count += done
        return count

    async with AsyncClient(server.url, server.site.key) as client:
        return await rate(callers, seconds, caller)


def _tell(server: Server, steps: list[workload.Step]) -> None:
    server.site.told.add(runs=1, actions=len(steps), cost=sum(step.cost for step in steps))
