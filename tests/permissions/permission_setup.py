"""One server with every door open, every kind of caller, and things for them to try their hand at."""

import secrets
from contextlib import ExitStack
from functools import cached_property
from unittest.mock import patch

from sqlmodel import func, select
from starlette.routing import Router

from approvals.clock import frozen_clock
from approvals.service.people_and_keys.keys import list_keys, revoke_key
from approvals.service.people_and_keys.people import remove_user
from approvals.service.people_and_keys.slack_people import linking_url
from approvals.service.permissions.callers import Operator
from approvals.service.queries.standing import StandingQuery, list_standing
from approvals.store.tables.audit import Event
from approvals.testing import TestServer
from tests.connections.http_setup import add_connection
from tests.connections.ssh_server import add_unlisted_ssh
from tests.fakes.models import FakeModels
from tests.fakes.slack import FakeSlack
from tests.gateway.gateway_setup import PRICES, settings_for
from tests.http import Api
from tests.notifiers.channel_setup import slack_settings
from tests.policies import policy
from tests.web.provider import Provider
from tests.web.visitor import link_for, signed_in

BUDGET = '\n[budgets.everyone]\nperiod = "day"\nmax_cost_usd = 1000000\napprovers = ["platform"]\n'
BUDGET += '[budgets.spent]\nperiod = "day"\nmax_cost_usd = 0\napprovers = ["platform"]\n'
BUDGET += 'per = ["team"]\nwhere = { team = "*" }\n'
PURPOSE = "Confidential work"
OWNER = "key's owner"
_PEOPLE = {
    "viewer": ("viewer", ["platform"]),
    "approver among the viewers": ("approver", ["auditors"]),
    OWNER: ("approver", []),
    "approver outside the group": ("approver", ["sales"]),
    "approver": ("approver", ["platform"]),
    "admin outside the group": ("admin", []),
    "admin": ("admin", ["platform"]),
    "removed person": ("admin", ["platform"]),
}
_TOKENS = ["bad token", "metrics token", "agent key", "another key", "revoked key", "run token", "another run's token"]
# At the wrong door, an admin shows their cookie to the API and their API token to the pages.
CALLERS = ["nobody", *_TOKENS, *_PEOPLE, "admin at the wrong door"]
MEMBERS = ["nobody", "guest", "outsider", *_PEOPLE]


class PermissionSetup:
    def __enter__(self):
        with ExitStack() as parts:
            self.slack = parts.enter_context(FakeSlack(rate_limits={}))
            self.provider, models = parts.enter_context(Provider()), parts.enter_context(FakeModels())
            self.tokens = {"bad token": "apu_unknown", "metrics token": secrets.token_urlsafe()}
            settings = slack_settings(self.slack) | settings_for(models) | self.provider.settings()
            settings["APPROVALS_METRICS_TOKEN"] = self.tokens["metrics token"]
            people = {"approvers": ["platform", "owner"], "viewers": ["auditors"]}
            text = policy(PRICES + BUDGET, **people, daily_runs=100_000, connections=["shop"])
            # Middleware hides the routers, so they are noted as they are made.
            with patch.object(Router, "__init__", autospec=True, side_effect=Router.__init__) as made:
                server = TestServer(text, settings=settings, clock=frozen_clock(), scheduler=False)
                self.server = parts.enter_context(server)
            self.routers = [call.args[0] for call in made.call_args_list]
            self.slack.request_url, self.slack.ack_timeout_s = f"{server.url}/slack/events", 60
            owner = f"p{[*_PEOPLE].index(OWNER)}@example.com"
            self.agent = Api(server.url, server.add_key("agent key", owner=owner))
            self.upstream_url = models.url
            add_connection(server, "shop", url=models.url)
            add_unlisted_ssh(server)
            self._add_agents()
            self._add_people()
            self._parts = parts.pop_all()
        return self

    def __exit__(self, *_):
        self._parts.close()

    def _add_agents(self):
        self.tokens |= {name: self.server.add_key(name) for name in ("another key", "revoked key")}
        self.tokens |= {"agent key": self.agent.token, "another run's token": self.agent.open()["token"]}
        Api(self.server.url, self.tokens["revoked key"]).open()
        self.server.service.write(revoke_key, Operator(), "revoked key")

    def _add_people(self):
        """Each has a token, a signed-in browser and a Slack account, and the removed one has used them all."""
        self.people, self.browsers, self.members = {}, {}, {}
        for number, (name, (role, groups)) in enumerate(_PEOPLE.items()):
            person = self.people[name] = self.server.add_person(f"p{number}@example.com", role=role, groups=groups)
            self.tokens[name], self.members[name] = person.token, self.slack.add_user(person.email)
            self.browsers[name] = signed_in(self.server, person)
        Api(self.server.url, self.tokens["removed person"]).get("/v1/cards")
        self.members["removed person"].command("/approvals")
        self.server.service.write(remove_user, Operator(), self.people["removed person"].email)
        # The guest and the outsider have given Slack an admin's address.
        self.members["guest"] = self.slack.add_user(self.people["admin"].email, guest=True)
        self.members["outsider"] = self.slack.add_user(self.people["admin"].email, outsider=True)
        self.members["nobody"] = self.slack.add_user("nobody@example.com")

    def count_events(self, *, refusals):
        counted = select(func.count()).select_from(Event).where((Event.kind == "access.refused") == refusals)
        return self.server.service.read(lambda db: db.execute(counted).scalar_one())

    def let_in(self, door, callers):
        """Those who get through. Every change leaves an event, so one who does not may leave none but the refusal."""
        through, targets = set(), Targets(self)
        for caller in callers:
            attempt = door.ready(caller, targets)
            before = self.count_events(refusals=False)

            def has_changed(before=before):
                return self.count_events(refusals=False) != before

            if attempt(has_changed):
                through.add(caller)
            if has_changed():
                assert caller in through, f"{caller} was refused, and yet something changed"
                targets = Targets(self)
        return through


