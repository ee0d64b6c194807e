"""A large request is read in a helper process, and one key's slow work leaves the others alone."""

import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from approvals.errors import Unavailable
from approvals.service.fairness.helper_process import MOST_HELPERS, call_in_helper
from approvals.service.permissions.callers import Agent
from approvals.store.tables.runs import Run
from tests.service.jobs import RISKY, WRITE, Job, gist
from tests.web.visitor import signed_in

LARGE = {"text": "line " * 20_000, "password": "hunter2hunter2", "last": "the very end"}


def test_a_large_action_is_judged_masked_shown_whole_and_bound_like_any_other(server):
    job = Job(server)
    assert job.gets("mail", **WRITE, arguments=LARGE | {"cc": "jo@stranger.test"}) == "ask new_recipient"
    asked = job.ask("save", **RISKY, arguments=LARGE)
    assert asked["card"]["action"]["arguments"] == job.card(asked)["action"]["arguments"]
    assert asked["card"]["action"]["arguments"] == LARGE | {"password": "[masked]"}
    assert "the very end" in signed_in(server).text(f"/cards/{asked['card']['id']}")
    job.approve(asked)
    assert job.ask("save", **RISKY, arguments=LARGE | {"password": "another"})["decision"] != "allow"
    assert gist(job.ask("save", **RISKY, arguments=dict(reversed(LARGE.items())))) == "allow"
    assert "nonsense" in job.agent.refused(f"{job.path}/actions", name="save", arguments=LARGE, nonsense=1)["fields"]


def test_a_key_whose_helper_is_busy_holds_up_no_other_key_and_no_cancel(server, tmp_path):
    greedy, other = Job(server), Job(server)
    share = server.service.shares.of(Agent(server.service.read(lambda db: db.require(Run, greedy.run["id"]).key_id)))
    os.mkfifo(gate := tmp_path / "gate")
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, share.in_helper(gate.read_text))
        with gate.open("w"):
            assert other.gets(arguments=LARGE) == "allow"
            assert greedy.gets() == "allow"
            assert greedy.person.post(f"{greedy.path}/cancel")["stop_reason"] == "cancelled"


def test_a_helper_that_dies_or_is_given_up_on_is_replaced():
    async def scenario():
        with pytest.raises(Unavailable, match="Try again"):
            await call_in_helper(os._exit, 1)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.2):
                await asyncio.gather(*(call_in_helper(time.sleep, 600) for _ in range(MOST_HELPERS)))
        async with asyncio.timeout(60):
            assert await call_in_helper(abs, -1) == 1

    asyncio.run(scenario())
