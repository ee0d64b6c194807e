"""Three shared budgets on every action, with few accounts and with many; and runs that meet an empty account."""

import asyncio
import itertools
import json
from contextlib import ExitStack
from functools import partial
from time import perf_counter

from approvals.enforcer.policy.budgets import account_key
from approvals.service.service import Service
from approvals.store.tables.accounts import Account
from tests.bench.agents import SETTLE_IN_S, connect_agents, guarded_calls
from tests.bench.figures import Figure, at_least, at_most, ratio, under
from tests.bench.pages import median_load, sign_in_path, signed_in
from tests.bench.plan import Plan
from tests.bench.servers import Installation, Server, install_with
from tests.bench.threads import next_rng
from tests.bench.wire import Connection, expect
from tests.bench.workload import NANO, Step

_BUDGETS = """
[budgets.company]
period = "month"
max_cost_usd = "10000000"

[budgets.classes]
per = "task_class"
period = "week"
timezone = "Europe/Berlin"
max_cost_usd = "10000000"
max_actions = 100000000

[budgets.tenants]
per = "tenant"
period = "month"
max_cost_usd = "1000000"

[budgets.empty]
where = { tenant = "broke-*" }
per = "tenant"
period = "month"
max_cost_usd = "0"
"""
_PAID_READ = Step({"name": "get_report", "max_cost_usd": "1"}, {"outcome": "succeeded", "cost_usd": "1"}, NANO)
_serials = itertools.count()


async def measure(plan: Plan) -> list[Figure]:
    count, crowd = plan.size(100_000, 1000), plan.size(1000, 50)
    few, many = _with_accounts(plan, 10), _with_accounts(plan, count)
    link = sign_in_path(many)
    async with plan.server() as plain, plan.server(few) as with_few, plan.server(many) as with_many:
        on_plain, on_few, on_many = await plan.interleave(
            partial(guarded_calls, plain, 16, plan.seconds),
            partial(guarded_calls, with_few, 16, plan.seconds, tenants=10),
            partial(guarded_calls, with_many, 16, plan.seconds, tenants=count),
        )
        with await signed_in(with_many, link) as browser:
            [page] = await plan.interleave(partial(median_load, browser, itertools.repeat(("/budgets", "shop-"))))
        [rounds] = await plan.interleave(partial(_meet_an_empty_account, with_few, crowd))
    cards, seconds = zip(*rounds, strict=True)
    return [
        ratio(
            "Guarded calls under three shared budgets with 10 tenants, against none", on_few, on_plain, at_least(0.85)
        ),
        ratio(f"The same with {count:,} tenants' accounts", on_many, on_plain, at_least(0.85)),
        Figure(f"The Budgets page with {count:,} accounts, median", page, "ms", under(100)),
        Figure(f"{crowd:,} runs meet an empty account together, and file", cards, "card", at_most(1)),
        Figure("After one top-up, the last of them is allowed in", seconds, "s"),
    ]


def _with_accounts(plan: Plan, count: int) -> Installation:
    """The accounts are written directly, each with some use, because opening a run for each would take minutes."""
    home, rng = plan.folder(), next_rng()
    site = install_with(_BUDGETS, home)
    with Service(site.environ) as service:
        budget, now_ms = service.context.policy.budgets["tenants"], service.read(lambda db: db.now_ms)
        keys = (account_key("tenants", budget, {"tenant": f"shop-{number}"}, now_ms) for number in range(count))
        rows = [
            {"id": key.id, "labels": json.dumps(key.labels), "cost": rng.randrange(1000 * NANO), "actions": 1}
            | {"starts_ms": key.period.starts_ms, "ends_ms": key.period.ends_ms}
            for key in keys
        ]
        service.write(lambda tx: [tx.add(Account, **row) for row in rows])
    return site


async def _meet_an_empty_account(server: Server, count: int) -> tuple[int, float]:
    tags = {"tenant": f"broke-{next(_serials)}"}
    with ExitStack() as leaving, await Connection.to(server.port, server.site.person) as person:
        agents = await connect_agents(server, count, leaving)
        await asyncio.gather(*(agent.open(tags=tags) for agent in agents))
        earlier = len((await person.get("/v1/cards?status=ended&limit=1000"))["items"])
        waits = [agent.connection.submit(f"{agent.actions_path}?wait=60", _PAID_READ.ask) for agent in agents]
        await asyncio.sleep(SETTLE_IN_S * count / 5)
        expect(sum(wait.done() for wait in waits), 0, "the agents that did not wait")
        began = perf_counter()
        await person.post("/v1/budgets/empty/top-up", {"account": tags, "add_usd": count, "reason": "A busy month"})
        replies = await asyncio.gather(*waits)
        await asyncio.gather(*(agent.settle(_PAID_READ, reply) for agent, reply in zip(agents, replies, strict=True)))
        cards = len((await person.get("/v1/cards?status=ended&limit=1000"))["items"]) - earlier
        return cards + len((await person.get("/v1/cards?status=pending"))["items"]), max(
            r.ended_at for r in replies
        ) - began
