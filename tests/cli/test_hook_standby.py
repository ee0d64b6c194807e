"""The installed hook as Claude Code runs it, with the standby processes that answer for it."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from tests.cli.hook_host import InstalledHost, denial
from tests.cli.test_hook import ASK_TO_PUSH, listed
from tests.policies import policy


@pytest.fixture
def server(serve):
    return serve(policy(ASK_TO_PUSH, max_actions=100))


@pytest.fixture
def host(server, tmp_path):
    with InstalledHost(server.url, server.key, tmp_path) as host:
        assert host.send("UserPromptSubmit") == {}
        yield host
        left = standbys(host)
    # Ending the session ends them.
    for process in left:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                with suppress(psutil.TimeoutExpired):
                    process.wait(0.05)


def standbys(host):
    found = psutil.process_iter(["cmdline"])
    return [one for one in found if {"--standby", host.url} <= set(one.info["cmdline"] or ())]


def only_by_standby(host):
    """Takes away the part of each command that answers by itself."""
    for handler in host.handlers.values():
        handler["command"] = " || ".join([handler["command"].split(" || ")[0]] * 30)


def test_a_standby_asks_passes_on_a_comment_settles_and_denies_in_an_outage(host, server, agent):
    only_by_standby(host)
    call = host.call("Bash", command="git push")
    with host.start(host.event("PreToolUse", **call)) as hook:
        server.approver.approve(comment="Only this once")
        assert "Only this once" in json.loads(hook.stdout.read())["hookSpecificOutput"]["additionalContext"]
    assert host.send("PostToolUse", **call, tool_response="é" * 1_000_000) == {}
    assert listed(agent, "outcome") == [("succeeded",)]
    server.stop()
    reason, stops = denial(host.ask("Bash", command="ls"))
    assert ("No answer" in reason, stops) == (True, True)


def test_other_calls_go_on_while_one_waits_whose_card_is_withdrawn_if_its_hook_is_killed(host, server):
    with host.start(host.event("PreToolUse", **host.call("Bash", command="git push"))) as hook:
        server.approver.next_card()
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(lambda name: host.ask("Read", file_path=name), "abc")) == [{}] * 3
        os.killpg(hook.pid, signal.SIGKILL)
    while server.approver.cards():
        pass
    assert [card["status"] for card in server.approver.cards(None)] == ["cancelled"]


def test_a_standby_that_is_killed_denies_its_call_and_is_replaced(host, server):
    with host.start(host.event("PreToolUse", **host.call("Bash", command="git push"))) as hook:
        server.approver.next_card()
        for process in standbys(host):
            process.kill()
        assert "standby" in denial(json.loads(hook.stdout.read()))[0]
    assert host.ask("Read", file_path="a") == {}
    only_by_standby(host)
    assert host.ask("Read", file_path="b") == {}


def test_a_standby_does_not_answer_for_another_token(host, monkeypatch):
    with monkeypatch.context() as changes:
        changes.setitem(host.environment, "APPROVALS_TOKEN", "another")
        assert "token" in denial(host.ask("Read", file_path="a"))[0]
        host.send("SessionEnd")
