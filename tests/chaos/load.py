"""Agents and approvers at work. What a task tries depends only on the seed and its number."""

import asyncio
from random import Random

from tests.chaos.journal import Problem

KEYS = ("agent-1", "agent-2", "agent-3")
PEOPLE = ("ann@example.com", "bob@example.com", "cat@example.com")
DAILY_COST_USD = "3"
DAILY_PAYOUT_USD = "20"
DEPLOY_QUORUM = 2
TENANT_COST_USD, TEAM_ACTIONS = "2", 60

_PROFILE = f"""
max_actions = 100
max_time = "5m"
max_cost_usd = "20"
max_payout_usd = "20"
daily_payout_usd = "{DAILY_PAYOUT_USD}"
# Every task makes the same payments, and a card for each would hide a repeat that its own task let through.
repeated_payout_window = "off"
max_tokens = 100000
daily_runs = 1000000
write = ["*.example.com"]
quorum = {{ production_write = {DEPLOY_QUORUM} }}
tools = [{{ match = "refund", ask = true }}, {{ match = "mail", ask = true }}, {{ match = "ship", ask = true }}]
"""
POLICY = f"""
[profiles.default]{_PROFILE}
[profiles.capped]
daily_cost_usd = "{DAILY_COST_USD}"{_PROFILE}
[profiles.team]{_PROFILE}
[budgets.tenants]
per = "tenant"
where = {{ profile = "team" }}
period = "day"
timezone = "Pacific/Auckland"
max_cost_usd = "{TENANT_COST_USD}"
approvers = "finance"

[budgets.team]
where = {{ profile = "team" }}
period = "month"
max_actions = {TEAM_ACTIONS}
approvers = "finance"
"""

_WEIGHTS = {"search": 40, "think": 18, "put": 16, "note": 11, "pay": 9, "refund": 3, "deploy": 3}
_WORKERS = 3
_ANSWERS = (["approve"] * 2, ["approve"] * 3, ["approve", "approve", "deny"], ["approve", "deny"], ["deny"], [])


def usd(cents):
    return f"{cents // 100}.{cents % 100:02}"


