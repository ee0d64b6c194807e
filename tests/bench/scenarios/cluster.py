"""An approval made on one server wakes an agent that waits on another."""

from functools import partial

from tests.bench.agents import wake_times
from tests.bench.figures import Figure, each, median_ms, p99_ms, under
from tests.bench.plan import Plan
from tests.bench.scenarios.postgres import ABSENT
from tests.bench.servers import install
from tests.postgres import Postgres


async def measure(plan: Plan) -> list[Figure]:
    rounds = await _rounds(plan) if Postgres.available() else []
    measure = "An approval on one server to the wake on another"
    return [
        Figure(f"{measure}, median", each(median_ms, rounds), "ms", under(20), absent=ABSENT),
        Figure(f"{measure}, p99", each(p99_ms, rounds), "ms", absent=ABSENT),
    ]


async def _rounds(plan: Plan) -> list[list[float]]:
    with Postgres(durable=True) as postgres:
        site = install(plan.folder(), APPROVALS_DATABASE_URL=postgres.create_database())
        async with plan.server(site) as asked, plan.server(site) as answered:
            [rounds] = await plan.interleave(partial(wake_times, asked, answered, plan.size(100, 10)))
    return rounds
