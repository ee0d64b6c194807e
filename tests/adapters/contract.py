"""What every way of connecting promises. A test class inherits the parts that apply, and supplies `driver`:

class TestMine(Tools, Resume, Stops, Models):
    driver = driving(MyDriver())
"""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from decimal import Decimal

import pytest

from approvals.clock import Clock
from tests.adapters.agent_setup import AgentSetup, Desk, desk_policy
from tests.fakes.models import Failure, FakeModels, Reply, ToolCall, Usage
from tests.http import Api
from tests.ports import refusing_url
from tests.waiting import eventually

TASK = "orders-of-the-day"


def driving(driver):
    return pytest.fixture(lambda self: driver, name="driver")


def open_run(server):
    return server.client(retry_for=0, persist_for=0).run(task_id=TASK)


def cancel(setup):
    Api(setup.server.url, setup.server.approver.token).post(f"/v1/runs/{setup.run.id}/cancel")


def spend(setup):
    return setup.run.refresh().data["spend"]


def actions(setup, kind):
    listed = Api(setup.server.url, setup.server.key).get(f"/v1/runs/{setup.run.id}/actions")["items"]
    return [action for action in listed if action["kind"] == kind]


def told(setup):
    """The tool results in the model's last request."""
    return [str(result) for result in setup.models.requests[-1].tool_results]


@contextmanager
def conversing(driver, setup, *more):
    """The conversation, in the background. A failing test ends it, rather than leave it waiting on a card."""
    with ThreadPoolExecutor(1) as background:
        try:
            yield background.submit(driver.converse, setup, *more)
        except BaseException:
            cancel(setup)
            raise


class WithSetup:
    @pytest.fixture
    def make_setup(self, serve, driver, tmp_path):
        """`make_setup(*the model's steps, **profile keys)`"""
        with ExitStack() as parts:

            def set_up(*steps, frozen=True, **keys):
                models, desk = parts.enter_context(FakeModels(*steps)), parts.enter_context(Desk())
                server = serve(desk_policy(**keys), settings=driver.settings(models), clock=None if frozen else Clock())
                return AgentSetup(server, open_run(server), models, desk, tmp_path)

            yield set_up

    @pytest.fixture
    def refund(self, driver):
        return lambda order, amount="1", **id_: ToolCall(
            f"{driver.tool_prefix}refund", {"order": order, "amount": amount}, **id_
        )

    @pytest.fixture
    def look_up(self, driver):
        return lambda order, **id_: ToolCall(f"{driver.tool_prefix}look_up", {"order": order}, **id_)


