"""Calls that are asked about or refused. The SDKs keep their default retries throughout."""

from concurrent.futures import as_completed
from itertools import islice

import pytest

from tests.fakes.models import Reply
from tests.gateway.rig import CHAT, EVERY_WAY, MESSAGES, MODEL, PLAIN, RESPONSES, SDK_ERRORS, STREAMS
from tests.postgres import Postgres

NO_WAIT = {"X-Approvals-Wait": "0"}


def refused(call, *arguments, **options):
    """The error object of a 402."""
    with pytest.raises(SDK_ERRORS) as error:
        call(*arguments, **options)
    assert error.value.status_code == 402
    return error.value.response.json()["error"]


@pytest.fixture
def poor(rig):
    """A run in which no call fits."""
    rig.run = rig.agent.open(limits={"max_cost_usd": "0.005"})
    return rig


@pytest.mark.parametrize("way", EVERY_WAY, ids=str)
def test_a_call_waits_for_a_person_and_follows_their_answer(poor, background, way):
    call = background(poor.say, way)
    card = poor.approver.next_card()
    assert (card["reasons"], poor.models.requests) == (["over_budget"], [])
    poor.approver.approve(card)
    assert call.result() == "Done."

    call = background(poor.say, way)
    poor.approver.deny(comment="Use the small model")
    error = refused(call.result)
    assert (error["code"], error["type"], error["comment"]) == ("denied", "billing_error", "Use the small model")
    assert "Use the small model" in error["message"]
    assert (len(poor.actions()), len(poor.models.requests)) == (2, 1)


def test_an_approval_given_after_the_wait_serves_that_exact_request_once(poor):
    error = refused(poor.say, headers=NO_WAIT)
    card = poor.approver.next_card()
    assert (error["code"], error["card_url"]) == ("pending", card["url"])
    assert refused(poor.say, headers=NO_WAIT)["card_url"] == card["url"]
    poor.approver.approve(card)

    message = {"role": "user", "content": "The secret plan is under the rug. " * 40}
    assert refused(poor.say, headers=NO_WAIT, messages=[message])["card_url"] != card["url"]
    assert refused(poor.say, headers=NO_WAIT | {"anthropic-beta": "other"})["card_url"] != card["url"]
    assert poor.say(headers=NO_WAIT) == "Done."
    assert refused(poor.say, headers=NO_WAIT)["card_url"] != card["url"]
    assert len(poor.models.requests) == 1


def test_a_caller_cannot_wait_longer_than_the_server_allows(own_rig):
    rig = own_rig(max_cost_usd="0", settings={"APPROVALS_GATEWAY_WAIT": "0.05s"})
    assert refused(rig.say, headers={"X-Approvals-Wait": "1h"})["code"] == "pending"


@pytest.mark.parametrize("way", [CHAT, STREAMS[2]], ids=str)
def test_a_card_that_expires_refuses_its_call(poor, background, way):
    call = background(poor.say, way)
    poor.approver.next_card()
    poor.server.advance(600)
    error = refused(call.result)
    assert (error["code"], error["stop_reason"], poor.models.requests) == ("expired", "time_limit", [])


@pytest.mark.both_databases
def test_parallel_calls_get_exactly_what_a_tight_cap_allows(own_rig, background):
    # Each reserves a cent of output and about 0.3 of a cent of input.
    rig = own_rig(max_cost_usd="0.07", on_over_budget="deny")
    rig.models.default = Reply("Done.", midway="pause")
    calls = [background(rig.say, way) for way in (PLAIN + STREAMS) * 4]
    assert {refused(call.result)["code"] for call in islice(as_completed(calls), 19)} == {"over_budget"}
    rig.until_paused(5)
    rig.models.release()
    assert sum(call.exception() is None for call in calls) == 5
    assert (rig.spend()["settled_usd"], rig.spend()["reserved_usd"]) == ("0.01", "0.00")


def test_a_model_with_no_price_is_refused(rig):
    assert refused(rig.say, model="unheard-of")["code"] == "unpriced_model"


