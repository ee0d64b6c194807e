"""What every way of connecting promises. A test class inherits the parts that apply, and supplies `driver`:

class TestMine(Tools, Resume, Stops, Models):
    driver = driving(MyDriver())
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from decimal import Decimal

import pytest

from approvals.clock import Clock
from tests.adapters.scene import Desk, Scene, desk_policy
from tests.fakes.models import Failure, FakeModels, Reply, ToolCall, Usage
from tests.http import Api
from tests.ports import refusing_url

TASK = "orders-of-the-day"


def driving(driver):
    return pytest.fixture(lambda self: driver, name="driver")


def open_run(server):
    return server.client(retry_for=0, persist_for=0).run(task_id=TASK)


def cancel(scene):
    Api(scene.server.url, scene.server.approver.token).post(f"/v1/runs/{scene.run.id}/cancel")


def spend(scene):
    return scene.run.refresh().data["spend"]


def actions(scene, kind):
    listed = Api(scene.server.url, scene.server.key).get(f"/v1/runs/{scene.run.id}/actions")["items"]
    return [action for action in listed if action["kind"] == kind]


def told(scene):
    """The tool results in the model's last request."""
    return [str(result) for result in scene.models.requests[-1].tool_results]


@contextmanager
def conversing(driver, scene, *more):
    """The conversation, in the background. A failing test ends it, rather than leave it waiting on a card."""
    with ThreadPoolExecutor(1) as background:
        try:
            yield background.submit(driver.converse, scene, *more)
        except BaseException:
            cancel(scene)
            raise


class Staged:
    @pytest.fixture
    def stage(self, serve, driver, tmp_path):
        """`stage(*the model's steps, **profile keys)`"""
        with ExitStack() as parts:

            def set_up(*steps, frozen=True, **keys):
                models, desk = parts.enter_context(FakeModels(*steps)), parts.enter_context(Desk())
                server = serve(desk_policy(**keys), settings=driver.settings(models), clock=None if frozen else Clock())
                return Scene(server, open_run(server), models, desk, tmp_path)

            yield set_up

    @pytest.fixture
    def refund(self, driver):
        return lambda order, amount="1", **id_: ToolCall(
            f"{driver.tool_prefix}refund", {"order": order, "amount": amount}, **id_
        )

    @pytest.fixture
    def look_up(self, driver):
        return lambda order, **id_: ToolCall(f"{driver.tool_prefix}look_up", {"order": order}, **id_)


class Tools(Staged):
    """For whatever gates tool calls."""

    def test_allowed_tools_run_and_are_settled(self, driver, stage, look_up, refund):
        scene = stage(look_up(7), refund(7))
        assert driver.converse(scene) == "Done."
        assert scene.desk.done == [("look_up", 7), ("refund", 7)]
        assert "refund 7 went well" in told(scene)[1]
        assert [action["outcome"] for action in actions(scene, "tool")] == ["succeeded"] * 2
        assert spend(scene)["reserved_usd"] == "0.00"
        assert scene.server.approver.cards(None) == []

    def test_a_tool_waits_for_its_approval_and_runs_once(self, driver, stage, refund):
        scene = stage(refund(7, "8"))
        with conversing(driver, scene) as conversation:
            card = scene.server.approver.next_card()
            assert (card["action"]["arguments"], scene.desk.done) == ({"order": 7, "amount": "8"}, [])
            scene.server.approver.approve(card)
        assert (conversation.result(), scene.desk.done) == ("Done.", [("refund", 7)])

    def test_a_denial_reaches_the_model_with_the_comment_and_the_run_goes_on(self, driver, stage, look_up, refund):
        scene = stage(refund(7, "8"), refund(8, "8"), look_up(7))
        with scene.server.approver.answering(lambda card: "Offer a voucher instead"):
            assert driver.converse(scene) == "Done."
        assert scene.desk.done == [("look_up", 7)]
        assert ["Offer a voucher instead" in result for result in told(scene)] == [True, True, False]

    def test_a_card_that_expires_lets_nothing_run(self, driver, stage, refund):
        scene = stage(refund(7, "8"))
        with conversing(driver, scene) as conversation:
            scene.server.approver.next_card()
            scene.server.advance(600)
        with suppress(driver.stopped):
            conversation.result()
        assert scene.desk.done == []
        assert [card["status"] for card in scene.server.approver.cards(None)] == ["expired"]

    def test_parallel_calls_get_exactly_what_the_cap_allows(self, driver, stage, refund):
        scene = stage([refund(order) for order in range(8)])
        assert driver.converse(scene) == "Done."
        assert len(scene.desk.done) == 3
        assert sorted("went well" in result for result in told(scene)) == [False] * 5 + [True] * 3

    def test_no_tool_runs_while_the_service_is_down(self, driver, stage, refund):
        scene = stage(lambda request: scene.server.stop() or refund(7))
        with suppress(driver.down):
            driver.converse(scene)
        assert scene.models.requests
        assert scene.desk.done == []

    def test_a_call_id_that_comes_again_with_other_arguments_is_another_write(self, driver, stage, refund):
        scene = stage(refund(7, id="call_0"), "Done.", refund(8, id="call_0"))
        driver.converse(scene)
        driver.converse(scene)
        assert scene.desk.done == [("refund", 7), ("refund", 8)]


