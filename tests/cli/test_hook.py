import json
import subprocess
import sys
from types import SimpleNamespace

import openai
import pytest

from approvals import Denied, Pending, RunStopped
from tests.adapters.agent_setup import Driver
from tests.adapters.contract import Resume, Stops, Tools
from tests.adapters.plain_loop import chat, plain_loop
from tests.cli.hook_host import Host, QuickHost, denial
from tests.commands import APPROVALS, clean_environment
from tests.policies import policy
from tests.ports import silent_url

ASK_TO_PUSH = '[[profiles.default.tools]]\nmatch = "Bash"\nwhere = { command = "git push*" }\nask = true'


@pytest.fixture
def server(serve, tmp_path):
    return serve(policy(ASK_TO_PUSH, write=[str(tmp_path)], blocked=["/*/secrets", "evil.test"], max_actions=100))


@pytest.fixture
def host(server, tmp_path):
    return Host(server.url, server.key, tmp_path, "--wait", "0")


@pytest.fixture
def quick(server, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".local/state"))
    return QuickHost(server.url, server.key, tmp_path)


def latest_run(agent):
    return agent.get("/v1/runs")["items"][0]


def listed(agent, *fields):
    actions = agent.get(f"/v1/runs/{latest_run(agent)['id']}/actions")["items"]
    return [tuple(action[field] for field in fields) for action in actions]


def cancel_and_grant(server, person):
    run_id = latest_run(person)["id"]
    person.post(f"/v1/runs/{run_id}/cancel")
    server.approver.grant(run_id)


class HookDriver(Driver):
    tool_prefix = "mcp__desk__"
    down = RunStopped
    sees_words = False  # This host keeps no transcript.

    def converse(self, setup):
        host = Host(setup.server.url, setup.run.token, setup.folder)

        def call_tool(call_id, name, arguments):
            call = {"tool_name": name, "tool_input": arguments, "tool_use_id": call_id}
            answer = host.send("PreToolUse", **call)
            if "permissionDecision" in (said := answer.get("hookSpecificOutput", {})):
                reason, stops = denial(answer)
                if stops:
                    raise RunStopped(reason)
                return reason
            call["tool_input"] = said.get("updatedInput", arguments)
            result = setup.desk.do(name.removeprefix(self.tool_prefix), **call["tool_input"])
            assert host.send("PostToolUse", **call, tool_response=result) == {}
            return result + said.get("additionalContext", "")

        with openai.OpenAI(base_url=setup.models.openai_url, api_key=setup.models.api_key, max_retries=0) as model:
            return plain_loop(chat(model), call_tool)


class TestContract(Tools, Resume, Stops):
    @pytest.fixture
    def driver(self):
        return HookDriver()


def test_an_allowed_call_is_left_to_the_host_in_a_run_that_says_model_spend_is_unmetered(host, agent):
    assert host.ask("Bash", command="ls") == {}
    run = latest_run(agent)
    assert run["task_id"] == "claude-code:s1"
    assert "model spend is not metered" in run["purpose"]


def test_built_in_tools_state_their_effect_and_destination(quick, agent, tmp_path):
    quick.use("Read", file_path="/etc/hosts")
    quick.use("Grep", pattern="x")
    quick.use("Edit", file_path="src/../a.py", old_string="a", new_string="b")
    quick.use("NotebookEdit", notebook_path=str(tmp_path / "n.ipynb"))
    quick.use("WebFetch", url="https://docs.example.com/a")
    quick.use("Bash", command="make")
    quick.use("TodoWrite", todos=[])
    assert listed(agent, "effect", "destination") == [
        ("read", "/etc/hosts"),
        ("read", str(tmp_path)),
        ("write", str(tmp_path / "a.py")),
        ("write", str(tmp_path / "n.ipynb")),
        ("read", "https://docs.example.com/a"),
        ("write", None),
        ("read", None),
    ]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Glob", {"pattern": "/srv/secrets/*"}),
        ("Glob", {"pattern": "secrets/**/*.pem", "path": "/srv"}),
        ("Glob", {"pattern": "../secrets/*.{pem,key}", "path": "/srv/app"}),
        ("Glob", {"pattern": "~/secrets/key"}),
        ("Glob", {"pattern": "/home/*/secrets/*"}),
        ("Grep", {"pattern": "key", "glob": "/secrets/*"}),
        ("Grep", {"pattern": "key", "glob": "*.pem *.key", "path": "secrets"}),
        ("Monitor", {"description": "Watch", "ws": {"url": "wss://evil.test/events"}}),
        ("Workflow", {"scriptPath": "secrets/flow.js"}),
        ("EnterWorktree", {"path": "/srv/secrets"}),
    ],
)
def test_a_blocked_place_is_found_wherever_a_tools_input_names_it(quick, tool, arguments):
    with pytest.raises(Denied) as refusal:
        quick.ask(tool, **arguments)
    assert refusal.value.reason == "blocked"


