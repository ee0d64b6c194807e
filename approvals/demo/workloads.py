"""Made-up work for the sample agents: which calls each task makes, how long they take and what they cost."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from random import Random

from approvals.client.fields import ActionFields, SettleFields

TENANTS = {"bakery": 5, "bookshop": 3, "florist": 2, "garage": 1}


@dataclass(frozen=True)
class Step:
    name: str
    seconds: float
    ask: ActionFields
    settle: SettleFields = field(default_factory=lambda: SettleFields(cost_usd=0))


@dataclass(frozen=True)
class Workload:
    task_class: str
    profile: str
    purpose: str
    entry_points: tuple[str, ...]
    share: int
    # Given the chance to draw on, and whom the task is for.
    plan: Callable[[Random, str], Iterator[Step]]


def _think(chance: Random, model: str, context_tokens: int) -> Step:
    asked = round(context_tokens * chance.uniform(0.8, 1.3))
    ask: ActionFields = {"kind": "model", "model": model, "usage": {"input_tokens": asked, "output_tokens": 4000}}
    used = {"input_tokens": asked, "output_tokens": chance.randint(200, 2500)}
    return Step("plan", chance.uniform(3, 25), ask, {"usage": used})


def _read(chance: Random, name: str, host: str, **arguments: object) -> Step:
    ask: ActionFields = {"effect": "read", "destination": host, "arguments": arguments, "max_cost_usd": 0}
    return Step(name, chance.uniform(0.2, 4), ask)


def _paid(name: str, seconds: float, host: str, most_usd: float, chance: Random) -> Step:
    ask: ActionFields = {"effect": "write", "destination": host, "max_cost_usd": f"{most_usd:.2f}"}
    ask["arguments"] = {"job": chance.randrange(10_000)}
    return Step(name, seconds, ask, {"cost_usd": f"{most_usd * chance.uniform(0.6, 1):.2f}"})


def _answer_ticket(chance: Random, customer: str) -> Iterator[Step]:
    for turn in range(chance.randint(1, 2)):
        order = chance.randrange(10_000)
        yield _read(chance, "find_order", "orders.example.com", order=order)
        yield _think(chance, "sample-small", 12_000 + 4000 * turn)
    if chance.random() < 0.25:
        amount = chance.choice(["1.50", "2.00", "3.00", "4.50", "6.50", "7.25", "24.00"])
        yield Step("refund", 2, {"arguments": {"order": order, "amount": amount}, "max_cost_usd": 0})
    to = customer if chance.random() < 0.9 else "accounts@supplier.example"
    yield Step("send_reply", 1, {"effect": "message", "recipients": [to], "max_cost_usd": 0})


def _research(chance: Random, customer: str) -> Iterator[Step]:
    """Heavy-tailed: most questions take a round or two, and a few take dozens, each dearer than the last."""
    for turn in range(min(int(chance.paretovariate(0.9)), 24)):
        yield _read(chance, "search", "search.example.com", page=turn)
        yield _think(chance, "sample-large", 15_000 + 9000 * turn)


def _fix_bug(chance: Random, customer: str) -> Iterator[Step]:
    stuck = chance.random() < 0.15
    for turn in range(5 if stuck else chance.randint(1, 3)):
        yield _read(chance, "read_file", "git.example.com", path=f"src/part{0 if stuck else turn}.py")
        yield _think(chance, "sample-large", 30_000 + 10_000 * turn)
    yield _paid("create_build", chance.uniform(60, 400), "builds.example.com", chance.uniform(1, 6), chance)
    if chance.random() < 0.4:
        yield _paid("deploy", 45, "deploy.prod.example.com", 0, chance)


def _export(chance: Random, customer: str) -> Iterator[Step]:
    slow = chance.random() < 0.2
    for _ in range(chance.randint(3, 5)):
        seconds = chance.uniform(900, 1500) if slow else chance.uniform(60, 420)
        yield _paid("export_table", seconds, "warehouse.example.com", chance.uniform(0.3, 1.2), chance)
    # This one states no cost, so it shows as unpriced.
    yield Step("upload_report", 8, {"effect": "write", "destination": "files.example.com"}, {})


WORKLOADS = [
    Workload("answer_ticket", "support", "Answer a ticket", ("email", "chat"), 9, _answer_ticket),
    Workload("research", "research", "Research a question", ("chat", "api"), 6, _research),
    Workload("fix_bug", "coding", "Fix a bug", ("pull_request", "chat"), 3, _fix_bug),
    Workload("nightly_export", "nightly", "Export the day's tables", ("cron",), 2, _export),
]