class Targets:
    """Each is made when it is first named. They belong to the agent key, and to the run of the run token."""

    asset, budget, channel, link_purpose, model = "base.css", "everyone", "slack", "sign-in", "test-model"

    def __init__(self, setup):
        self._setup, self._server, self._agent = setup, setup.server, setup.agent

    def __getitem__(self, name):
        return getattr(self, name)

    @property
    def name(self):
        return secrets.token_hex(8)

    @property
    def upstream_url(self):
        return self._setup.upstream_url

    @cached_property
    def connection(self):
        add_connection(self._server, name := self.name, url=self.upstream_url)
        return name

    @property
    def connection_path(self):
        return f"shop/{self.name}"

    @cached_property
    def opened(self):
        return self._agent.open(purpose=PURPOSE, limits={"max_tool_calls": 1})

    @property
    def run(self):
        return self.opened["id"]

    @cached_property
    def stopped_run(self):
        self._agent.ask(self.opened, "first")
        assert self._agent.ask(self.opened, "second")["run"]["stop_reason"] == "tool_call_limit"
        return self.run

    @cached_property
    def allowed_action(self):
        return self._agent.ask(self.opened)["action_id"]

    @cached_property
    def _asked(self):
        message = {"recipients": [f"{self.name}@customer.test"], "arguments": {"text": "Hello"}}
        return self._agent.ask(self.opened, "send", effect="message", **message)

    @property
    def pending_action(self):
        return self._asked["action_id"]

    @property
    def card(self):
        return self._asked["card"]["id"]

    @cached_property
    def used_budget(self):
        self._agent.ask(self.opened, "count")
        return self.budget

    @cached_property
    def _over_shared_budget(self):
        return self._agent.ask(self._agent.open(purpose=PURPOSE, tags={"team": self.name}), max_cost_usd=1)["card"]

    @property
    def shared_card(self):
        return self._over_shared_budget["id"]

    @property
    def account(self):
        return self._over_shared_budget["accounts"][0]["id"]

    @cached_property
    def remembered(self):
        self._server.approver.approve(self._asked["card"], remember=True)
        entries = self._server.service.read(list_standing, self._server.approver.person, StandingQuery()).items
        return next(entry.id for entry in entries if entry.card_id == self.card)

    @property
    def policy(self):
        return policy()

    @cached_property
    def replay(self):
        admin = Api(self._server.url, self._server.approver.token)
        return admin.post("/v1/policy/replays", policy=self.policy, until="2001-01-01")["id"]

    @cached_property
    def standing(self):
        return self._server.approver.approve(self._asked["card"], standing={"for": "run"})["standing"]["id"]

    @cached_property
    def user(self):
        return self._server.add_person(f"{self.name}@example.com", role="viewer").person.user_id

    @cached_property
    def key(self):
        self._server.add_key(name := self.name)
        return next(key.id for key in self._server.service.read(list_keys, Operator()) if key.name == name)

    @property
    def slack_link(self):
        """The approver's own, for the Slack account that they already answer with."""
        member, context = self._setup.members["approver"], self._server.service.context
        return linking_url(context, member.id, member.email, self._server.clock.now_ms()).rpartition("/")[2]

    @cached_property
    def spent_link(self):
        replaced, _ = link_for(self._server), link_for(self._server)
        return replaced.rpartition("/")[2]
