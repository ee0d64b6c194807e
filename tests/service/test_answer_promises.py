"""Random edits, standing approvals, revocations and declines, checked against a model that shares no code with them."""

from collections import Counter
from dataclasses import dataclass
from math import inf

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from approvals.service.auditing.check import check_log
from tests.service.jobs import gist

SECONDS = 100
PICK = st.integers(-9, -1)
PLACE = st.sampled_from(["a.example.com", "b.example.com"])
COST = st.sampled_from([2, 1, 5])
TERMS = st.fixed_dictionaries(
    {"for": st.sampled_from([60, "run", 20, 500])},
    optional={"max_uses": st.integers(1, 3), "max_usd": st.integers(1, 8)},
)


@dataclass
class Request:
    number: int
    place: str
    cost: int
    # `new` until it has a card, and again if that ends unanswered. Then `pending`, `approved`, `denied` or `ran`.
    state: str = "new"
    decision: dict | None = None
    edited_to: int | None = None

    def fields(self, size=300):
        arguments = {"number": self.number, "size": size}
        return {"effect": "write", "destination": self.place, "max_cost_usd": self.cost, "arguments": arguments}


@dataclass
class Standing:
    place: str
    run_id: str | None
    ends: float
    uses_left: float
    usd_left: float


class Answers(RuleBasedStateMachine):
    def __init__(self, start, met):
        super().__init__()
        limits = {"max_cost_usd": 999, "max_actions": 999, "max_pending_cards": 99, "max_denials": 99}
        self.job = start(tools=[{"match": "*", "ask": True}], max_time=SECONDS, max_grant_usd=999, **limits)
        self.met, self.standing, self.now, self.serial = met, {}, 0, 0
        self.begin_run()

    def begin_run(self):
        self.requests, self.deadline, self.declined = [], self.now + SECONDS, False

    @property
    def is_live(self):
        return self.now < self.deadline

    def having(self, state):
        return [request for request in self.requests if request.state == state and self.is_live]

    def covering(self, request):
        return {
            standing_id
            for standing_id, one in self.standing.items()
            if one.place == request.place and one.run_id in (None, self.job.run["id"]) and self.now < one.ends
            if one.uses_left and request.cost <= one.usd_left
        }

    def send(self, request):
        decision = self.job.ask("ship", **request.fields())
        answer = gist(decision)
        if not self.is_live:
            assert answer in ("time_limit", "expired")
        elif request.edited_to:
            assert (answer, decision["arguments"]) == ("edited", {"size": request.edited_to})
            if request.state == "approved":
                assert self.job.gets("ship", **request.fields(request.edited_to)) == "allow"
                request.state = "ran"
            self.met["an edit"] += 1
        elif request.state == "denied":
            assert answer == "denied"
        elif request.state == "approved":
            assert answer == "allow"
            self.requests.remove(request)
        elif request.state == "new" and (covering := self.covering(request)):
            assert answer == "allow"
            self.book_use(request, decision, covering)
        else:
            assert answer == "ask policy_rule"
            self.met["a card despite one"] += any(one.place == request.place for one in self.standing.values())
            request.state, request.decision = "pending", decision

    def book_use(self, request, decision, covering):
        used_id = self.job.agent.settle(decision)["action"]["standing_id"]
        assert used_id in covering
        self.standing[used_id].uses_left -= 1
        self.standing[used_id].usd_left -= request.cost
        self.requests.remove(request)
        self.met["a use"] += 1

    @rule(place=PLACE, cost=COST)
    def ask(self, place, cost):
        self.serial += 1
        self.requests.append(Request(self.serial, place, cost))
        self.send(self.requests[-1])

    @precondition(lambda self: self.requests)
    @rule(pick=PICK)
    def ask_again(self, pick):
        self.send(_one(self.requests, pick))

    @precondition(lambda self: self.having("pending"))
    @rule(pick=PICK, size=st.sampled_from([50, None, 0.5]))
    def edit_or_deny(self, pick, size):
        request = _one(self.having("pending"), pick)
        if size:
            self.job.approve(request.decision, arguments={"size": size})
        else:
            self.job.deny(request.decision)
        request.state, request.edited_to = "approved" if size else "denied", size
        assert self.job.refusal(request.decision, standing={"for": "1h"})["status"] == 409

    @precondition(lambda self: self.having("pending"))
    @rule(pick=PICK, terms=TERMS, costs=st.lists(COST, max_size=4))
    def allow_for_a_while(self, pick, terms, costs):
        request, for_run = _one(self.having("pending"), pick), terms["for"] == "run"
        given = self.job.approve(request.decision, standing=terms)["standing"]
        request.state = "approved"
        lasts = (self.job.run["id"], self.deadline) if for_run else (None, self.now + terms["for"])
        self.standing[given["id"]] = Standing(
            request.place, *lasts, terms.get("max_uses", inf), terms.get("max_usd", inf)
        )
        for other in self.having("pending"):
            if self.job.card(other.decision)["status"] != "pending":
                assert given["id"] in self.covering(other)
                other.state = "new"
        for cost in costs:
            self.ask(request.place, cost)

    @precondition(lambda self: self.standing)
    @rule(pick=PICK)
    def revoke(self, pick):
        standing_id, one = _one([*self.standing.items()], pick)
        reply = self.job.person.send("POST", f"/v1/standing/{standing_id}/revoke", {})
        assert reply.status == (200 if self.now < one.ends and one.uses_left else 409)
        one.ends = -inf

    @rule(seconds=st.sampled_from([20, 60]))
    def tick(self, seconds):
        self.job.server.clock.advance(seconds)
        self.now += seconds

    @precondition(lambda self: not self.is_live and not self.declined)
    @rule()
    def decline(self):
        self.job.person.post(f"{self.job.path}/decline", reason="Enough")
        self.declined = True
        self.met["a decline"] += 1

    @precondition(lambda self: not self.is_live)
    @rule()
    def grant(self):
        stopped = self.job.path
        self.job.person.post(f"{stopped}/grant", limits=self.job.run["limits"])
        assert self.job.person.refused(f"{stopped}/decline")["status"] == 409
        self.job.open()
        self.begin_run()

    @invariant()
    def a_declined_run_stays_stopped_and_asks_for_nothing(self):
        if self.declined:
            run = self.job.open()
            assert (run["status"], run["needs_grant"], run["decline_reason"]) == ("stopped", False, "Enough")


def _one(items, pick):
    return items[pick % len(items)]


def test_an_edited_original_never_runs_and_a_standing_approval_keeps_to_its_terms(start, shared_server):
    met = Counter()
    run_state_machine_as_test(lambda: Answers(start, met), settings=settings(max_examples=12, stateful_step_count=25))

    assert set(+met) == {"an edit", "a use", "a card despite one", "a decline"}
    assert shared_server.service.read(check_log).flaws == []