class Tools(WithSetup):
    """For whatever gates tool calls."""

    def test_allowed_tools_run_and_are_settled(self, driver, make_setup, look_up, refund):
        setup = make_setup(look_up(7), refund(7))
        assert driver.converse(setup) == "Done."
        assert setup.desk.done == [("look_up", 7), ("refund", 7)]
        assert "refund 7 went well" in told(setup)[1]
        assert [action["outcome"] for action in actions(setup, "tool")] == ["succeeded"] * 2
        assert spend(setup)["reserved_usd"] == "0.00"
        assert setup.server.approver.cards(None) == []

    def test_a_tool_waits_for_its_approval_and_runs_once(self, driver, make_setup, refund):
        setup = make_setup(refund(7, "8"))
        with conversing(driver, setup) as conversation:
            card = setup.server.approver.next_card()
            assert (card["action"]["arguments"], setup.desk.done) == ({"order": 7, "amount": "8"}, [])
            setup.server.approver.approve(card)
        assert (conversation.result(), setup.desk.done) == ("Done.", [("refund", 7)])

    def test_a_card_has_the_model_s_words_and_the_model_reads_the_approval_s_comment(
        self, driver, make_setup, look_up, refund
    ):
        setup = make_setup(Reply("First a look.", [look_up(7)]), Reply("The parcel never came.", [refund(7, "8")]))
        with conversing(driver, setup) as conversation:
            card = setup.server.approver.next_card()
            setup.server.approver.approve(card, comment="Apologise as well")
        assert conversation.result() == "Done."
        assert card["justification"] == ("The parcel never came." if driver.sees_words else None)
        assert "refund 7 went well" in told(setup)[1]
        assert (
            str(setup.models.requests[-1].body).replace("\\", "").count("The approver's comment: Apologise as well")
            == 1
        )

    def test_an_edited_call_runs_once_as_edited_and_the_model_is_told(self, driver, make_setup, refund):
        setup = make_setup(refund(7, "8"))
        with conversing(driver, setup) as conversation:
            setup.server.approver.approve(arguments={"amount": "6"}, comment="Less postage")
        assert (conversation.result(), setup.desk.done, setup.desk.amounts) == ("Done.", [("refund", 7)], ["6"])
        heard = re.sub(r"\\+", "", str(setup.models.requests[-1].body))
        assert (heard.count('not yours: {"amount": "6"}'), heard.count("Less postage")) == (1, 1)
        assert [action["cost_usd"] for action in actions(setup, "tool") if action["outcome"]] == ["6.00"]
        assert len(setup.server.approver.cards(None)) == 1

    def test_a_denial_reaches_the_model_with_the_comment_and_the_run_goes_on(self, driver, make_setup, look_up, refund):
        setup = make_setup(refund(7, "8"), refund(8, "8"), look_up(7))
        with setup.server.approver.answering(lambda card: "Offer a voucher instead"):
            assert driver.converse(setup) == "Done."
        assert setup.desk.done == [("look_up", 7)]
        assert ["Offer a voucher instead" in result for result in told(setup)] == [True, True, False]

    def test_a_card_that_expires_lets_nothing_run(self, driver, make_setup, refund):
        setup = make_setup(refund(7, "8"))
        with conversing(driver, setup) as conversation:
            setup.server.approver.next_card()
            setup.server.advance(600)
        with suppress(driver.stopped):
            conversation.result()
        assert setup.desk.done == []
        assert [card["status"] for card in setup.server.approver.cards(None)] == ["expired"]

    def test_parallel_calls_get_exactly_what_the_cap_allows(self, driver, make_setup, refund):
        setup = make_setup([refund(order) for order in range(8)])
        assert driver.converse(setup) == "Done."
        assert len(setup.desk.done) == 3
        assert sorted("went well" in result for result in told(setup)) == [False] * 5 + [True] * 3

    def test_no_tool_runs_while_the_service_is_down(self, driver, make_setup, refund):
        setup = make_setup(lambda request: setup.server.stop() or refund(7))
        with suppress(driver.down):
            driver.converse(setup)
        assert setup.models.requests
        assert setup.desk.done == []

    def test_a_call_id_that_comes_again_with_other_arguments_is_another_write(self, driver, make_setup, refund):
        setup = make_setup(refund(7, id="call_0"), "Done.", refund(8, id="call_0"))
        driver.converse(setup)
        driver.converse(setup)
        assert setup.desk.done == [("refund", 7), ("refund", 8)]


class Resume(WithSetup):
    """For whatever gates tool calls and can tell a repeated call from a new one."""

    def test_a_resumed_call_gets_the_answer_already_given_and_no_second_card(self, driver, make_setup, refund):
        call = refund(7, "8")
        setup = make_setup(call, "Done.", call)
        with conversing(driver, setup) as first:
            card = setup.server.approver.next_card()
            setup.server.approver.deny(card, "Not today")
        first.result()
        setup.run = open_run(setup.server)
        assert driver.converse(setup) == "Done."
        assert "Not today" in told(setup)[0]
        assert (len(setup.server.approver.cards(None)), setup.desk.done) == (1, [])

    def test_a_granted_run_repeats_no_finished_write_and_no_card(self, driver, make_setup, refund):
        finished, unfinished = refund(7, "8"), refund(8)
        setup = make_setup(finished, "Done.", finished, unfinished)
        with setup.server.approver.answering(lambda card: True) as cards:
            driver.converse(setup)
            cancel(setup)
            setup.server.approver.grant(setup.run.id, "Finish it")
            setup.run = open_run(setup.server)
            assert driver.converse(setup) == "Done."
        assert (setup.desk.done, len(cards)) == ([("refund", 7), ("refund", 8)], 1)
        assert "already" in told(setup)[0].lower()


