"""APPROVALS_RATE_LIMIT."""

import pytest

from approvals.clock import Clock
from tests.http import Api
from tests.ops.probes import RISKY, get

READ = {"name": "look_up", "effect": "read"}


@pytest.fixture
def server(serve):
    return serve(settings={"APPROVALS_RATE_LIMIT": "4"})


def statuses(agent, run, times):
    return [agent.send("POST", f"/v1/runs/{run['id']}/actions", READ).status for _ in range(times)]


def test_a_key_and_its_run_tokens_share_a_limit_that_refills(server, agent):
    run = agent.open()
    assert statuses(Api(server.url, run["token"]), run, 2) + statuses(agent, run, 3) == [200, 200, 200, 429, 429]
    refusal = agent.send("GET", "/v1/runs")
    assert (refusal.json()["code"], refusal.headers["retry-after"]) == ("rate_limited", "1")
    server.advance(0.25)
    assert statuses(agent, run, 2) == [200, 429]
    server.advance(60)
    assert statuses(agent, run, 5) == [200] * 4 + [429]


def test_a_limited_key_can_still_settle_withdraw_and_finish_and_nobody_else_is_limited(server, agent, person):
    run = agent.open()
    allowed, pending = agent.ask(run, max_cost_usd="2"), agent.ask(run, "deploy", **RISKY)
    assert statuses(agent, run, 2) == [200, 429]
    agent.settle(allowed, cost_usd="1.50")
    agent.post(f"/v1/actions/{pending['action_id']}/withdraw")
    agent.post(f"/v1/runs/{run['id']}/finish")
    Api(server.url, server.add_key("another")).open()
    ended = [person.run(run) for _ in range(6)][-1]
    assert (ended["stop_reason"], ended["spend"]["settled_usd"], ended["used"]["actions"]) == ("completed", "1.50", 2)


def test_the_gateway_tells_a_limited_sdk_to_retry(server, agent):
    statuses(agent, agent.open(), 3)
    reply = get(f"{server.url}/gateway/nowhere", authorization=f"Bearer {server.key}")
    assert (reply.status, reply.headers["retry-after"], reply.headers["x-should-retry"]) == (429, "1", "true")


def test_the_client_waits_out_a_limit(serve):
    server = serve(settings={"APPROVALS_RATE_LIMIT": "1"}, clock=Clock())
    with server.client().run("default") as run, run.action("look_up", effect="read"):
        pass
    assert Api(server.url, server.approver.token).get("/v1/runs")["items"][0]["used"]["actions"] == 1
