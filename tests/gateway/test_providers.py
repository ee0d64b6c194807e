"""Model servers that are reached through connections, and the ways in which they differ."""

import openai
import pytest

from approvals.clock import frozen_clock
from approvals.connections.check import check_connection
from approvals.errors import Invalid
from approvals.service.connections import manage
from approvals.service.connections.inputs import NewConnection
from approvals.service.inputs import parse
from approvals.service.permissions.callers import Operator
from approvals.testing import TestServer
from tests.connections.http_setup import add_connection
from tests.fakes.models import Failure, FakeModels, Reply, Usage
from tests.gateway.gateway_setup import CHAT, MESSAGES, MODEL, PLAIN, PRICES, PROMPT, sdk
from tests.gateway.test_charges import charged
from tests.policies import policy

HELLO = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}]}
STREAM = CHAT._replace(stream=True)


@pytest.fixture(scope="module")
def local():
    with FakeModels() as models:
        models.api_key = ""
        yield models


@pytest.fixture(scope="module")
def shared(local):
    free = (
        f'[prices."{local.url.removeprefix("http://")}/free-*"]\ninput_usd_per_million = 0\noutput_usd_per_million = 0'
    )
    rules = policy(PRICES + free, connections=["router", "claude", "azure", "local", "openai", "passing"])
    server = TestServer(rules, settings={"APPROVALS_GATEWAY_WAIT": "0"}, clock=frozen_clock(), scheduler=False)
    with FakeModels() as models, server:
        for name in ("router", "openai", "unlisted"):
            add_connection(server, name, models.api_key, openai=models.openai_url)
        add_connection(server, "claude", models.api_key, anthropic=models.url)
        azure = {"auth": "header:api-key", "deployments": "Chat-Prod = gpt-4o, search=text-embedding-3-small"}
        add_connection(server, "azure", models.api_key, openai=f"{models.url}/openai/v1", **azure)
        add_connection(server, "local", "", openai=local.openai_url, auth="none")
        yield server, models


def client(setup, name, style=CHAT):
    base_url = f"{setup.server.url}/gateway/{name}" + "/v1" * (style.api != "messages")
    return sdk(style.api, setup.server.url, setup.run["token"], max_retries=0).with_options(base_url=base_url)


def charges(setup):
    return [(action["name"], action["cost_usd"]) for action in setup.actions()]


def refused(answer):
    return answer.status, answer.json()["error"]["code"]


@pytest.mark.parametrize("style", [*PLAIN, STREAM], ids=str)
def test_a_connection_is_metered_under_its_name_and_signs_in_with_its_secret(setup, style):
    name, header = ("claude", "x-api-key") if style is MESSAGES else ("router", "authorization")
    list(style.create(client(setup, name, style)))
    assert charges(setup) == [(f"{name}.{style.api}", "0.002")]
    [seen] = setup.models.requests
    assert seen.headers[header].endswith(setup.models.api_key)
    assert setup.run["token"] not in str(seen.headers)


def test_a_connection_that_the_profile_does_not_list_serves_nothing(setup):
    assert refused(setup.send("unlisted/v1/chat/completions", HELLO)) == (402, "blocked")
    assert refused(setup.send("unlisted/v1/models", b"", "GET")) == (403, "blocked")
    assert refused(setup.send("unheard-of/v1/chat/completions", HELLO)) == (404, "not_found")
    assert refused(setup.send("../connections/router/chat/completions", HELLO)) == (404, "wrong_kind")
    assert setup.models.requests == []


def test_a_change_to_a_connection_counts_from_the_next_call(setup):
    def remove():
        setup.server.service.write(manage.remove_connection, Operator(), "passing")

    add_connection(setup.server, "passing", setup.models.api_key, openai=setup.models.openai_url)
    CHAT.create(client(setup, "passing"))
    remove()
    add_connection(setup.server, "passing", setup.models.api_key, anthropic=setup.models.url)
    MESSAGES.create(client(setup, "passing", MESSAGES))
    remove()
    assert refused(setup.send("passing/v1/models", b"", "GET")) == (404, "not_found")


def test_an_error_that_echoes_the_secret_is_masked(setup):
    setup.models.script(Failure(403, f"{setup.models.api_key} may not use this model."))
    message = setup.send("router/v1/chat/completions", HELLO).json()["error"]["message"]
    assert message == "*" * len(setup.models.api_key) + " may not use this model."


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_that_echoes_the_secret_is_masked_though_its_status_is_200(setup, stream):
    setup.models.script(Reply("Hello", model=f"routed-by-{setup.models.api_key}"))
    answer = setup.send("router/v1/chat/completions", HELLO | {"stream": stream})

    assert (answer.status, setup.models.api_key.encode() in answer.data) == (200, False)
    assert b"routed-by-" + b"*" * len(setup.models.api_key) in answer.data