def test_a_hosted_tool_asks_a_person_and_its_cost_stays_an_estimate(rig):
    with rig.approver.answering(lambda card: True) as cards:
        rig.say(RESPONSES, tools=[{"type": "web_search"}])
    [card] = cards
    assert (card["reasons"], card["action"]["arguments"]["billed_apart"]) == (["unbounded_cost"], ["tool web_search"])
    assert (rig.spend()["settled_usd"], rig.spend()["estimated"]) == ("0.002", True)


def test_a_task_goes_on_in_the_run_that_a_person_grants(rig):
    stopped = rig.agent.open(task_id="resumed", limits={"max_model_calls": 1})
    as_key = {"token": rig.server.key, "headers": {"X-Approvals-Task": "resumed"}}
    rig.say(**as_key)
    for _ in range(2):
        error = refused(rig.say, **as_key)
        assert (error["code"], error["run_id"]) == ("model_call_limit", stopped["id"])
    successor = rig.approver.grant(stopped["id"], max_model_calls=5)
    assert "open the task again" in refused(rig.say, token=stopped["token"])["message"]
    assert [rig.say(**as_key), rig.say(**as_key)] == ["Done."] * 2
    assert rig.agent.run(successor)["used"]["model_calls"] == 2


def test_a_restart_keeps_a_tasks_budget_and_its_card(own_rig):
    rig = own_rig(max_cost_usd="0")
    as_key = {"token": rig.server.key, "headers": {"X-Approvals-Task": "nightly", **NO_WAIT}}
    refused(rig.say, **as_key)
    rig.server.stop()
    rig.server.start()
    rig.approver.approve()
    assert (rig.say(**as_key), len(rig.approver.cards(None))) == ("Done.", 1)


def test_claude_codes_session_shares_the_run_of_its_hook(rig):
    rig.say(MESSAGES, token=rig.server.key, headers={"X-Claude-Code-Session-Id": "abc-123"})
    assert rig.agent.open(task_id="claude-code:abc-123")["spend"]["settled_usd"] == "0.002"


def test_a_run_token_cannot_choose_another_run(rig):
    rig.say(headers={"X-Approvals-Task": "fresh-budget"})
    assert len(rig.actions()) == 1


def test_the_profile_header_and_the_daily_limit_on_runs_hold(own_rig):
    rig = own_rig('[profiles.small]\nmax_actions = 5\nmax_time = "1m"\nmax_cost_usd = "1"\ndaily_runs = 1\n')
    chosen = {"X-Approvals-Task": "tâche".encode(), "X-Approvals-Profile": "Small"}
    rig.send("openai/v1/responses", {"model": MODEL, "input": "Hi"}, Authorization=f"Bearer {rig.server.key}", **chosen)
    run = rig.agent.open(task_id="tâche")
    assert (run["profile"], run["used"]["model_calls"]) == ("small", 1)
    headers = {"X-Approvals-Task": "another", "X-Approvals-Profile": "small"}
    assert refused(rig.say, token=rig.server.key, headers=headers)["code"] == "daily_limit"


@pytest.mark.skipif(not Postgres.available(), reason="PostgreSQL is not installed")
def test_with_the_database_down_nothing_is_forwarded_and_a_call_in_flight_is_settled_later(own_rig, background):
    with Postgres() as postgres:
        rig = own_rig(settings={"APPROVALS_DATABASE_URL": postgres.create_database()})
        rig.models.script(Reply("Paid for.", midway="pause"))
        in_flight = background(rig.say)
        rig.until_paused()
        postgres.stop()
        with pytest.raises(SDK_ERRORS) as error:
            rig.say(MESSAGES, max_retries=0)
        assert (error.value.status_code, len(rig.models.requests)) == (503, 1)
        rig.models.release()
        assert in_flight.result() == "Paid for."
        postgres.start()
        assert rig.settled()["cost_usd"] == "0.002"
        rig.server.stop()
