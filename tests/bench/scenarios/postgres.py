"""Guarded calls on a PostgreSQL that flushes each commit and shares the same cores, against SQLite."""

from functools import partial

from tests.bench.agents import guarded_calls
from tests.bench.figures import Figure, at_least, ratio
from tests.bench.plan import Plan
from tests.bench.servers import install
from tests.postgres import Postgres

ABSENT = "PostgreSQL is not installed"


async def measure(plan: Plan) -> list[Figure]:
    if not Postgres.available():
        return [Figure("PostgreSQL against SQLite", [], "times", at_least(0.8), absent=ABSENT)]
    with Postgres(durable=True) as postgres:
        site = install(plan.folder(), APPROVALS_DATABASE_URL=postgres.create_database())
        async with plan.server(site) as large, plan.server() as small:
            sides = [partial(guarded_calls, server, n, plan.seconds) for n in (1, 16) for server in (large, small)]
            postgres_1, sqlite_1, postgres_16, sqlite_16 = await plan.interleave(*sides)
    return [
        Figure("Guarded calls on PostgreSQL, 1 caller", postgres_1, "a second"),
        ratio("PostgreSQL against SQLite, 1 caller", postgres_1, sqlite_1, at_least(0.8)),
        Figure("Guarded calls on PostgreSQL, 16 callers", postgres_16, "a second"),
        ratio("PostgreSQL against SQLite, 16 callers", postgres_16, sqlite_16, at_least(0.8)),
    ]
