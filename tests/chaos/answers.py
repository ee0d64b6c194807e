"""Edits and standing approvals, given and revoked while rivals answer and the agent asks."""

import asyncio

from tests.chaos.journal import Problem
from tests.chaos.load import PEOPLE, Task, usd

PLACES = ("a.example.com", "b.example.com")
ANSWER_SITUATIONS = {
    ("mail", "edited"),
    ("mail", "allow"),
    ("ship", "covered"),
    ("revoke", "revoked"),
    ("decline", "stopped"),
}


class AnsweredTask(Task):
    """Now and then it sends a `mail`, which people edit, or does a `ship`, which they allow for a while."""

    async def _act(self, dice, run):
        [name] = dice.choices([None, "mail", "ship"], [92, 3, 5])
        if name is None:
            return await super()._act(dice, run)
        self.actions += 1
        request = self._request(run.id, _action(dice, name))
        decision = await self._network.send(dice, request)
        if decision.decision == "allow":
            self._network.seen[name, "covered"] += 1
            await self._settle(dice, request, decision)
        elif decision.decision == "pending":
            await (self._edit if name == "mail" else self._allow_for_a_while)(dice, request, decision.card.id)
        return decision

    def _request(self, run_id, body):
        return self._network.request(self._key, "ask", run_id, body)

    async def _soon(self, dice, step, *arguments, **body):
        await asyncio.sleep(dice.random() / 20)
        return await step(dice, *arguments, **body)

    async def _edit(self, dice, request, card_id):
        answers = dice.sample([{"arguments": {"size": 50}}, {"arguments": {"size": 70}}, {}], 2)
        await asyncio.gather(
            *(
                self._soon(self._fork(dice), self._network.call, who, "approve", card_id, **answer)
                for who, answer in zip(dice.sample(PEOPLE, 2), answers, strict=True)
            ),
            *(
                self._soon(self._fork(dice), self._claim, each)
                for each in (request, self._request(request.target, request.body))
            ),
        )
        # It tries the original again, and each edit twice, whichever was approved.
        bodies = [
            request.body | {"arguments": request.body["arguments"] | {"size": size}} for size in (300, 50, 70, 50, 70)
        ]
        await asyncio.gather(*(self._try(self._fork(dice), self._request(request.target, body)) for body in bodies))

    async def _allow_for_a_while(self, dice, request, card_id):
        terms = {"for": dice.choice(["run", 0.2, 1, 5])}
        terms |= dice.choice([{}, {"max_uses": dice.randint(1, 3)}, {"max_usd": usd(dice.randint(10, 60))}])
        card = await self._network.call(dice, dice.choice(PEOPLE), "approve", card_id, standing=terms)
        later = [request, *(self._request(request.target, _action(dice, "ship")) for _ in range(5))]
        steps = [self._soon(self._fork(dice), self._try, each) for each in later]
        if not isinstance(card, Problem) and card.standing and dice.random() < 0.5:
            steps.append(
                self._soon(self._fork(dice), self._network.call, dice.choice(PEOPLE), "revoke", card.standing.id)
            )
        await asyncio.gather(*steps)

    async def _try(self, dice, request):
        decision = await self._network.send(dice, request)
        if decision.decision == "allow":
            await self._settle(dice, request, decision)
        elif decision.decision == "pending":
            await self._network.call(dice, self._key, "withdraw", decision.action_id)


def _action(dice, name):
    write = {"name": name, "effect": "write", "destination": dice.choice(PLACES)}
    return write | {"max_cost_usd": usd(dice.randint(1, 30)), "arguments": {"item": dice.getrandbits(48), "size": 300}}
