import json
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import anyio
import mcp
import openai
import psutil
import pytest
import uvicorn
from anyio.from_thread import start_blocking_portal
from mcp.types import ElicitResult

from tests.adapters.agent_setup import Desk, Driver, desk_policy
from tests.adapters.contract import Tools
from tests.adapters.plain_loop import chat, plain_loop
from tests.cli import mcp_server
from tests.cli.runner import Shell
from tests.client.faulty_proxy import FaultyProxy
from tests.commands import APPROVALS, approvals, clean_environment
from tests.docs_examples import blocks
from tests.http import Api
from tests.policies import policy
from tests.waiting import eventually

COMMAND = ["--", sys.executable, mcp_server.__file__]


@contextmanager
def over_http(desk):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        app = mcp_server.desk_server(desk.url).streamable_http_app()
        http = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=http.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            http.should_exit = True
            thread.join()


class Caller:
    """The real MCP client, for code that is not async."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def do(self, method, *arguments, **options):
        return self.portal.call(partial(getattr(self.client, method), *arguments, **options))

    def call(self, tool, **arguments):
        return "\n".join(part.text for part in self.do("call_tool", tool, arguments).content)

    def refused(self, tool, **arguments):
        result = self.do("call_tool", tool, arguments)
        assert result.is_error
        return result.content[0].text


@contextmanager
def proxy(server, home, *words, mode="auto", thinking_s=0, **variables):
    async def agree(context, question):
        if question.mode == "url":
            return ElicitResult(action="accept")
        await anyio.sleep(thinking_s)
        return ElicitResult(action="accept", content={"word": f"{question.message} Yes."})

    environment = clean_environment(home, **{"APPROVALS_URL": server.url, "APPROVALS_TOKEN": server.key} | variables)
    command = mcp.StdioServerParameters(command=APPROVALS[0], args=[*APPROVALS[1:], "mcp", *words], env=environment)
    client = mcp.Client(command, mode=mode, elicitation_callback=agree)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield Caller(portal, client)


class ProxyDriver(Driver):
    sees_words = False

    def converse(self, setup):
        model = openai.OpenAI(base_url=setup.models.openai_url, api_key=setup.models.api_key, max_retries=0)
        with (
            model,
            over_http(setup.desk) as url,
            proxy(setup.server, setup.folder, "--wait", "60", url, APPROVALS_TOKEN=setup.run.token) as caller,
        ):
            return plain_loop(chat(model), lambda call_id, name, arguments: caller.call(name, **arguments))


class TestContract(Tools):
    @pytest.fixture
    def driver(self):
        return ProxyDriver()


@pytest.fixture
def desk():
    with Desk() as desk:
        yield desk


@pytest.fixture
def url(desk):
    with over_http(desk) as url:
        yield url


def runs(server):
    return Api(server.url, server.key).get("/v1/runs")["items"]


def outcomes(server):
    actions = Api(server.url, server.key).get(f"/v1/runs/{runs(server)[0]['id']}/actions")["items"]
    return [(action["name"], action["outcome"]) for action in actions if action["outcome"]]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("upstream", ["command", "url"])
def test_all_but_tool_calls_passes_both_ways_and_no_token_does(serve, desk, tmp_path, request, upstream, mode):
    server = serve(policy(unknown_tools="allow"))
    words = COMMAND if upstream == "command" else ["--header", "X-Desk=DESK_AUTH", request.getfixturevalue("url")]
    secrets = {"APPROVALS_USER_TOKEN": server.approver.token, "COPY": f"Bearer {server.key}"}
    progress = []

    async def note(done, total, message):
        progress.append(done)

    with proxy(server, tmp_path, "--wait", "60", *words, mode=mode, DESK_URL=desk.url, DESK_AUTH="own", **secrets) as c:
        assert (c.client.protocol_version >= "2026") == (mode == "auto")
        assert c.do("list_tools").tools[0].annotations.read_only_hint
        assert c.do("read_resource", "desk://hours").contents[0].text == "9 to 5"
        assert c.do("get_prompt", "greet", {"name": "Zoë"}).messages[0].content.text == "Greet Zoë."
        assert runs(server) == []
        assert c.call("look_up", order=7) == "look_up 7 went well"
        assert c.do("call_tool", "confirm", progress_callback=note).content[0].text == "Sure? Yes."
        seen = c.call("surroundings")
    assert progress
    assert '"own"' in seen
    assert not any(secret in seen for secret in (server.key, server.approver.token, "APPROVALS_"))
    assert outcomes(server) == [(name, "succeeded") for name in ("look_up", "confirm", "surroundings")]
    assert runs(server)[0]["stop_reason"] == "completed"


def test_the_manuals_example_answers_pending_and_the_retry_claims_the_approval(serve, desk, tmp_path):
    server = serve(policy(blocks("docs/mcp.md", "toml")[0]))
    words = json.loads(blocks("docs/mcp.md", "json")[0])["mcpServers"]["desk"]["args"][1:]
    words = [{"python": sys.executable, "desk_server.py": mcp_server.__file__}.get(word, word) for word in words]
    with proxy(server, tmp_path, *words, DESK_URL=desk.url) as caller:
        pending = caller.refused("refund", order=7, amount="8")
        card = server.approver.approve()
        assert (card["url"] in pending, card["action"]["name"], desk.done) == (True, "mcp__desk__refund", [])
        assert caller.call("refund", amount="8", order=7) == "refund 7 went well"
        caller.call("look_up", order=7)
    assert (desk.done, len(server.approver.cards(None))) == ([("refund", 7), ("look_up", 7)], 1)


@pytest.mark.parametrize(("options", "asked"), [([], ["look_up", "refund"]), (["--trust-annotations"], ["refund"])])
def test_annotations_count_only_if_the_user_trusts_them(server, url, tmp_path, options, asked):
    words = [*options, "--wait", "60", url]
    with server.approver.answering(lambda card: False) as cards, proxy(server, tmp_path, *words) as caller:
        caller.do("list_tools")
        caller.call("look_up", order=7)
        caller.call("refund", order=7, amount="1")
    assert [card["action"]["name"] for card in cards] == asked


def test_a_stopped_run_refuses_calls_until_a_grant_and_a_named_task_stays_open(serve, desk, url, tmp_path):
    server = serve(desk_policy(max_actions=1))
    with proxy(server, tmp_path, "--task-id", "orders", "--wait", "60", url) as caller:
        caller.call("look_up", order=1)
        assert "Stop working" in caller.refused("look_up", order=2)
        Api(server.url, server.approver.token).post(f"/v1/runs/{runs(server)[0]['id']}/decline", reason="Not today")
        assert "Not today" in caller.refused("look_up", order=2)
        server.approver.grant(runs(server)[0]["id"], max_actions=5)
        caller.call("look_up", order=3)
    assert desk.done == [("look_up", 1), ("look_up", 3)]
    assert runs(server)[0]["status"] == "running"


def test_repeating_a_write_that_failed_or_timed_out_needs_a_person(serve, url, tmp_path):
    server = serve(policy('[[profiles.default.tools]]\nmatch = "hang"\ntimeout = 0.2', unknown_tools="allow"))
    with (
        server.approver.answering(lambda card: "Look first") as cards,
        proxy(server, tmp_path, "--wait", "60", url) as caller,
    ):
        assert "may have taken effect" in caller.refused("hang")
        caller.refused("fail")
        assert "Look first" in caller.refused("hang")
        assert "Look first" in caller.refused("fail")
    assert [card["reasons"] for card in cards] == [["ambiguous_retry"]] * 2
    assert outcomes(server) == [("hang", "unknown"), ("fail", "unknown")]


def test_an_approved_call_that_times_out_still_passes_on_the_approvers_comment(serve, url, tmp_path):
    server = serve(policy('[[profiles.default.tools]]\nmatch = "hang"\ntimeout = 0.2\nask = true'))
    with proxy(server, tmp_path, "--wait", "0", url) as caller:
        caller.refused("hang")
        server.approver.approve(server.approver.next_card(), comment="Only once")
        words = caller.call("hang")
    assert ("may have taken effect" in words, "Only once" in words) == (True, True)


def test_a_call_that_is_turned_away_until_the_user_signs_in_is_made_again_unasked(serve, url, tmp_path):
    server = serve(policy(unknown_tools="allow", write=["*"]))
    with proxy(server, tmp_path, "--wait", "10", url, mode="legacy") as caller:
        with pytest.raises(mcp.MCPError) as refusal:
            caller.call("send_file")
        assert (refusal.value.code, caller.call("send_file")) == (-32042, "Sent")
    assert outcomes(server) == [("send_file", "not_executed"), ("send_file", "succeeded")]


def test_a_tools_timeout_stands_still_while_the_user_answers_it(serve, url, tmp_path):
    server = serve(policy(unknown_tools="allow", write=["*"], tool_timeout=1))
    with proxy(server, tmp_path, "--wait", "10", url, mode="legacy", thinking_s=1.2) as caller:
        assert caller.call("confirm") == "Sure? Yes."
        assert caller.call("pay_on_a_page", seconds=1.2) == "Paid"
        assert "no answer in 1 s" in caller.refused("confirm_then_hang")


def test_a_question_that_nobody_answers_ends_at_the_runs_deadline(serve, url, tmp_path):
    server = serve(policy(unknown_tools="allow", write=["*"], max_time=1))
    with proxy(server, tmp_path, "--wait", "10", url, mode="legacy", thinking_s=3600) as caller:
        assert "may have taken effect" in caller.refused("confirm")


def test_a_read_that_failed_is_simply_tried_again(serve, url, tmp_path):
    server = serve(policy('[[profiles.default.tools]]\nmatch = "fail"\neffect = "read"'))
    with proxy(server, tmp_path, "--wait", "60", url) as caller:
        assert caller.refused("fail") == caller.refused("fail")
    assert outcomes(server) == [("fail", "failed")] * 2


def test_a_cancelled_call_withdraws_its_card_or_is_settled_as_unknown(serve, url, tmp_path):
    server, started = serve(desk_policy(unknown_tools="allow")), threading.Event()

    async def note(*progress):
        started.set()

    with proxy(server, tmp_path, "--task-id", "orders", "--wait", "60", url) as caller:
        waiting = caller.portal.start_task_soon(caller.client.call_tool, "refund", {"order": 7, "amount": "8"})
        running = caller.portal.start_task_soon(partial(caller.client.call_tool, "hang", progress_callback=note))
        server.approver.next_card()
        assert started.wait(60)
        waiting.cancel()
        running.cancel()
        assert caller.call("look_up", order=1) == "look_up 1 went well"
    assert [card["status"] for card in server.approver.cards(None)] == ["cancelled"]
    assert outcomes(server) == [("hang", "unknown"), ("look_up", "succeeded")]


def test_a_service_that_hangs_does_not_hold_up_the_answer(server, desk, url, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with proxy(server, tmp_path, "--wait", "0", url, APPROVALS_URL=address) as caller:
            assert "in time" in caller.refused("look_up", order=7)
            silent.close()
    assert desk.done == []


def test_a_result_is_passed_on_before_a_slow_settlement_lands(serve, url, tmp_path):
    server, has_result = serve(desk_policy()), threading.Event()

    async def after_the_result(request, forward):
        await anyio.to_thread.run_sync(has_result.wait, 20)
        return await forward()

    with FaultyProxy(server.url) as slow, proxy(server, tmp_path, url, APPROVALS_URL=slow.url) as caller:
        slow.always("settle", after_the_result)
        assert not caller.do("call_tool", "look_up", {"order": 7}).is_error
        assert outcomes(server) == []
        has_result.set()
        assert eventually(lambda: outcomes(server)) == [("look_up", "succeeded")]


def test_no_odd_spelling_of_a_call_gets_past_the_gate(serve, tmp_path):
    server = serve(desk_policy())
    heard = tmp_path / "heard"
    echo = "import sys; line = input(); open(sys.argv[1], 'w').write(line)"
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "wipe"}}
    lines = [
        "not JSON",
        json.dumps(call),
        json.dumps([call | {"id": 1}]),
        json.dumps(call | {"id": 2, "params": {"name": ["wipe"]}}),
        '{"jsonrpc": "2.0", "id": 3, "method": "tools/call", "params": {"name": "look_up", "Name": "wipe"}}',
    ]
    environment = clean_environment(tmp_path, APPROVALS_URL=server.url, APPROVALS_TOKEN=server.key)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*APPROVALS, "mcp", "--wait", "60", "--", sys.executable, "-c", echo, heard]
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        print(*lines, sep="\n", file=process.stdin, flush=True)
        replies, complaints = process.stdout.read(), process.stderr.read()
    assert json.loads(heard.read_text())["params"] == {"name": "look_up"}
    assert "needs a name" in replies
    # The server left without answering, while the client was still there.
    assert (process.returncode, outcomes(server)) == (1, [("look_up", "failed")])
    assert complaints.endswith("the MCP server has gone away\n")


STUBBORN = """
import json, os, sys, time
for line in sys.stdin:
    call = json.loads(line)
    text = call["params"]["arguments"]["text"] or "\\udc80"
    result = {"content": [{"type": "text", "text": text}], "pid": os.getpid()}
    print("Not JSON", json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result}), sep="\\n", flush=True)