def test_azures_deployments_are_priced_as_their_models_through_either_client(setup):
    own = {"api_key": setup.run["token"], "api_version": "2024-10-21", "http_client": client(setup, "azure")._client}
    azure = openai.AzureOpenAI(azure_endpoint=f"{setup.server.url}/gateway/azure", **own)
    CHAT.create(azure, model="chat-prod")
    azure.embeddings.create(model="search", input=PROMPT)
    CHAT.create(client(setup, "azure"), model="chat-prod")
    # Azure goes by the path, so a cheap model in the body must not set the price.
    setup.send("azure/openai/deployments/chat-prod/chat/completions", HELLO | {"model": "gpt-4o-mini"})

    assert [(seen.path, seen.query, seen.body["model"]) for seen in setup.models.requests] == [
        ("/openai/deployments/chat-prod/chat/completions", "api-version=2024-10-21", "chat-prod"),
        ("/openai/deployments/search/embeddings", "api-version=2024-10-21", "search"),
        ("/openai/v1/chat/completions", "", "chat-prod"),
        ("/openai/deployments/chat-prod/chat/completions", "", "chat-prod"),
    ]
    assert {seen.headers["api-key"] for seen in setup.models.requests} == {setup.models.api_key}
    assert sorted(charges(setup)) == [("azure.chat", "0.0035")] * 3 + [("azure.embeddings", "0.00002")]
    unknown = setup.send("azure/openai/deployments/other/chat/completions", HELLO)
    assert refused(unknown) == (402, "unpriced_model")


def test_a_local_server_is_free_only_where_the_policy_says_so(setup, local):
    CHAT.create(client(setup, "local"), model="free-llama")
    assert (charges(setup), setup.settled()["tokens"]) == ([("local.chat", "0.00")], 1100)
    assert "authorization" not in local.requests[0].headers
    posing = local.url.removeprefix("http://") + "/free-llama"
    for name, model in (("local", "our-llama"), ("router", "free-llama"), ("router", posing)):
        assert refused(setup.send(f"{name}/v1/chat/completions", HELLO | {"model": model})) == (402, "unpriced_model")


@pytest.mark.parametrize(
    ("url", "model", "more", "cost"),
    [
        ("https://acme.openai.azure.com/openai/v1", "gpt-4o", {}, "0.035"),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "models/gemini-2.0-flash", {}, "0.0014"),
        ("https://api.groq.com/openai/v1", "openai/gpt-oss-120b", {}, "0.0021"),
        ("https://openrouter.ai/api/v1", "openai/gpt-4o", {"cost": 0.0412}, "0.0412"),
        ("https://openrouter.ai/api/v1", "openai/gpt-4o:online", {}, "0.06"),
    ],
)
def test_each_host_has_its_own_prices(url, model, more, cost):
    usage = {"prompt_tokens": 10_000, "completion_tokens": 1000} | more
    assert charged(model, usage, provider=url).lstrip("~") == cost


@pytest.mark.parametrize("more", [{"models": ["gpt-4o"]}, {"plugins": [{"id": "web"}]}, {"model": f"{MODEL}:online"}])
def test_openrouters_fallbacks_and_search_are_reserved_for(setup, more):
    for body in (HELLO, HELLO | more):
        setup.send("router/v1/chat/completions", body | {"max_tokens": 1000})
    least, most = sorted(float(action["reserved_usd"]) for action in setup.actions())
    assert most > least + 0.01


@pytest.mark.parametrize(
    ("reply", "tokens", "basis"),
    [
        (Reply(usage=Usage(300)), 300, "confirmed"),
        (Reply(fields={"usage": {"total_tokens": 300}}), 300, "confirmed"),
        (Reply(fields={"usage": None}), 2064 + len('{"model":"test-model","input":[""]}'), "estimated"),
    ],
)
def test_embeddings_reserve_their_input_and_are_never_free_for_want_of_usage(setup, reply, tokens, basis):
    setup.models.script(reply)
    body = {"model": MODEL, "input": ["a" * 2000]}
    assert setup.send("openai/v1/embeddings", body).json()["data"][0]["embedding"] == [0.5, -0.5]
    action = setup.settled()
    assert (setup.models.requests[0].body, action["reserved_usd"]) == (body, "0.002099")
    assert (float(action["cost_usd"]), action["cost_basis"]) == (tokens / 1e6, basis)
    assert setup.send("openai/v1/embeddings", body).status == 200


def test_compaction_is_metered_and_gets_no_cap_since_it_takes_none(setup):
    assert client(setup, "openai").responses.compact(model=MODEL, input="Hello").output[0].type == "compaction"
    assert charges(setup) == [("openai.compact", "0.002")]
    assert setup.models.requests[0].body == {"model": MODEL, "input": "Hello"}


