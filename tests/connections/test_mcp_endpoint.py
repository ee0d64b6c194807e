"""`/mcp`, with the official client and the real Claude Code in front of it, and a real MCP server behind it."""

import asyncio
import json
import logging
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx2
import pytest
import urllib3
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from approvals.clock import frozen_clock
from approvals.testing import TestServer
from tests.cli.hook_host import claude
from tests.cli.runner import Shell
from tests.connections.help_desk import DESK_KEY, help_desk
from tests.connections.http_setup import add_connection
from tests.connections.leaks import all_that_is_kept_or_shown
from tests.connections.test_http_manual import PAGE
from tests.docs_examples import blocks
from tests.fakes.models import FakeModels, Reply, ToolCall
from tests.http import Api
from tests.policies import policy
from tests.ports import refusing_url
from tests.waiting import eventually

RULES = """
[[profiles.default.tools]]
match = ["mcp__*__read_ticket", "mcp__*__whoami"]
effect = "read"

[[profiles.default.tools]]
match = "mcp__*__refund"
payout_from = "amount"
reference_from = "id"

[[profiles.default.tools]]
match = "mcp__*__close_slowly"
effect = "write"

[[profiles.default.tools]]
match = "mcp__*__close_slowly"
where = { briefly = "true" }
timeout = "2s"

[[profiles.default.tools]]
match = "mcp__desk__wipe"
blocked = true
"""
FAULTS = {"locked": "secret for locked was refused", "moved": "a redirect", "down": "could not connect"}
PROFILES = policy(connections=["desk"]).replace("default", "narrow") + policy().replace("default", "bare")


@pytest.fixture(scope="module")
def desk():
    with help_desk() as running:
        yield running


@pytest.fixture(scope="module")
def server(desk, sshd, http_servers):
    listed = ["desk", "old", "web1", "shop", "later", *FAULTS]
    text = policy(RULES + PROFILES, connections=listed, max_payout_usd=50)
    settings = {name: one for name, one in http_servers[0].environ.items() if "OUTBOUND" in name}
    with TestServer(text, settings=settings, clock=frozen_clock(), scheduler=False) as server, refusing_url() as away:
        paths = {"desk": "mcp", "unlisted": "mcp", "old": "old", "moved": "moved"}
        for name, path in paths.items():
            add_connection(server, name, DESK_KEY, mcp=f"{desk.url}/{path}")
        add_connection(server, "locked", "a-wrong-key", mcp=f"{desk.url}/mcp")
        add_connection(server, "down", DESK_KEY, mcp=away)
        add_connection(server, "shop", url=f"{http_servers[1].url}/api")
        sshd.connect(server, "web1")
        yield server


class Agent:
    def __init__(self, server):
        self.server, self.api = server, Api(server.url, server.key)
        self.run = self.api.open()

    @asynccontextmanager
    async def client(self, mode="auto", token=None, wait=0, **headers):
        headers = {f"X-Approvals-{name}": value for name, value in (headers | {"wait": str(wait)}).items()}
        headers["Authorization"] = f"Bearer {token or self.run['token']}"
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
            Client(streamable_http_client(f"{self.server.url}/mcp", http_client=http), mode=mode) as client,
        ):
            yield client

    def tools(self, **options):
        async def listing():
            async with self.client(**options) as client:
                return {tool.name: tool for tool in (await client.list_tools()).tools}

        return asyncio.run(listing())

    def call(self, name, arguments=None, **options):
        """Whether it is an error, and all its text."""

        async def calling():
            async with self.client(**options) as client:
                return await client.call_tool(name, arguments)

        result = asyncio.run(calling())
        return result.is_error, "\n".join(part.text for part in result.content)

    def actions(self):
        return self.api.get(f"/v1/runs/{self.run['id']}/actions")["items"]

    def outcomes(self):
        return [action["outcome"] for action in self.actions()]


@pytest.fixture
def agent(server, desk):
    desk.calls.clear(), desk.release.clear()
    yield (agent := Agent(server))
    Api(server.url, server.approver.token).send("POST", f"/v1/runs/{agent.run['id']}/cancel", {})


def test_it_lists_only_what_the_profile_may_use_and_opens_no_run_for_that(agent, server):
    tools, before = agent.tools(), agent.api.get("/v1/runs")["items"]

    of_the_desk = {"read_ticket", "refund", "whoami", "close_slowly"}
    offered = {f"mcp__{name}__{tool}" for name in ("desk", "old") for tool in of_the_desk}
    assert set(tools) == {"http_request", "ssh_exec", "mcp__old__wipe", *offered}
    assert tools["ssh_exec"].input_schema["properties"]["connection"]["enum"] == ["web1"]
    assert tools["mcp__desk__read_ticket"].description == "Reads a ticket."
    narrow = agent.tools(token=server.key, task="a", profile="narrow")
    assert set(narrow) == {f"mcp__desk__{tool}" for tool in (*of_the_desk, "wipe")}
    assert agent.tools(token=server.key, profile="bare") == {}
    assert agent.api.get("/v1/runs")["items"] == before