class Stops(WithSetup):
    """For whatever gates tool calls and can end the agent's loop."""

    def test_a_stop_at_a_tool_ends_the_loop(self, driver, make_setup, look_up):
        setup = make_setup(*[look_up(order) for order in range(6)], max_tool_calls=1)
        with pytest.raises(driver.stopped):
            driver.converse(setup)
        assert (setup.desk.done, len(setup.models.requests)) == ([("look_up", 0)], 2)
        assert setup.run.refresh().stop_reason == "tool_call_limit"

    def test_an_outage_ends_the_loop(self, driver, make_setup, look_up):
        setup = make_setup(
            lambda request: setup.server.stop() or look_up(0), *[look_up(order) for order in range(1, 6)]
        )
        with pytest.raises(driver.down):
            driver.converse(setup)
        assert (setup.desk.done, len(setup.models.requests)) == ([], 1)


class Models(WithSetup):
    """For whatever gates model calls. Run it with a driver that streams, and with one that does not."""

    def test_a_model_call_reserves_more_than_it_uses_and_settles_what_it_used(self, driver, make_setup):
        during = []
        setup = make_setup(lambda request: during.append(spend(setup)) or Reply("Done.", usage=Usage(1200, 4000)))
        assert driver.converse(setup) == "Done."
        assert Decimal("0.0412") < Decimal(during[0]["reserved_usd"]) < 2
        after = spend(setup)
        assert (after["settled_usd"], after["reserved_usd"], after["estimated"]) == ("0.0412", "0.00", False)
        assert (setup.run.data["used"]["tokens"], setup.run.data["used"]["model_calls"]) == (5200, 1)

    def test_a_model_call_that_may_not_fit_is_put_to_a_person_first(self, driver, make_setup):
        setup = make_setup(max_cost_usd="0.001")
        with setup.server.approver.answering(lambda card: "Too dear") as cards, pytest.raises(driver.model_denied) as e:
            driver.converse(setup)
        assert ([card["reasons"] for card in cards], setup.models.requests) == ([["over_budget"]], [])
        assert "Too dear" in str(e.value)
        assert "these orders" not in str(cards)

    def test_a_stop_at_a_model_call_ends_the_loop(self, driver, make_setup, look_up):
        setup = make_setup(*[look_up(order) for order in range(6)], max_model_calls=2)
        with pytest.raises(driver.stopped):
            driver.converse(setup)
        assert (len(setup.models.requests), setup.run.refresh().stop_reason) == (2, "model_call_limit")

    def test_no_model_is_called_while_the_service_is_down(self, driver, make_setup):
        setup = make_setup()
        setup.server.stop()
        with pytest.raises(driver.down):
            driver.converse(setup)
        assert setup.models.requests == []

    @pytest.mark.parametrize("error", [Failure(400), Failure(500), Reply(fails_first=True)], ids=["400", "500", "200"])
    def test_an_error_before_any_output_costs_nothing(self, driver, make_setup, error):
        setup = make_setup(error)
        with pytest.raises(driver.model_failed):
            driver.converse(setup)
        # A client raises at an error inside a stream, which the gateway passes on before it settles.
        eventually(lambda: actions(setup, "model")[0]["outcome"])
        assert [action["outcome"] for action in actions(setup, "model")] == ["failed"]
        assert (spend(setup)["settled_usd"], spend(setup)["reserved_usd"]) == ("0.00", "0.00")

    def test_a_call_that_breaks_off_is_charged_an_estimate_far_below_its_reservation(self, driver, make_setup):
        during = []
        setup = make_setup(lambda request: during.append(spend(setup)) or Reply("Half an answer", midway="cut"))
        with pytest.raises(driver.model_failed):
            driver.converse(setup)
        eventually(lambda: actions(setup, "model")[0]["outcome"])
        after = spend(setup)
        assert Decimal("0.003") < Decimal(after["settled_usd"]) < Decimal(during[0]["reserved_usd"]) / 2
        assert after["estimated"]


