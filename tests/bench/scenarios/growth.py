"""Ten times the input may take at most ten times as long: a large action, and a long policy."""

import random
from functools import partial
from time import perf_counter

import msgspec

from tests.bench import workload
from tests.bench.agents import Agent
from tests.bench.figures import Figure, at_most, median_ms, ratio
from tests.bench.plan import Plan
from tests.bench.servers import POLICY, Installation, Server, install
from tests.bench.wire import expect, new_key

# A third each: a name, a pattern, and a condition on an argument of tools that the workload calls.
_RULES = [
    'match = "tool_{0}"\neffect = "read"',
    'match = ["mcp__server{0}__*", "*_v{0}"]\nask = true',
    'match = ["get_*", "search_*"]\nwhere = {{ query = ["*secret-{0}*"] }}\nblocked = true',
]


async def measure(plan: Plan) -> list[Figure]:
    async with plan.server(_with_rules(plan, 50)) as short, plan.server(_with_rules(plan, 500)) as long:
        searches, count = plan.size(75, 20), plan.size(5, 1)
        few, many = await plan.interleave(
            partial(_decisions, short, 50, searches), partial(_decisions, long, 500, searches)
        )
        sides = [partial(_large, short, tool, size, count) for tool in ("add_note", "deploy") for size in (100, 1000)]
        small, large, small_card, large_card = await plan.interleave(*sides)
    return [
        Figure("A decision under 500 tool rules, a third of which apply, median", many, "ms"),
        ratio("That against 50 rules", many, few, at_most(10)),
        Figure("Allowing a 1 MB action, median", large, "ms"),
        ratio("That against allowing a 100 kB one", large, small, at_most(10)),
        Figure("Filing a card for a 1 MB action, median", large_card, "ms"),
        ratio("That against a card for a 100 kB one", large_card, small_card, at_most(10)),
    ]


def _with_rules(plan: Plan, count: int) -> Installation:
    home, text, head = plan.folder(), POLICY.read_text(), "[[profiles.default.tools]]"
    numbers = range(text.count(head) + 1, count + 1)
    rules = [f"\n{head}\n{_RULES[(number - count - 1) % 3].format(number)}\n" for number in numbers]
    (home / "policy.toml").write_text(text + "".join(rules))
    return install(home, home / "policy.toml")


async def _decisions(server: Server, rules: int, count: int) -> float:
    """Of searches, the worst case: a third of the rules look into their arguments."""
    with await Agent.of(server) as agent:
        await agent.open()
        times = [await agent.guarded(workload.search(agent.rng)) for _ in range(count)]
        forbidden = {"name": "search_articles", "arguments": {"query": f"the secret-{rules} file"}}
        expect((await agent.connection.post(agent.actions_path, forbidden)).get("reason"), "blocked", "the last rule")
        await agent.finish()
    return median_ms(times)


async def _large(server: Server, tool: str, kilobytes: int, count: int) -> float:
    times = []
    with await Agent.of(server) as agent:
        for _ in range(count):
            await agent.open()
            body = msgspec.json.encode({"name": tool, "arguments": _arguments(agent.rng, 1000 * kilobytes)})
            began = perf_counter()
            reply = await agent.connection.send("POST", agent.actions_path, body, f"Idempotency-Key: {new_key()}\r\n")
            times.append(reply.ended_at - began)
            if tool == "deploy":
                expect(reply.json()["decision"], "pending", reply.body)
            else:
                await agent.settle(workload.Step({}, {"outcome": "succeeded"}), reply)
            await agent.finish()
    return median_ms(times)


def _arguments(rng: random.Random, size: int) -> dict:
    """Half one long text, and half small records of 100 bytes."""
    rows = [{"id": 10**6 + number, "note": workload.words(rng, 20)[:76]} for number in range(size // 200)]
    return {"text": workload.words(rng, size // 10)[: size // 2], "rows": rows}
