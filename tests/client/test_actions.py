import threading
from decimal import Decimal

import pytest

from approvals import ApprovalsError, Pending, RunStopped

WRITE = {"effect": "write", "destination": "builds.example.com"}


def test_an_allowed_action_runs_and_settles_its_real_cost(connect, recorded):
    with connect().run() as run:
        with run.action("build", **WRITE, max_cost_usd=Decimal("8.50"), model=None) as action:
            assert (action.timeout, run.data["spend"]["remaining_usd"]) == (60, "3.50")
            action.settle(cost_usd=Decimal("6.20"), reference=41)
        assert run.data["spend"]["remaining_usd"] == "5.80"
    assert recorded(run, "reference") == ["41"]


def test_a_waiting_action_logs_its_card_and_runs_once_approved(connect, server, proxy, background, caplog):
    run = connect(proxy).run()
    asked = background.submit(run.ask, "deploy", **WRITE)
    proxy.wait_until(lambda: len(proxy.requests("actions")) == 2)
    (card,) = [card for card in server.approver.cards() if card["run_id"] == run.id]
    assert card["url"] in caplog.text
    assert not asked.done()
    server.approver.approve(card)
    assert asked.result().id
    assert len({seen.key for seen in proxy.requests("actions")}) == 1


def test_parallel_callers_get_exactly_what_fits(connect, background):
    run = connect(timeout=60).run(limits={"max_actions": 10})
    start = threading.Barrier(30)

    def call(number):
        start.wait()
        with run.action("look", effect="read", arguments={"number": number}):
            pass

    errors = [type(call.exception()) for call in [background.submit(call, number) for number in range(30)]]
    assert (errors.count(type(None)), errors.count(RunStopped), run.stop_reason) == (10, 20, "action_limit")


def test_arguments_that_are_not_json_reach_the_card(connect):
    with pytest.raises(Pending) as pending:
        connect().run().ask("deploy", wait=0, arguments={"ratio": float("inf"), "zones": {"b", "a"}, "raw": "\0"})
    assert pending.value.card["action"]["arguments"] == {
        "ratio": "inf",
        "zones": ["a", "b"],
        "raw": {"escaped": r"'\x00'"},
    }


def test_a_forgotten_with_is_warned_of_at_its_line(server):
    run = server.client().run()
    for forget in (run.action, run.as_async().action, server.async_client().run):
        with pytest.warns(RuntimeWarning, match="was never (entered|awaited)") as caught:
            forget("drop_db")
        assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("length", ["5s", float("nan"), True])
def test_a_length_of_time_that_is_no_number_is_named_before_anything_is_asked(connect, recorded, length):
    run = connect().run()
    for name, attempt in [
        ("wait", lambda: run.ask("look", effect="read", wait=length)),
        ("interval", lambda: run.poll("check", lambda action: None, interval=length)),
        ("timeout", lambda: run.wait_for_grant(length)),
        ("retry_for", lambda: connect(retry_for=length)),
    ]:
        with pytest.raises(ApprovalsError, match=f"{name} must be a number of seconds"):
            attempt()
    assert recorded(run) == []