def test_searches_look_ups_and_housekeeping_need_nobody(quick, agent, tmp_path):
    quick.use("Glob", pattern="**/*.py")
    quick.use("Glob", pattern="/*")
    quick.use("Grep", pattern="secrets", glob="!secrets")
    quick.use("Monitor", description="Watch", ws={"url": "wss://ci.example.com/events"})
    quick.use("RemoteTrigger", action="list")
    quick.use("TaskStop", task_id="1")
    quick.use("EnterWorktree", name="fix")
    assert listed(agent, "effect", "destination") == [
        ("read", str(tmp_path)),
        ("read", "/"),
        ("read", str(tmp_path)),
        ("read", "wss://ci.example.com/events"),
        ("read", None),
        ("read", None),
        ("write", str(tmp_path)),
    ]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Agent", {"prompt": "Deploy", "isolation": "remote"}),
        ("RemoteTrigger", {"action": "run", "trigger_id": "1"}),
        ("Artifact", {"file_path": "report.html"}),
        ("Projects", {"method": "project_delete", "path": "notes.md"}),
        ("ExitWorktree", {"action": "remove", "discard_changes": True}),
    ],
)
def test_what_runs_elsewhere_publishes_or_discards_work_is_put_to_a_person(quick, tool, arguments):
    with pytest.raises(Pending):
        quick.ask(tool, **arguments)


def test_a_link_leads_neither_out_of_the_scope_nor_into_a_blocked_place(host, server, tmp_path):
    (tmp_path / "out").symlink_to("/srv")
    assert "forbids" in denial(host.ask("Read", file_path="out/secrets/key"))[0]
    assert not denial(host.ask("Write", file_path="out/app.py", content=""))[1]
    card = server.approver.next_card()
    assert (card["reasons"], card["action"]["destination"]) == (["new_destination"], "/srv/app.py")


@pytest.mark.parametrize("tool", ["mcp__github__get_issue", "NextYearsTool"])
def test_a_tool_that_nobody_has_described_is_put_to_a_person(host, server, tool):
    denial(host.ask(tool))
    assert server.approver.next_card()["reasons"] == ["unknown_tool"]


def test_a_call_that_outlasts_the_wait_is_denied_and_its_retry_claims_the_approval(host, server):
    reason, stops = denial(host.ask("Bash", command="git push", description="Push"))
    card = server.approver.approve()
    assert card["url"] in reason
    assert not stops
    assert host.ask("Bash", command="git push", description="Push, now that it is approved") == {}
    assert len(server.approver.cards(None)) == 1


def test_a_call_that_the_host_abandons_is_denied_and_its_card_withdrawn(host, server, tmp_path):
    environment = clean_environment(tmp_path, APPROVALS_URL=server.url, APPROVALS_TOKEN=server.key)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*APPROVALS, "hook"], env=environment, **pipes) as hook:
        hook.stdin.write(host.event("PreToolUse", **host.call("Bash", command="git push")))
        hook.stdin.close()
        server.approver.next_card()
        hook.terminate()
        denial(json.loads(hook.stdout.read()))
    assert [card["status"] for card in server.approver.cards(None)] == ["cancelled"]


def test_editing_testing_and_reading_back_is_never_taken_for_a_loop(quick, agent):
    for _ in range(6):
        for old, new in ("ab", "ba"):
            quick.use("Edit", "ok", file_path="a.py", old_string=old, new_string=new)
            quick.use("Read", "the same", file_path="b.py")
            quick.use("Bash", "1 failed", command="pytest")
    for number in range(6):
        quick.use("Read", f"{number} lines", file_path="log")
        quick.use("TaskOutput", "running", task_id="1")
    for number in range(6):
        quick.prompt_id = f"prompt {number}"
        quick.use("Bash", "clean", command="git status")
    assert set(listed(agent, "outcome")) == {("succeeded",)}


def test_the_same_call_with_the_same_result_does_stop_the_run(quick):
    for number in range(3):
        quick.use("Glob", {"filenames": [], "durationMs": number}, pattern="*.rs")
    with pytest.raises(RunStopped) as stop:
        quick.use("Glob", pattern="*.rs")
    assert stop.value.reason == "no_progress"


def test_the_conversation_goes_on_after_a_grant_and_may_make_an_earlier_edit_again(quick, server, person):
    quick.use("Write", file_path="a.py", content="x")
    cancel_and_grant(server, person)
    quick.use("Write", file_path="a.py", content="x")
    assert latest_run(person)["parent_id"]
    assert listed(person, "outcome") == [("succeeded",)]


def test_a_declined_grant_ends_the_turn_with_the_approvers_reason(quick, person):
    quick.use("Read", file_path="a.py")
    run_id = latest_run(person)["id"]
    person.post(f"/v1/runs/{run_id}/cancel")
    person.post(f"/v1/runs/{run_id}/decline", reason="Not today")
    with pytest.raises(RunStopped, match=r"declined.*Not today"):
        quick.use("Read", file_path="a.py")


