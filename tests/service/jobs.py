"""Tasks driven through the API, on a server that a module shares. Each has a key of its own."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from sqlmodel import col, delete, select

from approvals.clock import frozen_clock
from approvals.service.maintenance.reload_policy import reload_policy
from approvals.store.tables.audit import Event
from approvals.store.tables.runs import ToolCost
from approvals.testing import TestServer
from tests.http import Api
from tests.policies import policy

WRITE = {"effect": "write", "destination": "pay.example.com"}
RISKY = {"effect": "write", "environment": "production"}

_serials = itertools.count()


def gist(decision):
    """`allow`, a denial's reason, or `ask` and a card's reasons."""
    if decision["decision"] == "pending":
        return " ".join(["ask", *decision["card"]["reasons"]])
    assert decision["decision"] == "allow" or decision["message"]
    return decision.get("reason", "allow")


def together(*calls):
    with ThreadPoolExecutor(len(calls)) as threads:
        return [future.result() for future in [threads.submit(call) for call in calls]]


def count_events(job, kind="%", chain=None):
    events = select(Event).where(Event.chain == (chain or job.run["id"]), col(Event.kind).like(kind))
    return len(job.server.service.read(lambda db: db.all(events)))


def put_in_force(server, text):
    server.policy_path.write_text(text)
    reload_policy(server.service)
    reload_policy(server.service)


class Job:
    def __init__(self, server, **opening):
        self.server, self.key_name = server, f"agent-{next(_serials)}"
        self.agent = Api(server.url, server.add_key(self.key_name))
        self.person = Api(server.url, server.approver.token)
        self.open(**opening)

    def open(self, **opening):
        self.run = self.agent.open(**{"task_id": "task"} | opening)
        self.path = f"/v1/runs/{self.run['id']}"
        return self.run

    def ask(self, name="look_up", **fields):
        return self.agent.ask(self.run, name, **fields)

    def gets(self, name="look_up", **fields):
        return gist(self.ask(name, **fields))

    def do(self, name="look_up", outcome="succeeded", report=None, **fields):
        """An action that must be allowed, and its settlement."""
        decision = self.ask(name, **fields)
        assert gist(decision) == "allow"
        return self.agent.settle(decision, outcome, **report or {})

    def approve(self, decision, by=None, **answer):
        return (by or self.person).post(f"/v1/cards/{decision['card']['id']}/approve", **answer)

    def deny(self, decision, by=None, **answer):
        return (by or self.person).post(f"/v1/cards/{decision['card']['id']}/deny", **answer)

    def refusal(self, decision, by=None, verb="approve", **answer):
        return (by or self.person).refused(f"/v1/cards/{decision['card']['id']}/{verb}", **answer)

    def withdraw(self, decision):
        return self.agent.post(f"/v1/actions/{decision['action_id']}/withdraw")

    def card(self, decision):
        return self.person.get(f"/v1/cards/{decision['card']['id']}")

    def resume(self, **opening):
        """Stops the run if it is live, and picks up a granted one."""
        self.agent.post(f"{self.path}/finish", reason="needs_help")
        self.person.post(f"{self.path}/grant")
        return self.open(**opening)

    def colleague(self, **membership):
        person = self.server.add_person(f"person{next(_serials)}@example.com", **membership)
        api = Api(self.server.url, person.token)
        api.email = person.email
        return api

    def view(self):
        return self.agent.run(self.run)

    def spend(self, *names):
        spend = self.view()["spend"]
        return [spend[f"{name}_usd"] for name in names]

    def handoff(self):
        return self.agent.get(f"{self.path}/handoff")


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def shared_server(request):
    with ExitStack() as parts:
        settings = {}
        if request.param == "postgresql":
            postgres = request.getfixturevalue("postgres")
            settings["APPROVALS_DATABASE_URL"] = postgres.create_database(request.getfixturevalue("postgres_template"))
            parts.callback(postgres.drop_database, settings["APPROVALS_DATABASE_URL"])
        yield parts.enter_context(TestServer(policy(), settings=settings, clock=frozen_clock(), scheduler=False))


@pytest.fixture
def start(shared_server):
    """Opens a task under `policy(more, **keys)`."""

    def start_job(more="", opening=None, **keys):
        put_in_force(shared_server, policy(more, **keys))
        # What a tool has cost is kept for the whole profile, which every test here shares.
        shared_server.service.write(lambda tx: tx.execute(delete(ToolCost)))
        return Job(shared_server, **opening or {})

    return start_job