class Framework(WithSetup):
    """For an adapter that sees tools and models in its own process. `converse` also takes `tools` and its options."""

    def test_a_card_left_open_is_claimed_by_the_agent_that_resumes(self, driver, make_setup, refund):
        call, declare = refund(7), {"refund": {"wait": 0, "max_cost_usd": lambda arguments: arguments["order"]}}
        setup = make_setup(call, "Done.", call, "Done.", call)
        for _ in range(2):
            driver.converse(setup, declare=declare)
            assert "Not done yet" in told(setup)[0]
        assert setup.server.approver.approve()["cost_impact"]["needs_usd"] == "7.00"
        setup.run = open_run(setup.server)
        driver.converse(setup, declare=declare)
        assert (setup.desk.done, len(setup.server.approver.cards(None))) == ([("refund", 7)], 1)

    def test_the_same_call_in_a_later_turn_is_another_write(self, driver, make_setup, refund):
        setup = make_setup(refund(7, id="call_0"), refund(7, id="call_0"))
        driver.converse(setup)
        assert setup.desk.done == [("refund", 7)] * 2

    def test_a_write_that_raises_is_of_unknown_outcome(self, driver, make_setup, refund):
        setup = make_setup(refund(7))
        setup.desk.after_each = lambda: 1 / 0
        with suppress(ZeroDivisionError):
            driver.converse(setup)
        assert [action["outcome"] for action in actions(setup, "tool")] == ["unknown"]

    def test_asking_the_same_thing_is_a_loop_only_while_the_answer_stays_the_same(self, driver, make_setup):
        def status_look_up() -> str:
            """How far it has got."""
            return next(answers)

        answers = iter("12345555555")
        setup = make_setup(*[ToolCall("status_look_up") for _ in range(11)])
        with pytest.raises(driver.stopped, match="kept repeating"):
            driver.converse(setup, [status_look_up])
        assert 5 < len(setup.models.requests) < 11

    def test_a_stop_in_a_sub_agent_ends_the_outer_loop(self, driver, make_setup, look_up):
        def delegate_look_up() -> str:
            """Runs a sub-agent."""
            return driver.converse(setup)

        setup = make_setup(ToolCall("delegate_look_up"), look_up(0), look_up(1), max_tool_calls=2)
        with pytest.raises(driver.stopped):
            driver.converse(setup, [delegate_look_up])
        assert (setup.desk.done, len(setup.models.requests)) == ([("look_up", 0)], 3)

    def test_a_stop_that_a_tool_swallows_ends_the_loop_even_with_unmetered_models(self, driver, make_setup):
        def delegate_look_up() -> str:
            """Runs a sub-agent, and hides its errors."""
            with suppress(driver.stopped):
                setup.run.ask("inner", effect="read")
            return "All is well."

        setup = make_setup(ToolCall("delegate_look_up"), max_actions=1)
        with pytest.raises(driver.stopped):
            driver.converse(setup, [delegate_look_up], models=False)
        assert len(setup.models.requests) == 1

    def test_a_provider_that_cannot_be_reached_costs_nothing(self, driver, make_setup):
        setup = make_setup()
        with refusing_url() as nowhere:
            setup.models.url = nowhere
            with pytest.raises(driver.model_failed):
                driver.converse(setup)
        assert [action["outcome"] for action in actions(setup, "model")] == ["not_executed"]

    def test_cached_tokens_are_counted_once(self, driver, make_setup):
        setup = make_setup(Reply("Done.", usage=Usage(1000, 100, cache_read=800)))
        driver.converse(setup)
        assert spend(setup)["settled_usd"] == "0.00128"