def test_each_way_that_a_call_can_end_is_settled_as_what_is_known(quick, agent, tmp_path):
    exited, interrupted, refused, lost = calls = [quick.call("Bash", command=f"step {number}") for number in range(4)]
    for call in calls:
        quick.send("PreToolUse", **call)
    quick.send("PostToolUseFailure", **exited, error="Exit code 2\nNo such file", is_interrupt=False)
    quick.send("PostToolUseFailure", **interrupted, error="Exit code 130", is_interrupt=True)
    quick.send("PostToolBatch", tool_calls=[exited, interrupted, refused, quick.call("Bash", command="denied")])
    assert listed(agent, "outcome")[calls.index(lost)] == (None,)
    quick.send("SessionEnd")
    assert listed(agent, "outcome") == [("failed",), ("unknown",), ("not_executed",), ("unknown",)]
    assert latest_run(agent)["status"] == "running"
    assert list((tmp_path / ".local/state/approvals/claude-code").iterdir()) == []


def test_a_retry_waits_for_word_that_the_host_refused_the_first_attempt(quick, agent, monkeypatch):
    refused = quick.call("Bash", command="make")
    quick.send("PreToolUse", **refused)
    late = "approvals.adapters.claude_code.hook.sleep"
    monkeypatch.setattr(late, lambda seconds: quick.send("PostToolBatch", tool_calls=[refused]))
    quick.ask("Bash", command="make")
    assert listed(agent, "outcome") == [("not_executed",), (None,)]


def test_only_a_call_that_needs_a_card_waits_for_the_models_words(quick, server, agent, tmp_path, monkeypatch):
    transcript, push = tmp_path / "transcript.jsonl", quick.call("Bash", command="git push")
    transcript.touch()
    blocks = [{"type": "text", "text": "The tests pass."}, {"type": "tool_use", "id": push["tool_use_id"]}]
    said = json.dumps({"type": "assistant", "message": {"id": "m1", "content": blocks}}) + "\n"
    clock = SimpleNamespace(monotonic=lambda: 0, sleep=lambda seconds: transcript.write_text(said) and clock.fail())
    monkeypatch.setattr("approvals.adapters.claude_code.transcript.time", clock)
    quick.send("PreToolUse", **quick.call("Bash", command="make"), transcript_path=str(transcript))
    assert transcript.read_text() == ""
    clock.sleep = lambda seconds: transcript.write_text(said)
    with pytest.raises(Pending):
        quick.send("PreToolUse", **push, transcript_path=str(transcript))
    assert server.approver.approve()["justification"] == "The tests pass."
    quick.send("PreToolUse", **quick.call("Bash", command="git push"), transcript_path=str(transcript))
    assert listed(agent, "status") == [("allowed",)] * 2


def test_a_call_that_ran_during_an_outage_is_not_later_taken_for_a_refused_one(host, quick, server, agent):
    call = quick.call("Bash", command="make")
    quick.send("PreToolUse", **call)
    server.stop()
    assert "not recorded" in host.send("PostToolUse", **call, tool_response="made")["systemMessage"]
    server.start()
    quick.send("PostToolBatch", tool_calls=[call])
    assert listed(agent, "outcome") == [("succeeded",)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ("[]", "only these events"),
        ('{"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/", "tool_name": "Bash"}', "tool_input"),
    ],
)
def test_bad_input_is_denied_with_its_cause(host, text, cause):
    assert cause in denial(host.send_text(text))[0]


def test_its_own_failures_deny_and_end_the_loop(host, agent, tmp_path):
    assert denial(host.ask("Write", content="no path"))[1]
    host.token = ""
    assert "APPROVALS_TOKEN" in denial(host.ask("Bash", command="ls"))[0]
    assert listed(agent, "name") == []


def test_a_service_that_hangs_is_a_denial(tmp_path):
    with silent_url() as address:
        host = Host(address, "key", tmp_path)
        reason, stops = denial(host.ask("Bash", command="ls"))
    assert "No answer" in reason
    assert stops


def test_a_hook_that_is_stuck_denies_by_itself(tmp_path):
    short = "import approvals.cli.hook as hook; hook.answering.SPARE_S = 0; hook.command(['--wait', '0.05'])"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", short], env=clean_environment(tmp_path), **pipes) as never_fed:
        assert "in time" in denial(json.loads(never_fed.stdout.read()))[0]


def test_it_loads_nothing_heavy(host, server, tmp_path):
    environment = clean_environment(tmp_path, APPROVALS_URL=server.url, APPROVALS_TOKEN=server.key)
    event = host.event("PreToolUse", **host.call("Bash", command="ls"))
    command = [sys.executable, "-X", "importtime", "-m", "approvals", "hook"]
    done = subprocess.run(command, input=event, env=environment, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.stdout, "click" in loaded) == ("{}\n", True)
    assert not loaded & {"asyncio", "aiohttp", "pydantic", "msgspec", "sqlalchemy", "flask", "mcp"}


def test_a_prompt_is_refused_for_a_profile_that_cannot_be_opened_unless_the_run_is_open_already(server, tmp_path):
    def answer(token, profile):
        return Host(server.url, token, tmp_path, "--profile", profile).send("UserPromptSubmit")

    assert answer(server.key, "Default") == answer(server.client().run().token, "codng") == {}
    assert answer(server.key, "codng")["decision"] == "block"
