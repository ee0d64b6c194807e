import asyncio
import json

import anthropic
import httpx
import httpx2
import openai
import pytest
from aiohttp import web

from approvals import ApprovalsError, Denied, RunStopped
from approvals.adapters import httpx as for_httpx
from approvals.adapters import httpx2 as for_httpx2
from tests.adapters.agent_setup import PROMPT, Driver
from tests.adapters.contract import Models, Resume, Stops, Tools, WithSetup, actions, cancel, driving, spend
from tests.adapters.plain_loop import chat, plain_loop
from tests.fakes.loopback import LoopbackServer
from tests.fakes.models import Failure, Reply, Usage

ASKED = [{"role": "user", "content": PROMPT}]
ADAPTERS = {httpx: for_httpx, httpx2: for_httpx2}


def client(setup, library=httpx2, **options):
    return library.Client(transport=ADAPTERS[library].Gate(setup.run), **options)


def sdk(setup, kind=openai.OpenAI, http=None, max_retries=0):
    url = setup.models.openai_url if "OpenAI" in kind.__name__ else setup.models.url
    return kind(base_url=url, api_key=setup.models.api_key, max_retries=max_retries, http_client=http or client(setup))


class OpenAILoop(Driver):
    """Its tools are HTTP requests."""

    model_denied = Denied
    sees_words = False

    def __init__(self, library, *, stream=False):
        self.library, self.stream = library, stream

    def converse(self, setup):
        def call_tool(_, name, arguments):
            method = "GET" if name == "look_up" else "POST"
            try:
                url, extensions = f"{setup.desk.url}/{name}", {"approvals": {"name": name}}
                response = http.request(method, url, json=arguments, extensions=extensions)
                return f"{response.text} {response.extensions['approvals']['note'] or ''}"
            except Denied as denial:
                return str(denial)

        with client(setup, self.library) as http:
            return plain_loop(chat(sdk(setup, http=http), stream=self.stream), call_tool)


class AsyncAnthropicStream(Driver):
    model_denied = Denied

    def converse(self, setup):
        async def talk():
            http = httpx2.AsyncClient(transport=for_httpx2.AsyncGate(setup.run))
            async with sdk(setup, anthropic.AsyncAnthropic, http) as claude:
                while True:
                    async with claude.messages.stream(model="claude-x", max_tokens=5000, messages=ASKED) as stream:
                        if (answer := await stream.get_final_message()).stop_reason != "tool_use":
                            return answer.content[0].text

        return asyncio.run(talk())


class TestOpenAIOverHttpx(Tools, Resume, Stops, Models):
    driver = driving(OpenAILoop(httpx))


class TestOpenAIStreamOverHttpx2(Models):
    driver = driving(OpenAILoop(httpx2, stream=True))


class TestAsyncAnthropicStream(Models):
    driver = driving(AsyncAnthropicStream())


class Site(LoopbackServer):
    def __init__(self):
        self.heard = []

    def routes(self):
        return [web.route("*", "/{page}", self._serve)]

    async def _serve(self, request):
        self.heard.append((request.match_info["page"], await request.read()))
        match request.match_info["page"]:
            case "moved":
                return web.Response(status=307, headers={"Location": request.query["to"]})
            case "broken":
                return web.Response(status=500)
            case "silent":
                await asyncio.Event().wait()
            case "trickle":
                response = web.StreamResponse()
                await response.prepare(request)
                while True:
                    await response.write(b".")
                    await asyncio.sleep(0.01)
        response = web.Response(text="Hello")
        response.enable_compression(web.ContentCoding.gzip)
        return response


@pytest.fixture
def site():
    with Site() as server:
        yield server


def outcomes(setup, kind="tool"):
    return sorted(action["outcome"] or action["status"] for action in actions(setup, kind))


