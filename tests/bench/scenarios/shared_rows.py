"""Two servers whose agents share one key, one budget account or nothing: how long each waits for the other."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import psycopg

from approvals.service.inputs import parse
from approvals.service.people_and_keys import keys
from approvals.service.permissions.callers import Operator
from approvals.service.service import Service
from tests.bench.agents import check_totals, guarded_calls
from tests.bench.figures import Figure, ratio, under
from tests.bench.plan import Plan
from tests.bench.scenarios.postgres import ABSENT
from tests.bench.servers import Installation, ReportedTotals, Server, install_with
from tests.postgres import Postgres

_CALLERS = 16
_BUDGET = """
[budgets.team]
where = { key = "team-*" }
period = "month"
max_cost_usd = "10000000"
"""
# PostgreSQL looks by itself, every few milliseconds, so that the load generator's pace does not choose the moments.
# A row is held while the transaction that last locked it is in progress. Each batch takes one transaction id.
_WATCH = """
DO $$
DECLARE
    looks int := 0; waiting int := 0; held int := 0;
    first_id bigint := pg_snapshot_xmax(pg_current_snapshot())::text;
    began timestamptz := clock_timestamp();
BEGIN
    WHILE clock_timestamp() < began + interval '{seconds} seconds' LOOP
        PERFORM pg_sleep(0.001 + random() * 0.002);
        looks := looks + 1;
        held := held + (SELECT count(*) FROM accounts
                        WHERE {row} AND pg_xact_status(xmax::text::xid8) = 'in progress');
        waiting := waiting + (SELECT count(*) FROM pg_locks WHERE NOT granted);
        COMMIT;
    END LOOP;
    PERFORM set_config('bench.seen', concat_ws(' ', waiting::float / looks, held::float / looks,
        (pg_snapshot_xmax(pg_current_snapshot())::text::bigint - first_id)
        / extract(epoch FROM clock_timestamp() - began)), false);
END $$
"""


class Round(NamedTuple):
    calls_a_second: float
    waiting_percent: float
    held_ms: float
    calls_a_batch: float


async def measure(plan: Plan) -> list[Figure]:
    if not Postgres.available():
        return [Figure("Two servers' waits for each other", [], "%", under(5), absent=ABSENT)]
    with Postgres(durable=True) as postgres:
        site = install_with(_BUDGET, plan.folder(), APPROVALS_DATABASE_URL=postgres.create_database())
        sites = _with_keys(site, "own-1", "own-2", "team-1", "team-2")
        async with plan.server(site) as one, plan.server(site) as two:
            others = [replace(server, site=own) for server, own in zip((one, two) * 2, sites, strict=True)]
            apart, on_key, on_account = await plan.interleave(
                partial(_round, others[:2], "false", plan.seconds),
                partial(_round, [one, two], "labels LIKE '%bench%'", plan.seconds),
                partial(_round, others[2:], "id LIKE 'team/%'", plan.seconds),
            )
            for server in others:
                await check_totals(server)
    rates, waits, _, sizes = zip(*apart, strict=True)
    figures = [
        Figure(f"Guarded calls on two servers that share no row, {_CALLERS} callers each", rates, "a second"),
        Figure("Their writers' time spent waiting for locks", waits, "%"),
        Figure("Guarded calls in one batch", sizes, "calls"),
    ]
    for shared, rounds in (("one key with a daily cap", on_key), ("one budget account", on_account)):
        shared_rates, waits, holds, _ = zip(*rounds, strict=True)
        figures += [
            ratio(f"Two servers that share {shared}, against no row", shared_rates, rates),
            Figure(f"Sharing {shared}: their writers' time spent waiting for locks", waits, "%", under(5)),
            Figure(f"Sharing {shared}: how long a batch holds its row, mean", holds, "ms"),
        ]
    return figures


def _with_keys(site: Installation, *names: str) -> list[Installation]:
    with Service(site.environ) as service:
        tokens = [service.write(keys.create_key, Operator(), parse(keys.NewKey, {"name": name})) for name in names]
    return [replace(site, key=token, told=ReportedTotals()) for token in tokens]


async def _round(servers: list[Server], row: str, seconds: float) -> Round:
    url = servers[0].site.environ["APPROVALS_DATABASE_URL"].replace("+psycopg", "")
    with psycopg.connect(url, autocommit=True) as database:
        _, *rates = await asyncio.gather(
            asyncio.to_thread(database.execute, _WATCH.format(seconds=seconds, row=row)),
            *(guarded_calls(server, _CALLERS, seconds) for server in servers),
        )
        waiting, held, batches_a_second = map(float, database.execute("SHOW bench.seen").fetchone()[0].split())
    rate = sum(rates)
    return Round(rate, 100 * waiting / len(servers), 1000 * held / batches_a_second, rate / batches_a_second)