@pytest.mark.parametrize(("mode", "name"), [("auto", "old"), ("legacy", "desk")])
def test_a_call_is_judged_sent_as_it_was_and_settled_across_versions_of_the_protocol(agent, desk, mode, name):
    is_error, text = agent.call(f"mcp__{name}__refund", {"amount": 20, "note": None}, mode=mode)

    assert (is_error, json.loads(text), desk.calls) == (False, {"id": "re_1"}, [("refund", 20, None)])
    (action,) = agent.actions()
    assert (action["name"], action["outcome"]) == (f"mcp__{name}__refund", "succeeded")
    assert (action["payout_usd"], action["reference"]) == ("20.00", "re_1")
    assert agent.run["token"] not in str(desk.headers)


def test_what_is_refused_or_unknown_never_reaches_the_server(agent, desk):
    refusals = {
        ("mcp__desk__wipe", "{}"): "This tool is blocked",
        ("mcp__desk__WIPE", "{}"): "This tool is blocked",
        ("mcp__desk__wipe ", "{}"): "no tool named",
        ("mcp__unlisted__read_ticket", "{}"): "does not list the connection",
        ("mcp__absent__read_ticket", "{}"): "no connection named absent",
        ("mcp__web1__read_ticket", "{}"): "is for ssh",
        ("mcp__desk__read_ticket", '{"number": "\\u0000"}'): "number must not contain a NUL",
        ("mcp__desk__read_ticket", json.dumps({"number": agent.run["token"]})): "own token",
        ("ssh_exec", '{"connection": "web1"}'): "command is required",
        ("http_request", '{"connection": "shop", "path": "/../admin"}'): "path",
        ("http_request", '{"connection": "shop", "path": "https://other.invalid/"}'): "path must be only",
        ("mcp__old__wipe", "{}"): "waiting for a person (unknown_tool)",
    }
    for (name, arguments), words in refusals.items():
        is_error, text = agent.call(name, json.loads(arguments))
        assert (is_error, words in text) == (True, True), text
    assert desk.calls == []


def test_a_waiting_call_goes_ahead_as_its_approver_changed_it_and_tells_the_model(agent, server, desk, background):
    waiting = background(agent.call, "mcp__desk__refund", {"amount": 300, "note": "long " * 9000}, wait=30)
    server.approver.approve(arguments={"amount": 120}, comment="Only the shipping.")

    is_error, text = waiting.result()
    assert (is_error, '{"amount": 120}' in text, "Only the shipping." in text) == (False, True, True)
    assert desk.calls == [("refund", 120, "long " * 9000)]


@pytest.mark.parametrize(("name", "cause"), FAULTS.items())
def test_a_server_that_cannot_be_used_does_nothing_and_its_check_says_why(agent, server, desk, name, cause):
    is_error, text = agent.call(f"mcp__{name}__refund", {"amount": 1})

    assert (is_error, cause in text, agent.outcomes(), desk.calls) == (True, True, ["not_executed"], []), text
    assert cause in Shell.beside(server).error("connections check", name)


@pytest.mark.parametrize("name", ["desk", "old"])
def test_a_write_that_times_out_is_unknown_and_is_not_sent_again_unasked(agent, desk, name):
    assert "may have taken effect" in agent.call(f"mcp__{name}__close_slowly", {"briefly": True})[1]

    assert "(ambiguous_retry)" in agent.call(f"mcp__{name}__close_slowly", {"briefly": True})[1]
    assert (agent.outcomes()[0], desk.calls) == ("unknown", [("close_slowly",)])


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_client_that_gives_up_has_its_write_seen_through_and_uses_no_later_approval(agent, server, desk, mode):
    async def give_up_on(name, arguments, has_begun):
        async with agent.client(mode, wait=60) as client:
            call = asyncio.create_task(client.call_tool(name, arguments))
            await asyncio.to_thread(eventually, has_begun)
            call.cancel()
            await client.list_tools()

    asyncio.run(give_up_on("mcp__desk__close_slowly", {}, lambda: desk.calls))
    desk.release.set()
    assert eventually(lambda: agent.outcomes()[0]) == "succeeded"

    asyncio.run(give_up_on("mcp__desk__refund", {"amount": 300}, server.approver.cards))
    server.approver.approve()
    assert agent.call("mcp__desk__refund", {"amount": 300})[0] is False
    assert desk.calls == [("close_slowly",), ("refund", 300, "none given")]


