"""A server with an HTTP connection to a fake API over TLS, and a run that uses it."""

from contextlib import contextmanager

import urllib3

from approvals.clock import frozen_clock
from approvals.service.connections import manage
from approvals.service.connections.inputs import NewConnection
from approvals.service.connections.secret_text import read_secret
from approvals.service.inputs import parse
from approvals.service.permissions.callers import Operator
from approvals.testing import TestServer
from tests.fakes.upstream import FakeUpstream, authority
from tests.http import Api
from tests.policies import policy

SECRET = "plantedKey/Of+theShop=4417"

RULES = """
[[profiles.default.tools]]
match = "shop POST /v1/refunds"
payout_from = "amount"
unit = "cents"
reference_from = "id"

[[profiles.default.tools]]
match = "shop * /asks*"
ask = true

[[profiles.default.tools]]
match = "shop POST /accounts"
where = { role = "admin" }
blocked = true

[[profiles.default.tools]]
match = "shop POST /search"
effect = "read"
"""


def add_connection(server, name, secret=SECRET, **fields):
    new = parse(NewConnection, {"name": name, **fields})
    server.service.write(manage.add_connection, Operator(), new, read_secret(new.target.auth, secret))


@contextmanager
def serving(settings=None, rules=RULES, payout_window="off"):
    """The connection `shop` is the fake's `/api`. The profile also lists `other`, for a test to add.

    Tests that share a server make the same refunds, so by default those are not compared across tasks.
    """
    limits = {"max_payout_usd": 50, "max_actions": 100_000, "repeated_payout_window": payout_window}
    text = policy(rules, connections=["shop", "other"], **limits)
    with FakeUpstream(signed_by=authority()) as upstream, authority().cert_pem.tempfile() as ca_file:
        settings = {"APPROVALS_OUTBOUND_CA_FILE": ca_file} | (settings or {})
        with TestServer(text, settings=settings, clock=frozen_clock(), scheduler=False) as server:
            add_connection(server, "shop", url=f"{upstream.url}/api")
            yield server, upstream


class HttpSetup:
    def __init__(self, server, upstream):
        upstream.forget()
        self.server, self.upstream, self.approver = server, upstream, server.approver
        self.agent, self.person = Api(server.url, server.key), Api(server.url, server.approver.token)
        self.run = self.agent.open()
        self.token, self.url = self.run["token"], f"{server.url}/connections/shop"
        self._pool = urllib3.PoolManager(maxsize=16, retries=False, timeout=60)

    def call(self, method, path, *, to="shop", wait=0, headers=None, **options):
        own = {"Authorization": f"Bearer {self.token}", "X-Approvals-Wait": f"{wait}s"}
        url = f"{self.server.url}/connections/{to}{path}"
        return self._pool.request(method, url, headers=own | (headers or {}), **options)

    def post(self, path, form, *, headers=None, **options):
        headers = {"Content-Type": "application/x-www-form-urlencoded"} | (headers or {})
        return self.call("POST", path, body=form, headers=headers, **options)

    def actions(self):
        return self.agent.get(f"/v1/runs/{self.run['id']}/actions")["items"]

    def outcomes(self):
        return [action["outcome"] for action in self.actions()]

    def cancel(self):
        self.person.send("POST", f"/v1/runs/{self.run['id']}/cancel", {})


def refusal(response):
    return response.status, response.json()["error"]["code"]
