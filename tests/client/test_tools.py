import asyncio
import inspect

import pytest

from approvals import ApprovalsError, Denied, Pending, current_run, tool


@tool(effect="message", omit=["connection"], wait=0)
def send(connection, body="Hello", **headers):
    """Sends a message."""
    pytest.fail("It ran.")


def test_a_call_is_asked_for_with_its_arguments_by_name(server):
    with server.client().run(), pytest.raises(Pending) as pending:
        send(object(), to="ada@elsewhere.test")
    action = pending.value.card["action"]
    assert (action["name"], action["recipients"]) == ("send", ["ada@elsewhere.test"])
    assert action["arguments"] == {"body": "Hello", "to": "ada@elsewhere.test"}


def test_a_tool_keeps_its_signature_and_docstring():
    assert (str(inspect.signature(send)), send.__doc__) == ("(connection, body='Hello', **headers)", "Sends a message.")


def test_a_tool_does_not_run_outside_a_run(server):
    with server.client().run() as outer:
        with server.client().run() as inner:
            assert current_run().id == inner.id
        assert current_run().id == outer.id
    with pytest.raises(ApprovalsError, match="No run"):
        send(None)


def test_a_wrong_call_or_a_misspelt_omission_is_caught_before_asking(server, recorded):
    with server.client().run() as run, pytest.raises(TypeError, match="connection"):
        send()
    assert recorded(run) == []
    with pytest.raises(TypeError, match="pasword"):
        tool(omit=["pasword"])(lambda password: None)


def test_costs_come_from_the_arguments_and_the_result(server, background):
    run = server.client().run()

    @tool(run=run, effect="read", max_cost_usd=lambda call: call["pages"], settle=lambda cost: {"cost_usd": cost})
    def crawl(pages):
        assert run.data["spend"]["reserved_usd"] == "3.00"
        return 0.1 * pages

    assert background.submit(crawl, 3).result() == 0.1 * 3
    assert run.data["spend"]["settled_usd"].startswith("0.30")


def test_work_that_succeeded_is_recorded_even_if_its_report_is_broken(server, recorded):
    with server.client().run() as run, pytest.raises(KeyError):
        tool(name="look", effect="read", settle=lambda result: result["cost"])(lambda: {})()
    assert recorded(run) == ["succeeded"]


@pytest.mark.parametrize("error", [KeyError(), StopIteration()])
def test_a_tools_own_error_reaches_its_caller(server, recorded, error):
    @tool(effect="read")
    def look():
        raise error

    with server.client().run() as run, pytest.raises(type(error)):
        look()
    assert recorded(run) == ["failed"]


def test_sync_and_async_tools_share_an_async_run(server, recorded):
    @tool
    async def deploy(version):
        return version

    @tool(effect="read")
    def look():
        return "seen"

    async def decide(card):
        allowed = card["action"]["arguments"] == {"version": 1}
        (server.approver.approve if allowed else server.approver.deny)(card)

    async def main():
        async with server.async_client(on_pending=decide).run() as run:
            return run, await asyncio.gather(deploy(1), deploy(2), asyncio.to_thread(look), return_exceptions=True)

    run, (first, second, third) = asyncio.run(main())
    assert (first, type(second), third) == (1, Denied, "seen")
    assert recorded(run).count("succeeded") == 2


def test_work_that_would_run_after_its_settlement_is_refused(server, recorded):
    async def later(action):
        pytest.fail("It ran.")

    with pytest.raises(TypeError, match="generator"):
        tool(lambda: (yield))
    run = server.client().run()
    with pytest.raises(ApprovalsError, match="AsyncClient"):
        run.retry("look", later, effect="read")
    assert recorded(run) == ["failed"]
