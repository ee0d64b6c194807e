"""From a person's decision to the waiting agent's wake."""

from functools import partial

from tests.bench.agents import wake_times
from tests.bench.figures import Figure, at_most, each, median_ms, p99_ms
from tests.bench.plan import Plan


async def measure(plan: Plan) -> list[Figure]:
    async with plan.server() as server:
        [rounds] = await plan.interleave(partial(wake_times, server, server, plan.size(150, 10)))
    return [
        Figure("Sending an approval to the agent's wake, median", each(median_ms, rounds), "ms", at_most(5)),
        Figure("Sending an approval to the agent's wake, p99", each(p99_ms, rounds), "ms", at_most(25)),
    ]