class Resume(Staged):
    """For whatever gates tool calls and can tell a repeated call from a new one."""

    def test_a_resumed_call_gets_the_answer_already_given_and_no_second_card(self, driver, stage, refund):
        call = refund(7, "8")
        scene = stage(call, "Done.", call)
        with conversing(driver, scene) as first:
            card = scene.server.approver.next_card()
            scene.server.approver.deny(card, "Not today")
        first.result()
        scene.run = open_run(scene.server)
        assert driver.converse(scene) == "Done."
        assert "Not today" in told(scene)[0]
        assert (len(scene.server.approver.cards(None)), scene.desk.done) == (1, [])

    def test_a_granted_run_repeats_no_finished_write_and_no_card(self, driver, stage, refund):
        finished, unfinished = refund(7, "8"), refund(8)
        scene = stage(finished, "Done.", finished, unfinished)
        with scene.server.approver.answering(lambda card: True) as cards:
            driver.converse(scene)
            cancel(scene)
            scene.server.approver.grant(scene.run.id, "Finish it")
            scene.run = open_run(scene.server)
            assert driver.converse(scene) == "Done."
        assert (scene.desk.done, len(cards)) == ([("refund", 7), ("refund", 8)], 1)
        assert "already" in told(scene)[0].lower()


class Stops(Staged):
    """For whatever gates tool calls and can end the agent's loop."""

    def test_a_stop_at_a_tool_ends_the_loop(self, driver, stage, look_up):
        scene = stage(*[look_up(order) for order in range(6)], max_tool_calls=1)
        with pytest.raises(driver.stopped):
            driver.converse(scene)
        assert (scene.desk.done, len(scene.models.requests)) == ([("look_up", 0)], 2)
        assert scene.run.refresh().stop_reason == "tool_call_limit"

    def test_an_outage_ends_the_loop(self, driver, stage, look_up):
        scene = stage(lambda request: scene.server.stop() or look_up(0), *[look_up(order) for order in range(1, 6)])
        with pytest.raises(driver.down):
            driver.converse(scene)
        assert (scene.desk.done, len(scene.models.requests)) == ([], 1)


class Models(Staged):
    """For whatever gates model calls. Run it with a driver that streams, and with one that does not."""

    def test_a_model_call_reserves_more_than_it_uses_and_settles_what_it_used(self, driver, stage):
        during = []
        scene = stage(lambda request: during.append(spend(scene)) or Reply("Done.", usage=Usage(1200, 4000)))
        assert driver.converse(scene) == "Done."
        assert Decimal("0.0412") < Decimal(during[0]["reserved_usd"]) < 2
        after = spend(scene)
        assert (after["settled_usd"], after["reserved_usd"], after["estimated"]) == ("0.0412", "0.00", False)
        assert (scene.run.data["used"]["tokens"], scene.run.data["used"]["model_calls"]) == (5200, 1)

    def test_a_model_call_that_may_not_fit_is_put_to_a_person_first(self, driver, stage):
        scene = stage(max_cost_usd="0.001")
        with scene.server.approver.answering(lambda card: "Too dear") as cards, pytest.raises(driver.model_denied) as e:
            driver.converse(scene)
        assert ([card["reasons"] for card in cards], scene.models.requests) == ([["over_budget"]], [])
        assert "Too dear" in str(e.value)
        assert "these orders" not in str(cards)

    def test_a_stop_at_a_model_call_ends_the_loop(self, driver, stage, look_up):
        scene = stage(*[look_up(order) for order in range(6)], max_model_calls=2)
        with pytest.raises(driver.stopped):
            driver.converse(scene)
        assert (len(scene.models.requests), scene.run.refresh().stop_reason) == (2, "model_call_limit")

    def test_no_model_is_called_while_the_service_is_down(self, driver, stage):
        scene = stage()
        scene.server.stop()
        with pytest.raises(driver.down):
            driver.converse(scene)
        assert scene.models.requests == []

    def test_a_call_that_the_provider_refuses_costs_nothing(self, driver, stage):
        scene = stage(Failure(400))
        with pytest.raises(driver.model_failed):
            driver.converse(scene)
        assert [action["outcome"] for action in actions(scene, "model")] == ["failed"]
        assert (spend(scene)["settled_usd"], spend(scene)["reserved_usd"]) == ("0.00", "0.00")

    def test_a_call_that_breaks_off_is_charged_its_reservation_as_an_estimate(self, driver, stage):
        during = []
        scene = stage(lambda request: during.append(spend(scene)) or Reply("Half an answer", midway="cut"))
        with pytest.raises(driver.model_failed):
            driver.converse(scene)
        after = spend(scene)
        assert Decimal(after["settled_usd"]) + Decimal(after["reserved_usd"]) == Decimal(during[0]["reserved_usd"]) > 0
        assert after["estimated"]


