"""Calls that are allowed: what reaches the provider, what comes back, and what is charged."""

import re
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import pytest

from tests.cli.runner import started
from tests.fakes.models import Failure, Reply, Usage
from tests.gateway.gateway_setup import CHAT, EVERY_STYLE, MESSAGES, MODEL, PLAIN, RESPONSES, SDK_ERRORS, STREAMS, sdk
from tests.http import Api
from tests.ports import refusing_url

CHAT_STREAM = STREAMS[0]


def is_charged_an_estimate(action):
    """For the prompt, and for a third of the output that it reserved."""
    estimated = action["outcome"] != "succeeded" and action["cost_basis"] == "estimated"
    return estimated and Decimal("0.004") <= Decimal(action["cost_usd"]) < Decimal(action["reserved_usd"]) / 2


@pytest.mark.parametrize("style", EVERY_STYLE, ids=str)
def test_real_usage_is_settled_by_the_time_the_caller_has_its_answer(setup, style):
    setup.models.script(Reply("Grüße, 世界", usage=Usage(1000, 100, cache_read=600, cache_write=300), gzip=True))
    assert setup.say(style) == "Grüße, 世界"
    [action] = setup.actions()
    assert (action["kind"], action["model"], action["outcome"]) == ("model", MODEL, "succeeded")
    assert (action["cost_usd"], action["cost_basis"], action["tokens"]) == ("0.00176", "confirmed", 1100)


@pytest.mark.parametrize("style", PLAIN, ids=str)
def test_the_provider_gets_its_own_key_and_nothing_that_names_the_caller(setup, style):
    private = {"Cookie": "a=b", "OpenAI-Project": "another", "X-Approvals-Task": "t", "X-Api-Key": setup.run["token"]}
    setup.say(
        style, headers=private | {"anthropic-beta": "one,two"}, extra_query={"beta": "true", "key": setup.run["token"]}
    )
    [request] = setup.models.requests
    assert (request.status, request.query, request.headers["anthropic-beta"]) == (200, "beta=true", "one,two")
    assert setup.run["token"] not in str(request.headers)
    assert not any(name in request.headers for name in ("Cookie", "OpenAI-Project", "X-Approvals-Task"))


def test_an_answer_names_its_run_and_action(setup):
    answer = setup.send("openai/v1/responses", {"model": MODEL, "input": "Hello"})
    assert answer.headers["x-approvals-run"] == setup.run["id"]
    assert answer.headers["x-approvals-action"] == setup.actions()[0]["id"]


def test_output_is_capped_only_where_the_request_has_no_cap(setup):
    setup.say(CHAT, max_tokens=None)
    setup.say(RESPONSES, max_output_tokens=None)
    setup.say(CHAT, max_tokens=7)
    caps = [{name: cap for name, cap in seen.body.items() if "max_" in name and cap} for seen in setup.models.requests]
    assert caps == [{"max_tokens": 16384}, {"max_output_tokens": 16384}, {"max_tokens": 7}]


@pytest.mark.parametrize("asked", [True, False])
def test_a_chat_stream_shows_its_usage_only_if_asked_and_is_metered_either_way(setup, asked):
    chunks = list(CHAT_STREAM.create(setup.client(CHAT), stream_options={"include_usage": asked}))
    assert [chunk.usage.total_tokens for chunk in chunks if not chunk.choices] == [1100] * asked
    assert setup.spend()["settled_usd"] == "0.002"


@pytest.mark.parametrize("style", STREAMS, ids=str)
def test_a_stream_reaches_the_caller_while_the_provider_is_still_writing(setup, style):
    setup.models.script(Reply("abcd", midway="pause"))
    texts = filter(None, map(style.text_of, style.create(setup.client(style))))
    assert next(texts) == "ab"
    assert setup.actions()[0]["status"] == "allowed"
    setup.models.release()
    assert list(texts) == ["cd"]


@pytest.mark.parametrize("midway", ["cut", "error"])
@pytest.mark.parametrize("style", STREAMS, ids=str)
def test_a_broken_stream_ends_in_an_error_and_is_charged_an_estimate(setup, style, midway):
    setup.models.script(Reply("abcd", midway=midway))
    try:
        last = list(style.create(setup.client(style)))[-1].type  # The responses API's own errors arrive as events.
    except SDK_ERRORS:
        last = "error"
    assert last == "error"
    assert is_charged_an_estimate(setup.settled())


def test_a_caller_that_hangs_up_ends_the_providers_stream_and_is_charged_an_estimate(setup):
    setup.models.script(Reply("abcd", midway="pause"))
    with CHAT_STREAM.create(setup.client(CHAT)):
        setup.until_paused()
    assert is_charged_an_estimate(setup.settled())
    setup.models.release()
    setup.models.wait_until(lambda: setup.models.requests[0].abandoned)


@pytest.mark.parametrize("style", [MESSAGES, CHAT_STREAM], ids=str)
def test_a_call_is_cut_off_at_its_timeout_and_not_retried(own_rig, style):
    setup = own_rig(model_timeout="0.3s")
    setup.models.script(Reply("abcd", midway="pause"))
    with pytest.raises(SDK_ERRORS, match=r"time limit of 0\.3 s"):
        setup.say(style)
    assert is_charged_an_estimate(setup.settled())


@pytest.mark.parametrize("style", [MESSAGES, CHAT_STREAM], ids=str)
def test_cancelling_the_run_cuts_off_a_call_in_flight(setup, background, style):
    setup.models.script(Reply("abcd", midway="pause"))
    call = background(setup.say, style)
    setup.until_paused()
    setup.person.post(f"/v1/runs/{setup.run['id']}/cancel")
    with pytest.raises(SDK_ERRORS, match="cancelled"):
        call.result()
    assert is_charged_an_estimate(setup.settled())


