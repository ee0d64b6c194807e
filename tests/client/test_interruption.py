import asyncio
import os
import signal
import subprocess
import sys

import anyio
import pytest

from approvals import AsyncClient, Pending
from tests.client.faulty_proxy import hang
from tests.http import Api

WRITE = {"effect": "write", "destination": "builds.example.com"}


def card_statuses(server, run):
    return [card["status"] for card in server.approver.cards(None) if card["run_id"] == run.id]


async def cancel_task(work, when):
    task = asyncio.create_task(work())
    await asyncio.to_thread(when)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def cancel_scope(work, when):
    """Unlike a task's cancellation, this also cancels every await that follows."""
    async with anyio.create_task_group() as group:
        group.start_soon(work)
        await asyncio.to_thread(when)
        group.cancel_scope.cancel()


@pytest.fixture(params=[cancel_task, cancel_scope])
def cancelled(request, server, proxy):
    """Starts `work(run)`, cancels it once `when()` holds, and returns the run."""

    async def main(work, when):
        async with AsyncClient(proxy.url, server.key, timeout=60) as client:
            run = await client.run()
            await request.param(lambda: work(run), lambda: proxy.wait_until(when))
        return run

    return lambda work, when: asyncio.run(main(work, when))


def test_ctrl_c_withdraws_the_card(server, proxy):
    run = server.client().run()
    code = "import approvals; approvals.Client(timeout=60).run().ask('deploy')"
    env = os.environ | {"APPROVALS_URL": proxy.url, "APPROVALS_TOKEN": run.token}
    with subprocess.Popen([sys.executable, "-c", code], env=env, stderr=subprocess.PIPE, text=True) as agent:
        proxy.wait_until(lambda: len(proxy.requests("actions")) == 2)
        agent.send_signal(signal.SIGINT)
        assert agent.communicate()[1].endswith("KeyboardInterrupt\n")
    assert card_statuses(server, run) == ["cancelled"]


def test_cancelling_a_wait_withdraws_the_card(cancelled, server, proxy):
    run = cancelled(lambda run: run.ask("deploy"), lambda: len(proxy.requests("actions")) == 2)
    assert card_statuses(server, run) == ["cancelled"]


def test_cancelling_a_held_action_leaves_the_run_nothing_to_stay_open_for(cancelled, server, proxy):
    async def work(run):
        with pytest.raises(Pending):
            await run.ask("first", wait=0, **WRITE, recipients=["jo@vendor.test"])
        await run.ask("second", **WRITE, recipients=["jo@vendor.test"])

    run = cancelled(work, lambda: len(proxy.requests("actions")) == 3)
    server.approver.deny(next(card for card in server.approver.cards() if card["run_id"] == run.id))
    assert Api(server.url, server.key).post(f"/v1/runs/{run.id}/finish", unless_waiting=True)["status"] == "stopped"


def test_an_allow_that_arrives_too_late_is_given_back(cancelled, proxy, recorded):
    allowed = []

    async def hold_reply(request, forward):
        allowed.append(await forward())
        await hang(request, forward)

    proxy.first("actions", hold_reply)
    run = cancelled(lambda run: run.ask("build", **WRITE), lambda: allowed)
    assert recorded(run) == ["not_executed"]


def test_a_write_cancelled_midway_is_unknown_and_its_run_cancelled(cancelled, server, recorded):
    begun = []

    async def work(run):
        async with run, run.action("build", **WRITE):
            begun.append(True)
            await asyncio.Event().wait()

    run = cancelled(work, lambda: begun)
    assert (recorded(run), run.stop_reason) == (["unknown"], "cancelled")


def test_a_cancelled_settlement_still_lands(cancelled, proxy, recorded):
    async def work(run):
        await (await run.ask("build", **WRITE)).settle(reference="b-1")

    proxy.first("settle", hang)
    run = cancelled(work, lambda: proxy.requests("settle"))
    assert recorded(run, "reference") == ["b-1"]