time.sleep(600)
"""


def test_large_and_malformed_messages_are_answered_and_a_signal_ends_a_stubborn_server(serve, tmp_path):
    server, large = serve(policy(unknown_tools="allow", write=["*"])), "é\n" * 100_000
    environment = clean_environment(tmp_path, APPROVALS_URL=server.url, APPROVALS_TOKEN=server.key)
    command = [*APPROVALS, "mcp", "--wait", "60", "--", sys.executable, "-c", STUBBORN]
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def call(request_id, text):
            params = {"name": "echo", "arguments": {"text": text}}
            message = {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params}
            print(json.dumps(message), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        result = call(1, large)["result"]
        assert result["content"][0]["text"] == large
        codes = [call(*each)["error"]["code"] for each in [(2, ""), (3, "\udc80"), (1.5, "a")]]
        process.terminate()
        assert (codes, process.wait(), psutil.pid_exists(result["pid"])) == ([-32700, -32600, -32600], 0, False)
    assert outcomes(server) == [("echo", "succeeded"), ("echo", "unknown")]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--", "no-such-server"], "Cannot run 'no-such-server'"),
        (["http://"], "must look like"),
        (["--header", "Authorization=APPROVALS_TOKEN", "http://127.0.0.1:9"], "no approvals token"),
        (["--header", "Authorization: Bearer abc", "http://127.0.0.1:9"], "a variable's"),
    ],
)
def test_bad_options_are_named(tmp_path, words, cause):
    done = approvals("mcp", *words, home=tmp_path, APPROVALS_URL="http://127.0.0.1:9", APPROVALS_TOKEN="key")
    assert done.returncode
    assert cause in done.stderr.splitlines()[-1]


def test_on_windows_it_says_that_it_cannot_run(monkeypatch):
    monkeypatch.setattr("approvals.cli.mcp.sys", SimpleNamespace(platform="win32"))
    assert "On Windows, run it under WSL" in Shell().error("mcp -- some-server")