class Task:
    """Up to three runs of one task, in each of which several workers act at once.

    In the profile `team` they are its sub-agents, each in a child run, and shared budgets apply.
    """

    def __init__(self, network, seed, number, calm):
        self._network, self._id, self._calm = network, f"task-{number}", calm
        self._dice = Random(f"{seed}/{number}")
        self._key = self._dice.choice(KEYS)
        self._tags = {"tenant": self._dice.choice(["north", "south", "west"])}
        self.actions = 0

    async def work(self):
        dice, call = self._dice, self._network.call
        [profile] = dice.choices(["default", "capped", "team"], [6, 1, 3])
        opening = {"task_id": self._id, "profile": profile, "limits": self._limits(), "tags": self._tags}
        for _ in range(3):
            run = await call(dice, self._key, "open", **opening)
            runs = await self._with_children(dice, run) if profile == "team" else [run] * _WORKERS
            await asyncio.gather(*(self._worker(self._fork(dice), each) for each in runs))
            if self._calm.is_set():
                return
            ending = dice.choice(["finish", "finish", "cancel", "crash"])
            if ending == "crash":
                continue
            await call(dice, self._key if ending == "finish" else dice.choice(PEOPLE), ending, run.id)
            if dice.random() < 0.4:
                return
            granters = dice.sample(PEOPLE, dice.randint(1, 2))
            answers = [call(self._fork(dice), who, "grant", run.id, limits=self._limits()) for who in granters]
            if dice.random() < 0.5:
                answers.insert(dice.randint(0, 2), call(self._fork(dice), dice.choice(PEOPLE), "decline", run.id))
            await asyncio.gather(*answers)

    async def _with_children(self, dice, root):
        runs = [root]
        for number in range(_WORKERS):
            parent = dice.choice(runs)
            share = {"max_cost_usd": usd(max(1, int(float(parent.limits["max_cost_usd"]) * dice.randint(30, 99))))}
            share["max_actions"] = dice.randint(1, parent.limits["max_actions"])
            opening = {"within": parent.id, "process": f"sub-agent-{number}", "limits": share}
            child = await self._network.call(dice, self._key, "open", **opening)
            runs += [] if isinstance(child, Problem) else [child]
        return runs

    async def _top_up(self, dice):
        """By little, so that the accounts stay nearly full."""
        tenant = {"account": self._tags, "add_usd": usd(dice.randint(10, 300))}
        budget, added = dice.choice([("tenants", tenant), ("team", {"add_actions": dice.randint(1, 30)})])
        await self._network.call(dice, dice.choice(PEOPLE), "top_up", budget, reason="More work", **added)

    def _fork(self, dice):
        return Random(dice.getrandbits(64))

    def _limits(self):
        dice = self._dice
        return {
            "max_actions": dice.randint(5, 60),
            "max_side_effects": dice.randint(2, 20),
            "max_cost_usd": usd(dice.randint(100, 1500)),
            "max_payout_usd": usd(dice.randint(0, 600)),
            "max_tokens": dice.randint(2000, 9000),
            "max_time": dice.randint(3, 30) / 10 if dice.random() < 0.3 else 120,
        }

    async def _worker(self, dice, run):
        for _ in range(dice.randint(3, 20)):
            decision = await self._act(self._fork(dice), run)
            if decision.run.status == "stopped" or self._calm.is_set():
                return

    async def _act(self, dice, run):
        request = self._network.request(self._key, "ask", run.id, _action(dice))
        self.actions += 1
        decision = await self._network.send(dice, request)
        assert not isinstance(decision, Problem), (request, decision)
        if decision.decision == "pending":
            await self._race_over_card(dice, request, decision)
        elif decision.decision == "allow":
            await self._settle(dice, request, decision)
        elif decision.reason == "shared_budget" and dice.random() < 0.5:
            await self._top_up(dice)
        return decision

    async def _race_over_card(self, dice, request, pending):
        """People answer it, the agent may withdraw it, and several workers try to claim it, all at once."""
        call, left_s = self._network.call, pending.run.remaining_ms / 1000

        async def later(dice, step, *arguments, **body):
            at_deadline = left_s < 3 and dice.random() < 0.3
            await asyncio.sleep(left_s + dice.uniform(-0.1, 0.05) if at_deadline else dice.random() / 20)
            await step(dice, *arguments, **body)

        added = {"add_usd": usd(dice.randint(1, 200)), "add_tokens": 500} if dice.random() < 0.3 else {}
        is_shared = "over_shared_budget" in pending.card.reasons
        added = {} if is_shared else added
        steps = [
            later(self._fork(dice), call, who, verb, pending.card.id, **(added if verb == "approve" else {}))
            for who, verb in zip(dice.sample(PEOPLE, 3), dice.choice(_ANSWERS), strict=False)
        ]
        if is_shared and dice.random() < 0.7:
            steps.append(later(self._fork(dice), self._top_up))
        if dice.random() < 0.15:
            steps.append(later(self._fork(dice), call, self._key, "withdraw", pending.action_id))
        rivals = [self._network.request(self._key, "ask", request.target, request.body) for _ in range(2)]
        steps += [later(self._fork(dice), self._claim, each) for each in [request, *rivals][: dice.randint(1, 3)]]
        await asyncio.gather(*steps)

    async def _claim(self, dice, request):
        decision = await self._network.send(dice, request, wait=0.5)
        if decision.decision == "allow":
            await self._settle(dice, request, decision)
        elif decision.decision == "pending" and dice.random() < 0.6:
            await self._network.call(dice, self._key, "withdraw", decision.action_id)

    async def _settle(self, dice, request, allowed):
        reserved_cents = int(request.body["max_cost_usd"].replace(".", ""))
        spent = {"cost_usd": usd(dice.randint(0, reserved_cents))}
        if "max_tokens" in request.body:
            spent["tokens"] = dice.randint(0, request.body["max_tokens"])
        succeeded = {"outcome": "succeeded", "reference": request.key, **spent}
        resolved = [{"outcome": "unknown"}]
        stories = [
            (75, [succeeded]),
            (5, [{"outcome": "failed", **spent}]),
            (4, [{"outcome": "not_executed"}]),
            (4, [{"outcome": "unknown"}, succeeded]),
            (4, [succeeded | {"cost_usd": usd(dice.randint(0, reserved_cents)), "estimated": True}, succeeded]),
            (4, resolved),
            (2, [{"outcome": "unknown"}]),
            (2, [succeeded, {"outcome": "failed", "cost_usd": "0.00"}]),
            (1, [succeeded | {"cost_usd": usd(reserved_cents + 10)}]),
            (3, []),
        ]
        [(_, story)] = dice.choices(stories, [weight for weight, _ in stories])
        for settlement in story:
            # With the run's token, which outlasts a rotation of the key.
            await self._network.call(dice, allowed.run.id, "settle", allowed.action_id, **settlement)
        if story is resolved:
            await self._resolve(dice, allowed, reserved_cents)

    async def _resolve(self, dice, allowed, reserved_cents):
        """One or two people say at once what became of it, and need not agree."""

        def word():
            outcome = dice.choice(["succeeded", "failed", "not_executed"])
            cost = {} if outcome == "not_executed" else {"cost_usd": usd(dice.randint(0, reserved_cents))}
            return {"outcome": outcome, **cost}

        people, call = dice.sample(PEOPLE, dice.randint(1, 2)), self._network.call
        await asyncio.gather(*(call(self._fork(dice), who, "settle", allowed.action_id, **word()) for who in people))


def _action(dice):
    """A task makes the same few puts, notes and payments again and again. Refunds and deploys need a card.

    A put has an operation, and a note has none. A payment has a new one each time, as a model's calls do, or none.
    """
    name = dice.choices(list(_WEIGHTS), _WEIGHTS.values())[0]
    action = {"name": name, "max_cost_usd": usd(dice.randint(1, 400 if dice.random() < 0.05 else 40))}
    if name == "search":
        return action | {"effect": "read"}
    if name == "think":
        return action | {"kind": "model", "max_tokens": dice.randint(100, 1200)}
    item = dice.randrange({"put": 15, "note": 2, "pay": 4}.get(name, 2**32))
    action |= {"effect": "write", "destination": "api.example.com", "arguments": {"item": item}}
    if name == "put":
        return action | {"operation": f"put-{item}"}
    if name == "pay":
        operation = {"operation": f"call-{dice.getrandbits(64)}"} if dice.random() < 0.7 else {}
        return action | operation | {"payout_usd": usd(50 + 60 * item)}
    return action | ({"environment": "production"} if name == "deploy" else {})