class Framework(Staged):
    """For an adapter that sees tools and models in its own process. `converse` also takes `tools` and its options."""

    def test_a_card_left_open_is_claimed_by_the_agent_that_resumes(self, driver, stage, refund):
        call, declare = refund(7), {"refund": {"wait": 0, "max_cost_usd": lambda arguments: arguments["order"]}}
        scene = stage(call, "Done.", call, "Done.", call)
        for _ in range(2):
            driver.converse(scene, declare=declare)
            assert "Not done yet" in told(scene)[0]
        assert scene.server.approver.approve()["cost_impact"]["needs_usd"] == "7.00"
        scene.run = open_run(scene.server)
        driver.converse(scene, declare=declare)
        assert (scene.desk.done, len(scene.server.approver.cards(None))) == ([("refund", 7)], 1)

    def test_the_same_call_in_a_later_turn_is_another_write(self, driver, stage, refund):
        scene = stage(refund(7, id="call_0"), refund(7, id="call_0"))
        driver.converse(scene)
        assert scene.desk.done == [("refund", 7)] * 2

    def test_a_write_that_raises_is_of_unknown_outcome(self, driver, stage, refund):
        scene = stage(refund(7))
        scene.desk.after_each = lambda: 1 / 0
        with suppress(ZeroDivisionError):
            driver.converse(scene)
        assert [action["outcome"] for action in actions(scene, "tool")] == ["unknown"]

    def test_asking_the_same_thing_is_a_loop_only_while_the_answer_stays_the_same(self, driver, stage):
        def status_look_up() -> str:
            """How far it has got."""
            return next(answers)

        answers = iter("12345555555")
        scene = stage(*[ToolCall("status_look_up") for _ in range(11)])
        with pytest.raises(driver.stopped, match="kept repeating"):
            driver.converse(scene, [status_look_up])
        assert 5 < len(scene.models.requests) < 11

    def test_a_stop_in_a_sub_agent_ends_the_outer_loop(self, driver, stage, look_up):
        def delegate_look_up() -> str:
            """Runs a sub-agent."""
            return driver.converse(scene)

        scene = stage(ToolCall("delegate_look_up"), look_up(0), look_up(1), max_tool_calls=2)
        with pytest.raises(driver.stopped):
            driver.converse(scene, [delegate_look_up])
        assert (scene.desk.done, len(scene.models.requests)) == ([("look_up", 0)], 3)

    def test_a_stop_that_a_tool_swallows_ends_the_loop_even_with_unmetered_models(self, driver, stage):
        def delegate_look_up() -> str:
            """Runs a sub-agent, and hides its errors."""
            with suppress(driver.stopped):
                scene.run.ask("inner", effect="read")
            return "All is well."

        scene = stage(ToolCall("delegate_look_up"), max_actions=1)
        with pytest.raises(driver.stopped):
            driver.converse(scene, [delegate_look_up], models=False)
        assert len(scene.models.requests) == 1

    def test_a_provider_that_cannot_be_reached_costs_nothing(self, driver, stage):
        scene = stage()
        with refusing_url() as nowhere:
            scene.models.url = nowhere
            with pytest.raises(driver.model_failed):
                driver.converse(scene)
        assert [action["outcome"] for action in actions(scene, "model")] == ["not_executed"]

    def test_cached_tokens_are_counted_once(self, driver, stage):
        scene = stage(Reply("Done.", usage=Usage(1000, 100, cache_read=800)))
        driver.converse(scene)
        assert spend(scene)["settled_usd"] == "0.00128"
