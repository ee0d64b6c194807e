"""A held action has no card of its own, so `run.unheld` is all that can wake its parked job."""

import pytest

from tests.http import Api
from tests.notifiers.channel_setup import ChannelSetup
from tests.policies import budget, policy

ELSEWHERE = {"effect": "write", "destination": "elsewhere.test"}


@pytest.fixture
def setup(serve, receiver):
    settings = receiver.settings | {"APPROVALS_WEBHOOK_EVENTS": "run.unheld"}
    return ChannelSetup(serve(policy(budget(period="day"), max_time="48h"), settings=settings))


@pytest.fixture
def woken(setup, receiver):
    def since_last_asked():
        setup.server.advance(0)
        setup.drained("webhook")
        tasks, receiver.events[:] = [event["data"]["run"]["task_id"] for event in receiver.events], []
        return tasks

    return since_last_asked


@pytest.mark.both_databases
def test_whatever_ends_the_hold_of_another_task_s_card_is_announced_once(setup, woken):
    approver, agent = setup.server.approver, setup.agent
    endings = {
        "deny": approver.deny,
        "approve": approver.approve,
        "top_up": lambda card: approver.top_up("tenants", account={"tenant": "top_up"}, add_usd=50, reason="More"),
        "cancel": lambda card: setup.admin.post(f"/v1/runs/{card['run_id']}/cancel"),
        "new_period": lambda card: setup.server.advance(86400),
        "own_stop": lambda card: setup.admin.post(f"/v1/runs/{held['run']['id']}/cancel"),
    }
    for name, end in endings.items():
        card = agent.ask(agent.open(tags={"tenant": name}), max_cost_usd=11)["card"]
        held = agent.ask(agent.open(task_id=name, tags={"tenant": name}), max_cost_usd=11)
        assert (held["reason"], held["held_by_card"], woken()) == ("held", True, [])
        end(card)
        assert (woken(), woken()) == ([name], [])


def test_a_resumed_job_s_held_call_leaves_its_approval_alone_and_is_woken_by_the_claim(setup, woken):
    agent = Api(setup.agent.url, setup.agent.token, {"X-Approvals-Parks": "true"})
    run = agent.open(task_id="both", limits={"max_cost_usd": 8})
    setup.server.approver.approve(agent.ask(run, "build", max_cost_usd=5, **ELSEWHERE)["card"])
    for _ in range(2):
        assert agent.ask(run, max_cost_usd=4)["held_by_card"]
        agent.open(task_id="both")
    assert woken() == []
    assert agent.ask(run, "build", max_cost_usd=5, **ELSEWHERE)["decision"] == "allow"
    assert woken() == ["both"]
