"""Who and what the gateway lets in at all."""

import pytest

from approvals.errors import SetupError
from approvals.service.people_and_keys.keys import Rotation, revoke_key, rotate_key
from approvals.service.permissions.callers import Operator
from tests.fakes.models import Reply
from tests.gateway.gateway_setup import CHAT, MESSAGES, MODEL, SDK_ERRORS
from tests.http import Api
from tests.waiting import eventually

HELLO = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}]}


def turned_away(setup, answer):
    assert (setup.models.requests, setup.actions(), answer.headers["x-should-retry"]) == ([], [], "false")
    return answer.status, answer.json()["error"]["code"]


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "openai/v1/images/generations"),
        ("DELETE", "openai/v1/models/mine"),
        ("GET", "openai/v1/models/a%2F..%2F..%2Ffiles"),
        ("GET", "openai/v1/models/a%5C..%5C..%5Cfiles"),
        ("GET", "openai/v1/responses/resp_1"),
        ("GET", "openai/v1/chat/completions"),
        ("POST", "openai/v1/messages"),
        ("POST", "anthropic/v1/messages/batches"),
        ("POST", "anthropic/v1/messages/count_tokens%2F..%2F..%2Fmessages"),
    ],
)
def test_a_route_that_is_not_metered_is_not_forwarded(setup, method, path):
    assert turned_away(setup, setup.send(path, HELLO, method)) == (404, "not_metered")


def test_a_wrong_base_url_is_told_the_right_ones(setup):
    assert "/gateway/openai/v1" in setup.send("openai/chat/completions", HELLO).json()["error"]["message"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "not JSON"),
        (b"\xff\xfe\xfd", "not JSON"),
        (b"[" * 100_000, "nested"),
        ([], "names a model"),
        ({"model": 4}, "names a model"),
        ({"model": "m" * 300}, "model"),
        ({"model": "test-\0"}, "model"),
        ({"model": "test-\ud800"}, "model"),
        (HELLO | {"max_tokens": -1}, "max_tokens"),
        (HELLO | {"max_tokens": "9"}, "max_tokens"),
        (HELLO | {"max_tokens": 0}, "max_tokens"),
        (HELLO | {"n": float("inf")}, "n must"),
        (HELLO | {"n": 10**8, "max_tokens": 10**8}, "tokens"),
        (HELLO | {"background": True}, "background"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_body_that_cannot_be_bounded_is_refused_with_its_cause(setup, body, cause):
    answer = setup.send("openai/v1/chat/completions", body)
    assert turned_away(setup, answer)[0] in (400, 422)
    assert cause in answer.json()["error"]["message"]


def test_the_provider_reads_the_same_cap_that_was_reserved(setup):
    setup.send("openai/v1/responses", b'{"model":"test-1","input":"","max_output_tokens":9000,"max_output_tokens":16}')
    assert int(setup.models.requests[0].headers["content-length"]) == len(
        '{"model":"test-1","input":"","max_output_tokens":16}'
    )


def test_a_body_may_be_as_large_as_a_providers_and_no_larger(setup):
    too_large = setup.send("openai/v1/responses", b"", **{"Content-Length": str(2**25 + 1), "Connection": "close"})
    assert turned_away(setup, too_large) == (413, "body_too_large")
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 5_000_000}}
    assert setup.say(MESSAGES, messages=[{"role": "user", "content": [image]}]) == "Done."


def test_only_an_agents_token_gets_in(setup):
    def sent_with(token):
        return turned_away(setup, setup.send("openai/v1/chat/completions", HELLO, Authorization=f"Bearer {token}"))

    assert sent_with("") == (401, "missing_token")
    assert sent_with(setup.models.api_key) == (401, "invalid_token")
    assert sent_with(setup.approver.token) == (403, "agent_only")
    assert sent_with(setup.server.key) == (400, "missing_task")


def test_the_token_may_be_in_either_header_whatever_is_in_the_other(setup):
    headers = {"Authorization": "Bearer left-over", "X-Api-Key": setup.run["token"], "anthropic-version": "2023-06-01"}
    assert setup.send("anthropic/v1/messages", HELLO, **headers).status == 200


def test_free_routes_use_no_budget_and_end_with_the_key(setup):
    key = setup.server.add_key("short-lived")
    assert setup.client(MESSAGES).messages.count_tokens(**HELLO).input_tokens == 1000
    for style in (CHAT, MESSAGES):
        assert [model.id for model in setup.client(style, key).models.list()] == ["fake-model"]
    assert setup.actions() == []
    setup.server.service.write(revoke_key, Operator(), "short-lived")
    with pytest.raises(SDK_ERRORS, match="revoked"):
        setup.client(MESSAGES, key).messages.count_tokens(**HELLO)


def test_a_provider_is_off_until_its_key_is_set(own_rig):
    setup = own_rig(settings={"APPROVALS_GATEWAY_ANTHROPIC_KEY": " "})
    answer = setup.send("anthropic/v1/messages", HELLO)
    assert turned_away(setup, answer) == (404, "provider_off")
    assert "APPROVALS_GATEWAY_ANTHROPIC_KEY" in answer.json()["error"]["message"]


@pytest.mark.parametrize(("name", "value"), [("OPENAI_URL", "localhost"), ("OPENAI_KEY", "Bearer hush"), ("WAIT", "x")])
def test_a_bad_setting_stops_the_start_and_is_named(own_rig, name, value):
    with pytest.raises(SetupError, match=f"APPROVALS_GATEWAY_{name}") as error:
        own_rig(settings={f"APPROVALS_GATEWAY_{name}": value})
    assert "hush" not in str(error.value)


@pytest.mark.parametrize("is_revoked", [False, True])
def test_a_call_in_flight_is_settled_in_full_after_its_token_has_ended(setup, background, is_revoked):
    name = f"ends-{is_revoked}"
    key = setup.server.add_key(name)
    run = Api(setup.server.url, key).open(task_id="t")
    setup.models.script(Reply("abcd", midway="pause"))
    call = background(lambda: setup.say(CHAT._replace(stream=True), token=key, headers={"X-Approvals-Task": "t"}))
    setup.until_paused()
    if is_revoked:
        # A run that has already stopped is not cancelled, so its call is not cut off.
        Api(setup.server.url, key).post(f"/v1/runs/{run['id']}/finish")
        setup.server.service.write(revoke_key, Operator(), name)
    else:
        setup.server.service.write(rotate_key, Operator(), name, Rotation())
    setup.models.release()

    assert call.result() == "abcd"
    eventually(lambda: setup.person.run(run)["spend"]["reserved_usd"] == "0.00")
    spend = setup.person.run(run)["spend"]
    assert (spend["settled_usd"], spend["estimated_usd"]) == ("0.002", "0.00")