class TestRequests(WithSetup):
    driver = driving(Driver())

    def test_each_redirect_is_an_action_and_is_checked_against_the_scope(self, make_setup, site):
        setup = make_setup(write=[f"{site.url}/moved", f"{site.url}/page"])
        http = client(setup, follow_redirects=True)
        assert http.post(f"{site.url}/moved", params={"to": "/page"}, content=iter([b"a", b"b"])).text == "Hello"
        with setup.server.approver.answering(lambda card: False) as cards, pytest.raises(Denied):
            http.post(f"{site.url}/moved", params={"to": "/elsewhere"})
        assert site.heard == [("moved", b"ab"), ("page", b"ab"), ("moved", b"")]
        assert [card["reasons"] for card in cards] == [["new_destination"]]
        assert outcomes(setup) == ["denied", "failed", "failed", "succeeded"]

    def test_the_async_transport_of_httpx_gates_and_settles(self, make_setup, site):
        async def get_twice():
            async with httpx.AsyncClient(transport=for_httpx.AsyncGate(setup.run)) as http:
                assert (await http.get(f"{site.url}/page")).text == "Hello"
                await http.get(f"{site.url}/page")

        setup = make_setup(max_actions=1)
        with pytest.raises(RunStopped):
            asyncio.run(get_twice())
        assert (len(site.heard), outcomes(setup)) == (1, ["denied", "succeeded"])

    @pytest.mark.parametrize("page", ["silent", "trickle"])
    def test_a_request_ends_when_its_time_is_up(self, make_setup, site, page):
        setup = make_setup(tool_timeout=0.3)
        with pytest.raises(httpx2.TimeoutException):
            client(setup, timeout=None).get(f"{site.url}/{page}")
        assert spend(setup)["reserved_usd"] == "0.00"
        assert outcomes(setup) in (["failed"], ["not_executed"])  # On a busy machine, even connecting takes too long.

    def test_repeating_a_write_that_met_a_server_error_asks_unless_it_has_an_idempotency_key(self, make_setup, site):
        setup = make_setup(frozen=False)
        http = client(setup)
        with setup.server.approver.answering(lambda card: False) as cards:
            for _ in range(2):
                http.post(f"{site.url}/broken", json={"n": 1}, headers={"Idempotency-Key": "k1"})
            http.post(f"{site.url}/broken", json={"n": 2})
            with pytest.raises(Denied):
                http.post(f"{site.url}/broken", json={"n": 2})
        assert (len(site.heard), [card["reasons"] for card in cards]) == (3, [["ambiguous_retry"]])

    def test_a_card_shows_the_body_and_a_path_alone_does_not_make_a_write_a_model_call(self, make_setup, site):
        setup = make_setup(write=[])
        bodies = [{"json": {"model": "gpt-4o"}}, {"data": {"to": ["a", "b"]}}, {"content": "Hi"}, {"content": b"\xff"}]
        with setup.server.approver.answering(lambda card: False) as cards:
            for body in bodies:
                with pytest.raises(Denied):
                    client(setup).post(f"{site.url}/responses", **body)
        shown = [card["action"]["arguments"] for card in cards]
        assert shown[:3] == [{"model": "gpt-4o"}, {"to": ["a", "b"]}, {"body": "Hi"}]
        assert (shown[3]["body"]["bytes"], site.heard) == (1, [])

    def test_each_retry_of_an_sdk_is_an_action_and_a_compressed_answer_is_metered(self, make_setup):
        setup = make_setup(
            Failure(429, headers={"retry-after-ms": "1"}), Reply("Done.", usage=Usage(1000, 100), gzip=True)
        )
        assert sdk(setup, max_retries=2).responses.create(model="gpt-4o", input="Hi").output_text == "Done."
        assert (outcomes(setup, "model"), spend(setup)["settled_usd"]) == (["failed", "succeeded"], "0.002")

    def test_an_sdk_neither_retries_nor_disguises_a_stop(self, make_setup):
        cancel(setup := make_setup())
        with pytest.raises(RunStopped):
            sdk(setup, anthropic.Anthropic, max_retries=2).messages.create(model="x", max_tokens=9, messages=ASKED)
        assert outcomes(setup, "model") == ["denied"]

    def test_a_chat_stream_is_metered_without_a_chunk_or_a_cap_that_was_not_asked_for(self, make_setup):
        setup = make_setup()
        chunks = sdk(setup).chat.completions.create(model="gpt-4o", messages=ASKED, stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Done."
        assert "max_" not in json.dumps(setup.models.requests[0].body)
        assert spend(setup)["settled_usd"] == "0.002"

    @pytest.mark.parametrize("is_async", [False, True])
    def test_a_reader_that_stops_at_the_finish_reason_is_charged_the_usage_that_follows(self, make_setup, is_async):
        setup = make_setup(Reply("Done.", midway="pause before usage"))
        asked = {"model": "gpt-4o", "messages": ASKED, "stream": True}

        async def read():
            http = httpx2.AsyncClient(transport=for_httpx2.AsyncGate(setup.run))
            async with await sdk(setup, openai.AsyncOpenAI, http).chat.completions.create(**asked) as chunks:
                await anext(chunk async for chunk in chunks if chunk.choices[0].finish_reason)
                setup.models.release()

        if is_async:
            asyncio.run(read())
        else:
            with sdk(setup).chat.completions.create(**asked) as chunks:
                next(chunk for chunk in chunks if chunk.choices[0].finish_reason)
                setup.models.release()
        assert (spend(setup)["settled_usd"], spend(setup)["estimated"]) == ("0.002", False)

    def test_a_stream_passes_unbuffered_and_is_charged_as_an_estimate_if_abandoned(self, make_setup):
        setup = make_setup(Reply("A long answer", midway="pause"))
        with sdk(setup).chat.completions.create(model="gpt-4o", messages=ASKED, stream=True) as chunks:
            next(chunks)
        assert (spend(setup)["reserved_usd"], spend(setup)["estimated"]) == ("0.00", True)


@pytest.mark.parametrize(("library", "other"), [(httpx, httpx2), (httpx2, httpx)])
def test_the_wrong_gate_names_the_right_one(server, library, other):
    adapter, run = ADAPTERS[library], server.client().run()

    async def enter(client):
        async with client:
            pass

    for advice, misuse in [
        ("takes AsyncGate", lambda: asyncio.run(library.AsyncClient(transport=adapter.Gate(run)).get(server.url))),
        ("takes AsyncGate", lambda: asyncio.run(enter(library.AsyncClient(transport=adapter.Gate(run))))),
        ("takes Gate", lambda: library.Client(transport=adapter.AsyncGate(run)).get(server.url)),
        (f"adapters.{other.__name__}\\.", lambda: other.Client(transport=adapter.Gate(run)).get(server.url)),
    ]:
        with pytest.raises(ApprovalsError, match=advice):
            misuse()
    assert run.refresh().data["used"]["actions"] == 0
