import asyncio
import os
import subprocess
import sys
import uuid

import pytest

from approvals import ApprovalsError, AsyncClient, Client, Pending
from tests.commands import clean_environment


def new_task():
    return uuid.uuid4().hex


def test_a_run_completes_when_its_block_is_left(connect):
    with connect().run() as run:
        assert (run.status, run.mode) == ("running", "normal")
        assert 3000 < run.remaining <= 3600
    assert run.refresh().stop_reason == "completed"


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (KeyError("sk-secret"), "unhandled_error"),
        (KeyboardInterrupt(), "cancelled"),
        (SystemExit(0), "completed"),
        (SystemExit(1), "unhandled_error"),
    ],
)
def test_an_exception_stops_a_run_that_has_no_task_id(connect, error, reason):
    with pytest.raises(type(error)), connect().run() as run:
        raise error
    assert run.stop_reason == reason
    assert "sk-secret" not in run.handoff()["text"]


def test_a_persons_token_makes_plain_requests(connect, server):
    run, person = connect().run(), connect(token=server.approver.token)
    assert person.request("GET", "/v1/cards", params={"run_id": run.id, "status": None})["items"] == []
    assert person.request("post", f"/v1/runs/{run.id}/cancel")["stop_reason"] == "cancelled"


def test_the_environment_may_be_untidy(server, monkeypatch):
    monkeypatch.setenv("APPROVALS_URL", f" {server.url.upper()}/\n")
    monkeypatch.setenv("APPROVALS_TOKEN", f"{server.key}\r\n")
    assert Client().run().status == "running"


def test_one_run_serves_sync_code_and_several_event_loops(server):
    async def expire_and_read(number):
        async with run.as_async().action("look", effect="read", arguments={"number": number}):
            pass

    run = server.client().run()
    asyncio.run(expire_and_read(1))
    asyncio.run(expire_and_read(2))
    run.as_async().as_sync().ask("look", effect="read").settle()
    assert run.data["used"]["actions"] == 3


def test_an_async_client_works_again_after_closing(server):
    async def main():
        async with AsyncClient(server.url, server.key) as client:
            run = await client.run()
        return (await run.refresh()).status

    assert asyncio.run(main()) == "running"


def python(server, code):
    env = os.environ | {"APPROVALS_URL": server.url, "APPROVALS_TOKEN": server.key}
    done = subprocess.run([sys.executable, "-Wdefault", "-c", code], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_a_sync_agent_loads_no_library_but_httptools(server):
    code = "import sys, approvals; print('httptools' in sys.modules); approvals.Client().run(); print(*sys.modules)"
    early, *loaded = python(server, code)
    assert early == "False"
    assert not {"asyncio", "aiohttp", "flask", "sqlalchemy", "pydantic", "msgspec", "click"} & set(loaded)


def test_an_async_client_that_is_never_closed_leaves_no_warning(server):
    code = """
import asyncio, gc, approvals
kept = approvals.AsyncClient()
async def main():
    await kept.run()
    (await approvals.AsyncClient().run()).as_sync()
    gc.collect()
    print((await approvals.AsyncClient().run()).status)
asyncio.run(main())
"""
    assert python(server, code) == ["running"]


def test_forked_workers_do_not_read_each_others_answers(server):
    code = """
import os, approvals
client = approvals.Client()
runs = [client.run(), client.run()]
child = os.fork()
mine = runs[bool(child)].id
right = all(client.attach(mine).id == mine for _ in range(50))
print(right, os.wait()[1]) if child else os._exit(not right)
"""
    assert python(server, code) == ["True", "0"]


@pytest.mark.parametrize("ending", ["sys.exit(0)", "sys.exit(3)"])
def test_a_forked_child_that_exits_ends_neither_the_parents_run_nor_its_action(server, ending):
    code = f"""
import os, sys, approvals
client = approvals.Client()

@approvals.tool(effect="read")
def fork():
    os.wait() if os.fork() else {ending}
    actions = client.request("GET", f"/v1/runs/{{run.id}}/actions")["items"]
    print(run.refresh().status, *[action["outcome"] for action in actions])

with client.run() as run, run.action("outer", effect="read"):
    fork()
print(run.stop_reason)
"""
    assert python(server, code) == ["running", "None", "None", "completed"]


@pytest.mark.parametrize("by_a_child", [False, True])
def test_a_task_stays_live_until_its_card_is_claimed(connect, server, by_a_child):
    task_id = new_task()
    with connect().run(task_id=task_id) as run, pytest.raises(Pending) as pending:
        (connect(token=run.token).run() if by_a_child else run).ask("deploy", wait=0)
    server.approver.approve(pending.value.card)
    with connect().run(task_id=task_id) as run:
        pass
    with connect().run(task_id=task_id) as run:
        run.ask("deploy", wait=0).settle()
    assert run.stop_reason == "completed"


def test_a_card_that_ends_with_its_unnamed_run_says_so(connect):
    with pytest.raises(Pending, match="give a task_id"), connect().run() as run:
        run.ask("deploy", wait=0)


@pytest.mark.parametrize("limits", [{"max_actions": 199}, {"max_cost_usd": "2"}, {"max_time": "5m"}, {"max_tokens": 9}])
def test_a_run_token_refuses_a_limit_that_it_cannot_apply(connect, limits):
    with pytest.raises(ApprovalsError, match=f"Cannot lower {next(iter(limits))}"):
        connect(token=connect().run().token).run(limits=limits).refresh()


def test_a_lower_limit_on_an_open_task_is_warned_of(connect, caplog):
    task_id = new_task()
    for actions in (9, 9, 3):
        connect().run(task_id=task_id, limits={"max_actions": actions, "max_time": "5m", "max_cost_usd": 0.1 + 0.2})
    said = [record.message for record in caplog.records if record.name == "approvals"]
    assert said == [f"Task {task_id} is already open, so its max_actions is not lowered to 3."]


def test_a_client_serves_any_sequence_of_loops_and_leaves_nothing_open(server, tmp_path):
    program = """
import asyncio, gc, approvals
client = approvals.AsyncClient()
async def use():
    print((await client.run()).status)
kept, closed = asyncio.new_event_loop(), asyncio.new_event_loop()
for _ in range(2):
    kept.run_until_complete(use())
    kept.run_until_complete(kept.shutdown_asyncgens())
closed.run_until_complete(use())
closed.close()
asyncio.run(use())
gc.collect()
kept.run_until_complete(use())
"""
    environment = clean_environment(tmp_path, APPROVALS_URL=server.url, APPROVALS_TOKEN=server.key)
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("running\n" * 5, "")
