import asyncio
from pathlib import Path

import pytest

from approvals import Denied, RunStopped
from approvals.testing import TestServer

DEPLOY = {"effect": "write", "environment": "production"}


def test_a_test_server_ignores_the_environment_and_leaves_nothing_behind(monkeypatch, tmp_path):
    monkeypatch.setenv("APPROVALS_DATABASE_URL", f"sqlite:///{tmp_path}/real.db")
    with TestServer() as server, server.client().run("default") as run, run.action("look_up", effect="read"):
        folder = Path(server.environ["APPROVALS_DATA_DIR"])
        assert folder.exists()

    assert (folder.exists(), list(tmp_path.iterdir())) == (False, [])


def test_a_script_answers_each_card(server):
    script = {"deploy": True, "drop": "Never on a Friday"}
    with server.approver.answering(lambda card: script[card["action"]["name"]]) as seen, server.client().run() as run:
        run.ask("deploy", **DEPLOY)
        with pytest.raises(Denied, match="Friday"):
            run.ask("drop", **DEPLOY)

    assert [card["action"]["name"] for card in seen] == list(script)


def test_a_script_that_fails_frees_the_agent_and_fails_the_test(server):
    with pytest.raises(ZeroDivisionError), server.approver.answering(lambda _: 1 / 0), pytest.raises(RunStopped):
        server.client().run().ask("deploy", **DEPLOY)


def test_a_test_can_pass_the_deadline_and_grant_a_fresh_run(server):
    async def pick_up():
        async with server.async_client().run(task_id="task") as run:
            return run.id

    with pytest.raises(RunStopped), server.client().run(task_id="task") as run:
        server.advance(600)
        run.ask("look_up", effect="read")
    granted = server.approver.grant(run.id, "Go on", max_actions=2)

    assert (asyncio.run(pick_up()), granted["limits"]["max_actions"]) == (granted["id"], 2)


def test_waiting_for_a_card_that_never_comes_ends(server):
    with pytest.raises(TimeoutError, match="no card"):
        server.approver.next_card(timeout=0.01)