def test_sigterm_ends_calls_that_outlast_the_grace_with_an_error_and_settles_them(own_rig, background, tmp_path):
    def say(style):
        with sdk(style.api, url, rig.run["token"], max_retries=0) as client:
            answer = style.create(client)
            return "".join(map(style.text_of, answer if style.stream else [answer]))

    rig = own_rig(settings={"APPROVALS_SHUTDOWN_GRACE": "1s"})
    rig.server.stop()
    rig.models.script(*[Reply("abcd", midway="pause")] * 4)
    with started("serve", "--port", 0, home=tmp_path, **rig.server.environ) as process:
        url = process.expect(r"Serving on (\S+)")
        calls = [background(say, style) for style in (*STREAMS, MESSAGES)]
        rig.until_paused(4)
        process.terminate()
        for call in calls:
            with pytest.raises(SDK_ERRORS, match="The server is stopping"):
                call.result()
        assert (process.wait(), re.findall("Traceback|ERROR", process.stdout.read())) == (0, [])
    rig.server.start()
    actions = Api(rig.server.url, rig.server.key).get(f"/v1/runs/{rig.run['id']}/actions")["items"]
    assert [(action["status"], action["cost_basis"]) for action in actions] == [("settled", "estimated")] * 4


def test_any_other_stop_lets_a_call_in_flight_finish(setup, background):
    setup.models.script(Reply("abcd", midway="pause"))
    call = background(setup.say, CHAT_STREAM)
    setup.until_paused()
    setup.agent.post(f"/v1/runs/{setup.run['id']}/finish")
    setup.models.release()
    assert (call.result(), setup.spend()["settled_usd"]) == ("abcd", "0.002")


def test_each_retry_by_the_sdk_is_an_action_and_a_refused_one_is_free(setup):
    soon = {"retry-after-ms": "1"}
    setup.models.script(Failure(429, headers=soon), Failure(529, headers=soon))
    assert setup.say(MESSAGES) == "Done."
    assert sorted((action["status_code"], action["cost_usd"]) for action in setup.actions()) == [
        (200, "0.002"),
        (429, "0.00"),
        (529, "0.00"),
    ]


@pytest.mark.parametrize("status", [408, 500, 502, 504])
def test_an_error_status_costs_nothing(setup, status):
    setup.models.script(Failure(status, "It went wrong."))
    with pytest.raises(SDK_ERRORS, match="It went wrong") as error:
        setup.say(max_retries=0)
    assert (error.value.status_code, setup.settled()["cost_usd"]) == (status, "0.00")


@pytest.mark.parametrize("way", [RESPONSES, *STREAMS], ids=str)
def test_an_error_that_follows_a_200_before_any_output_costs_nothing(setup, way):
    setup.models.script(Reply(fails_first=True))
    with suppress(*SDK_ERRORS):
        setup.say(way, max_retries=0)
    action = setup.settled()
    assert (action["outcome"], action["cost_usd"], action["status_code"]) == ("failed", "0.00", 200)


def test_a_reader_that_stops_at_the_finish_reason_is_charged_the_usage_that_follows(setup):
    setup.models.script(Reply("abcd", midway="pause before usage"))
    with CHAT_STREAM.create(setup.client(CHAT)) as stream:
        next(chunk for chunk in stream if chunk.choices[0].finish_reason)
    assert setup.actions()[0]["status"] == "allowed"
    setup.models.release()
    action = setup.settled()
    assert (action["cost_usd"], action["cost_basis"]) == ("0.002", "confirmed")


@pytest.mark.parametrize(("status", "code"), [(401, "provider_key_refused"), (307, "provider_redirected")])
def test_a_fault_in_the_servers_settings_is_named_as_such_and_costs_nothing(setup, status, code):
    setup.models.script(
        Failure(status, "Wrong key fake-prov***", {"Location": f"{setup.models.url}/v1/chat/completions"})
    )
    with pytest.raises(SDK_ERRORS) as error:
        setup.say()
    assert (error.value.status_code, error.value.code, len(setup.models.requests)) == (502, code, 1)
    assert "fake-prov" not in str(error.value)
    assert setup.settled()["outcome"] == "not_executed"


def test_a_provider_that_cannot_be_reached_costs_nothing(own_rig):
    with refusing_url() as nowhere:
        setup = own_rig(settings={"APPROVALS_GATEWAY_OPENAI_URL": nowhere})
        with pytest.raises(SDK_ERRORS, match="could not connect"):
            setup.say(max_retries=0)
    assert (setup.settled()["outcome"], setup.spend()["remaining_usd"]) == ("not_executed", "12.00")


def test_no_prompt_answer_or_provider_key_is_stored_or_logged(own_rig, caplog):
    caplog.set_level("DEBUG", "approvals")
    setup = own_rig(max_cost_usd="0")
    setup.models.script("A confidential answer", Reply("A confidential answer", midway="cut"))
    with setup.approver.answering(lambda card: True) as cards:
        setup.say()
        with pytest.raises(SDK_ERRORS):
            setup.say(CHAT_STREAM)
    stored = b"".join(path.read_bytes() for path in Path(setup.server.environ["APPROVALS_DATA_DIR"]).glob("*.db*"))
    everything = f"{stored} {cards} {caplog.text}"
    assert b"request_digest" in stored
    assert not [secret for secret in ("secret plan", "confidential", setup.models.api_key) if secret in everything]
