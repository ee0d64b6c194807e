"""`run.child`, in both clients."""

import asyncio

import pytest

from approvals import Pending, current_run, tool
from tests.policies import policy


def test_a_child_that_leaves_with_a_card_open_comes_back_to_it(connect, server):
    with connect().run() as run:
        with pytest.raises(Pending) as pending, run.child("deployer") as child:
            child.ask("deploy", wait=0)
        server.approver.approve(pending.value.card)
        with run.child("deployer") as again:
            assert again.ask("deploy", wait=0).id == pending.value.action_id
        assert again.stop_reason == "completed"


def test_the_current_run_follows_each_thread_and_task_into_its_own_child(server, background):
    @tool(effect="read", max_cost_usd=1)
    def look_up(number):
        return current_run().data["process"]

    def in_thread(number):
        with run.child(f"thread {number}"):
            return look_up(number)

    async def in_task(number):
        async with run.as_async().child(f"task {number}"):
            await asyncio.sleep(0)
            return look_up(number)

    async def tasks():
        return await asyncio.gather(*map(in_task, range(4)))

    with server.client().run(process="main") as run:
        names = [*background.map(in_thread, range(4)), *asyncio.run(tasks()), look_up(0)]
    assert names == [*(f"{kind} {number}" for kind in ("thread", "task") for number in range(4)), "main"]
    assert run.data["spend"]["settled_usd"] == "9.00"


@pytest.mark.parametrize("answer", ["approve", "deny"])
def test_siblings_that_wait_for_the_same_thing_are_released_by_one_answer(serve, background, answer):
    server = serve(policy(read=["*.example.com"]))
    run = server.client().run()
    askers = [run, *(run.child(f"reader {number}") for number in range(5))]
    asks = [background.submit(each.ask, "fetch", effect="read", destination="new.example.org") for each in askers]
    getattr(server.approver, answer)()

    errors = [getattr(ask.exception(timeout=20), "reason", None) for ask in asks]
    assert (errors, len(server.approver.cards(None))) == ([None if answer == "approve" else "denied"] * 6, 1)
