"""Thousands of agents connect, file a card and wait, all in one burst."""

import asyncio
from contextlib import ExitStack
from functools import partial
from time import perf_counter
from typing import NamedTuple

from approvals.client.api import LONG_POLL_S
from tests.bench.agents import Agent, Held, approve, connect_agents, guarded_calls, wake_times
from tests.bench.approvers import AnswerTimes, answering
from tests.bench.figures import Figure, at_least, at_most, median_ms, p99_ms, ratio, under
from tests.bench.pages import sign_in, sign_in_path
from tests.bench.plan import Plan
from tests.bench.servers import Server, install
from tests.bench.wire import Connection, Reply, expect

_APPROVED = 50


class Round(NamedTuple):
    burst_s: float
    slowest_cycle_s: float
    answers: AnswerTimes
    calls: float
    wake_ms: float
    megabytes: float


async def measure(plan: Plan) -> list[Figure]:
    count, site = plan.size(5000, 100), install(plan.folder())
    link = sign_in_path(site)
    async with plan.server(site) as server:
        session = sign_in(server, link)
        alone, rounds = await plan.interleave(
            partial(guarded_calls, server, 16, plan.seconds), partial(_round, server, session, count, plan.seconds)
        )
    burst_s, slowest_s, answers, calls, wake_ms, megabytes = zip(*rounds, strict=True)
    ways = {way: [seconds for times in answers for seconds in times[way]] for way in answers[0]}
    return [
        Figure(f"{count:,} agents arrive at once: all have their card after", burst_s, "s"),
        Figure("In that burst, another agent's slowest whole run with an approval", slowest_s, "s"),
        *(
            Figure(f"In that burst, an approval through {way}, p99 of {len(times)}", [p99_ms(times)], "ms", at_most(50))
            for way, times in ways.items()
        ),
        Figure(f"{count:,} waiting: the server's memory, at its highest", [max(megabytes)], "MB", under(500)),
        Figure(f"{count:,} waiting: an approval to its agent's wake, median", wake_ms, "ms"),
        ratio(f"{count:,} waiting: others' guarded calls, against none waiting", calls, alone, at_least(0.8)),
    ]


async def _round(server: Server, session: tuple[str, str], count: int, seconds: float) -> Round:
    with ExitStack() as leaving:
        async with answering(server, *session, most=count // 10 + 20) as answers:
            began = perf_counter()
            burst = asyncio.ensure_future(_arrive(server, count, leaving))
            cycles, memory = [], []
            while not burst.done():
                cycle_began = perf_counter()
                await wake_times(server, server, 1)
                cycles.append(perf_counter() - cycle_began)
                memory.append(server.process.memory_info().rss)
            waiters, arrived_at = await burst
        await wake_times(server, server, 1)  # It queues behind the last waiter's request.
        calls = await guarded_calls(server, 16, seconds)
        memory.append(server.process.memory_info().rss)
        wakes = await _approve(server, waiters[:_APPROVED])
        expect(sum(waiting.done() for *_, waiting in waiters), _APPROVED, "waiters that were answered")
    await guarded_calls(server, 16, seconds / 3)  # Lets the server get over their leaving before the next sample.
    return Round(arrived_at - began, max(cycles), answers, calls, median_ms(wakes), max(memory) / 1e6)


async def _arrive(server: Server, count: int, leaving: ExitStack) -> tuple[list, float]:
    async def arrive(agent: Agent) -> tuple[Agent, Held, asyncio.Task[Reply]]:
        await agent.open()
        held = await agent.file()
        waiting = asyncio.create_task(_keep_waiting(agent, held))
        leaving.callback(waiting.cancel)
        return agent, held, waiting

    return await asyncio.gather(*map(arrive, await connect_agents(server, count, leaving))), perf_counter()


async def _keep_waiting(agent: Agent, held: Held) -> Reply:
    """Asks again as often as the client does. The first wait is cut short, so that each sample gets its share."""
    reply = await agent.wait(held, agent.rng.uniform(0, LONG_POLL_S))
    while reply.json()["decision"] == "pending":
        reply = await agent.wait(held, LONG_POLL_S)
    return reply


async def _approve(server: Server, waiters: list) -> list[float]:
    times = []
    with await Connection.to(server.port, server.site.person) as person:
        for agent, held, waiting in waiters:
            began = perf_counter()
            await approve(person, held)
            reply = await waiting
            times.append(reply.ended_at - began)
            await agent.settle(held.step, reply)
    return times