def test_a_model_is_looked_up_for_nothing(setup):
    for name, style, model in (("router", CHAT, "meta/llama-3.1:free"), ("claude", MESSAGES, "claude-haiku-4-5")):
        assert client(setup, name, style).models.retrieve(model).id == model
        assert check_connection(setup.server.service, Operator(), name).endswith("/v1/models answered 200.")
    assert setup.actions() == []


def test_a_workspace_is_passed_on_and_the_wait_tool_asks_nobody(setup):
    tools = [{"type": "wait_20261101", "name": "wait"}]
    MESSAGES.create(client(setup, "claude", MESSAGES), workspace_id="wrkspc_1", tools=tools)
    assert setup.models.requests[0].headers["anthropic-workspace-id"] == "wrkspc_1"


def refusing(field, message, status=400, above=0):
    return lambda request: Failure(status, message) if request.body.get(field, 0) > above else "Done."


TOO_LARGE = refusing("max_tokens", "max_tokens is too large. This model supports at most 4096 tokens.", above=4096)
OLD_FIELD = refusing("max_tokens", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
NEW_FIELD = refusing("max_completion_tokens", "extra_forbidden: body.max_completion_tokens", 422)


@pytest.mark.parametrize(
    ("host", "stated", "sent", "status"),
    [
        (NEW_FIELD, {}, [{"max_tokens": 16384}], 200),
        (NEW_FIELD, {"max_completion_tokens": 9}, [{"max_tokens": 9}], 200),
        (NEW_FIELD, {"model": "gpt-5"}, [{"max_completion_tokens": 16384}, {"max_tokens": 16384}], 200),
        (OLD_FIELD, {"model": "gpt-5"}, [{"max_completion_tokens": 16384}], 200),
        (OLD_FIELD, {}, [{"max_tokens": 16384}, {"max_completion_tokens": 16384}], 200),
        (TOO_LARGE, {}, [{"max_tokens": cap} for cap in (16384, 8192, 4096)], 200),
        (TOO_LARGE, {"max_tokens": 5000}, [{"max_tokens": 5000}], 400),
        (Failure(400, "Bad max_tokens."), {}, [{"max_tokens": 2**power} for power in range(14, 8, -1)], 400),
        (Failure(400, "Bad temperature."), {}, [{"max_tokens": 16384}], 400),
        (Failure(500, "Bad max_tokens."), {}, [{"max_tokens": 16384}], 500),
    ],
)
def test_the_cap_is_one_that_the_host_accepts(setup, host, stated, sent, status):
    setup.models.script(*[host] * 10)
    answer = setup.send("router/v1/chat/completions", HELLO | stated)
    caps = [{name: cap for name, cap in seen.body.items() if "max_" in name} for seen in setup.models.requests]
    assert (caps, answer.status, len(setup.actions())) == (sent, status, 1)
    assert (setup.spend()["settled_usd"] == "0.00") == (status != 200)
    if host is TOO_LARGE and not stated:
        assert answer.headers["x-approvals-output-cap"] == "4096"


def test_a_stream_goes_without_the_option_for_usage_where_that_is_refused(setup):
    setup.models.script(Failure(422, "extra_forbidden: body.stream_options"))
    assert "".join(map(STREAM.text_of, STREAM.create(client(setup, "router")))) == "Done."
    assert ["stream_options" in seen.body for seen in setup.models.requests] == [True, False]


@pytest.mark.parametrize(
    ("typed", "address", "auth"),
    [
        ({"openai": "acme.openai.azure.com/"}, "https://acme.openai.azure.com/openai/v1", "header:api-key"),
        ({"openai": "https://models.example/v1/chat/completions"}, "https://models.example/v1", "bearer"),
        ({"openai": "http://models.example:8000/v1/", "auth": "None"}, "http://models.example:8000/v1", "none"),
        ({"anthropic": "https://models.example/v1"}, "https://models.example", "header:x-api-key"),
    ],
)
def test_an_address_is_taken_as_a_console_shows_it(typed, address, auth):
    target = parse(NewConnection, {"name": "m", **typed}).target
    assert (target.address, target.auth) == (address, auth)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"openai": "http://models.example/v1"}, "https://"),
        ({"openai": "models.example", "deployments": "prod"}, "NAME=MODEL"),
        ({"openai": "models.example", "deployments": "a=gpt-4o,A=o3"}, "once for each"),
        ({"openai": "models.example", "environment": "production"}, "does not apply"),
        ({"url": "shop.example", "auth": "none"}, "only to openai"),
    ],
)
def test_a_bad_model_connection_is_refused_with_its_cause(typed, cause):
    with pytest.raises(Invalid, match=cause):
        parse(NewConnection, {"name": "m", **typed})
