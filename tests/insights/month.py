"""Runs of every kind, made through the API, and their figures worked out again from their actions alone."""

import random
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from math import ceil

from approvals.errors import Conflict
from tests.http import Api
from tests.policies import policy

POLICY = policy(
    """
[profiles.trial]
max_actions = 3
max_time = "10m"
max_cost_usd = "1"
shadow = true
""",
    max_actions=6,
    max_denials=1,
)
TAGS = {
    "task_class": ["triage", "refund", "Refund", None],
    "tenant": ["a & b", "é", None],
    "entry_point": ["api", None],
}


def live_a_month(server, count, seed):
    chance, agent, late = random.Random(seed), Api(server.url, server.key), []
    for _ in range(count):
        tags = {tag: chance.choice(values) for tag, values in TAGS.items()}
        run = agent.open(profile=chance.choice(["default", "default", "trial"]), tags=tags)
        for _ in range(chance.randrange(8)):
            _act(server, agent, run, chance, late)
        if chance.random() < 0.7:
            agent.post(f"/v1/runs/{run['id']}/finish", reason=chance.choice(["completed", "needs_help"]))
            if chance.random() < 0.2:
                server.approver.grant(run["id"])
        server.advance(chance.choice([0, 30, 700, 90_000]))
    live = agent.open()
    agent.settle(agent.ask(live, max_cost_usd="0.000000007"))
    agent.settle(agent.ask(live), cost_usd=_amount(chance))
    agent.ask(live, max_cost_usd="0.3")
    agent.ask(live)
    agent.ask(live, effect="write", destination="prod.example.com")
    for decision in late:
        agent.settle(decision, cost_usd=_amount(chance))


def _amount(chance):
    return f"{Decimal(chance.randrange(1, 10 ** chance.randrange(1, 10))).scaleb(-9):f}"


def _act(server, agent, run, chance, late):
    fields = {"max_cost_usd": chance.choice([None, "1.000000001"])}
    if chance.random() < 0.25:
        fields |= {"effect": "write", "destination": chance.choice(["prod.example.com", "prod.other.test"])}
    decision = agent.ask(run, **fields)
    server.advance(chance.randrange(20_000) / 1000)
    if decision["decision"] == "pending":
        with suppress(Conflict):
            chance.choice([server.approver.approve, server.approver.approve, server.approver.deny, len])(
                decision["card"]
            )
        decision = agent.ask(run, **fields)
    if decision["decision"] == "allow":
        way = chance.choice(["confirmed", "confirmed", "no cost", "not executed", "never", "late", "corrected"])
        if way in ("no cost", "corrected"):
            agent.settle(decision)
        elif way == "confirmed":
            agent.settle(decision, cost_usd=_amount(chance))
        elif way == "not executed":
            agent.settle(decision, "not_executed")
        late += [decision] * (way in ("late", "corrected"))


def recorded(person):
    """Every run, with its actions and cards."""
    runs, cards = person.get("/v1/runs?limit=1000")["items"], person.get("/v1/cards?limit=1000")["items"]
    for run in runs:
        actions = person.get(f"/v1/runs/{run['id']}/actions")["items"]
        run["allowed"] = [action for action in actions if action["cost_basis"]]
        run["cards"] = [card for card in cards if card["run_id"] == run["id"]]
    return runs


def name_of(run, by):
    return run["profile"] if by == "profile" else run["tags"].get(by)


def expected(runs):
    ended = [run for run in runs if run["status"] == "stopped" and run["started_at"]]
    by_day, by_reason = defaultdict(list), defaultdict(list)
    for run in runs:
        by_day[run["created_at"][:10]].append(run)
        for card in run["cards"]:
            for reason in card["reasons"]:
                by_reason[reason].append(card)
    return {
        "counts": [len(runs), sum(run["status"] != "stopped" for run in runs)],
        "marked": [sum(run["degraded"] for run in runs), sum(run["shadow"] for run in runs)],
        "spend": _spend(runs),
        "days": {day: (len(some), _spend(some)) for day, some in by_day.items()},
        "cost_usd": _spread([_spend([run])[0] for run in ended]),
        "actions": _spread([len(run["allowed"]) for run in ended]),
        "duration_ms": _spread([_between(run["started_at"], run["stopped_at"]) for run in ended]),
        "stops": Counter(run["stop_reason"] for run in runs if run["stop_reason"]),
        "cards": _cards([card for run in runs for card in run["cards"]]),
        "reasons": {reason: _cards(cards) for reason, cards in by_reason.items()},
    }


def reported(figures):
    """The report's figures, in the shape of `expected`."""

    def spend(costs):
        return [Decimal(amount) for amount in costs.values()]

    def spread(name):
        found = figures[name]
        return found and [*(Decimal(found[part]) for part in ("median", "tail", "most")), _banded(found)]

    return {
        "counts": [figures["runs"], figures["live_runs"]],
        "marked": [figures["degraded_runs"], figures["shadow_runs"]],
        "spend": spend(figures["spend"]),
        "days": {period["start"][:10]: (period["runs"], spend(period["spend"])) for period in figures["over_time"]},
        **{name: spread(name) for name in ("cost_usd", "actions", "duration_ms")},
        "stops": figures["stop_reasons"],
        "cards": figures["cards"],
        "reasons": figures["cards_by_reason"],
    }


def _banded(spread):
    return sum(band["runs"] for band in spread["bands"])


def _spend(runs):
    actions = [action for run in runs for action in run["allowed"]]
    confirmed, estimated = (
        sum(
            Decimal(action["cost_usd"] or action["reserved_usd"]) for action in actions if action["cost_basis"] == basis
        )
        for basis in ("confirmed", "estimated")
    )
    return [confirmed + estimated, confirmed, estimated, sum(action["cost_basis"] == "unpriced" for action in actions)]


def _rank(values, share):
    return sorted(values)[ceil(len(values) * Decimal(share)) - 1] if values else None


def _spread(values):
    return [_rank(values, "0.5"), _rank(values, "0.95"), max(values), len(values)] if values else None


def _between(start, end):
    return round((datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds() * 1000)


def _cards(cards):
    count = Counter(card["status"] for card in cards)
    waits = [_between(card["created_at"], card["ended_at"]) for card in cards if card["decided_by"]]
    return {
        "cards": len(cards),
        **{status: count[status] for status in ("pending", "approved", "denied", "expired", "cancelled")},
        "approval_rate": count["approved"] / len(waits) if waits else None,
        "expiry_rate": count["expired"] / (len(waits) + count["expired"]) if waits or count["expired"] else None,
        "median_answer_ms": _rank(waits, "0.5"),
        "tail_answer_ms": _rank(waits, "0.95"),
    }


def finished(agent, *costs, profile=None, **tags):
    """A completed run with one confirmed action of each cost."""
    run = agent.open(profile=profile, tags=tags)
    for cost in costs:
        agent.settle(agent.ask(run), cost_usd=cost)
    return agent.post(f"/v1/runs/{run['id']}/finish")