def test_its_own_two_tools_reach_http_and_ssh_connections(agent, http_servers):
    upstream = http_servers[1]
    upstream.forget()
    asked = {"connection": "shop", "method": "post", "path": "notes/é 1?draft=yes", "json": {"text": "Hello"}}
    is_error, text = agent.call("http_request", asked)

    (sent,) = upstream.received
    assert (is_error, text.startswith("HTTP 200\n")) == (False, True)
    assert (sent.method, sent.target, sent.body) == ("POST", "/api/notes/%C3%A9%201?draft=yes", b'{"text":"Hello"}')
    ran = agent.call("ssh_exec", {"connection": "web1", "command": "echo out; echo err >&2; exit 2"})
    assert ran == (True, "Exit status 2.\nstdout:\nout\n\nstderr:\nerr\n")
    assert agent.outcomes() == ["succeeded", "failed"]


def test_a_long_http_answer_is_cut_for_the_model(agent, http_servers):
    http_servers[1].answer = lambda request: {"text": "x" * 3_000_000}
    _, text = agent.call("http_request", {"connection": "shop", "path": "/export"})

    assert (len(text) < 66_000, "Only the first 64 KiB are shown" in text) == (True, True)


def test_a_key_that_names_no_task_has_one_run_for_each_start_of_its_client(agent, server):
    key = server.add_key("desktop")

    async def two_calls():
        async with agent.client(token=key) as client:
            return [(await client.call_tool("mcp__desk__read_ticket", {"number": n})).is_error for n in (1, 2)]

    assert asyncio.run(two_calls()) == asyncio.run(two_calls()) == [False, False]
    runs = Api(server.url, key).get("/v1/runs")["items"]
    assert [len(Api(server.url, key).get(f"/v1/runs/{run['id']}/actions")["items"]) for run in runs] == [2, 2]


def test_a_request_that_is_not_mcp_gets_a_plain_refusal(agent, server):
    headers = {"Authorization": f"Bearer {agent.run['token']}", "Content-Type": "application/json", "Accept": "*/*"}
    bodies = {b"{": 400, b"[]": 400, b'{"method": 1}': 400, b"[" * 100_000: 400, b" " * (2**20 + 1): 413}
    for body, status in bodies.items():
        assert urllib3.request("POST", f"{server.url}/mcp", body=body, headers=headers).status == status
    assert urllib3.request("GET", f"{server.url}/mcp", headers=headers).status == 405


def test_the_secret_is_masked_in_an_echo_and_is_nowhere_in_clear(agent, server, caplog):
    caplog.set_level(logging.DEBUG)
    server.advance(61)
    answers = [agent.call(f"mcp__{name}__whoami", {"fails": fails}) for name in ("desk", "old") for fails in (0, 1)]
    checked = Shell.beside(server).out("connections check desk")

    assert (answers[0], "offers 5 tools: read_ticket" in checked) == ((False, "Bearer " + "*" * len(DESK_KEY)), True)
    # The help desk runs in this process too, and logs what it sends.
    logged = [record.getMessage() for record in caplog.records if record.threadName != "help desk"]
    everything = str([answers, checked, agent.tools(), logged]) + all_that_is_kept_or_shown(server, "desk")
    assert DESK_KEY not in everything
    assert "connection.listed" in Shell.beside(server).out("audit export")


def test_the_server_starts_without_loading_mcp_or_asyncssh():
    code = "import sys, approvals.server.assembly; print({'mcp', 'httpx2', 'asyncssh'} & set(sys.modules))"

    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_the_real_claude_code_uses_it_with_only_a_key(agent, server, desk, tmp_path):
    key = server.add_key("claude")
    config = blocks(PAGE, "json")[0].replace("http://127.0.0.1:8470", server.url)
    assert server.url in config
    calls = {
        "mcp__desk__read_ticket": {"number": 7},
        "ssh_exec": {"connection": "web1", "command": "echo up"},
        "mcp__desk__refund": {"amount": 300},
    }
    steps = [Reply(tool_calls=[ToolCall(f"mcp__gate__{name}", arguments)]) for name, arguments in calls.items()]
    options = ["--mcp-config", config, "--allowedTools", "mcp__gate"]
    with FakeModels(*steps) as models, server.approver.answering(lambda card: "Too much."):
        claude(tmp_path, *options, APPROVALS_TOKEN=key, ANTHROPIC_BASE_URL=models.url, ANTHROPIC_API_KEY=models.api_key)

    read, ran, refunded = map(str, models.requests[-1].tool_results)
    assert ("checkout fails" in read, "stdout:\\nup" in ran, "Too much." in refunded) == (True, True, True)
    assert desk.calls == [("read_ticket", 7)]
    assert len(Api(server.url, key).get("/v1/runs")["items"]) == 1
