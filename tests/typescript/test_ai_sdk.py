"""The real AI SDK and its real providers, against a real server and fake models. The agent is test/agent.ts."""

import uuid
from decimal import Decimal

import pytest

from approvals.testing import TestServer
from tests.client.faulty_proxy import FaultyProxy, answer, pass_on
from tests.fakes.models import Failure, FakeModels, Reply, ToolCall, Usage
from tests.http import Api
from tests.policies import policy
from tests.typescript.node import NodeScript
from tests.waiting import eventually

# What the fake's usual 1,000 tokens in and 100 out cost on each API's model.
PRICES = {"chat": Decimal("0.0035"), "responses": Decimal("0.0035"), "messages": Decimal("0.0045")}


class Ticket:
    """One task of the agent, and what the server and the model saw of it."""

    def __init__(self, node, server, models):
        self.node, self.server, self.models = node, server, models
        self.person = Api(server.url, server.approver.token)

    def start(self, *steps, **job):
        self.task_id = uuid.uuid4().hex
        self.models.forget()
        self.models.script(*steps)
        usual = {"url": self.server.url, "token": self.server.key, "task_id": self.task_id, "api": "chat"}
        usual |= {"models_url": self.models.openai_url, "models_key": self.models.api_key}
        self._call = self.node.call("work", "", "", usual | job)
        return self

    def outcome(self):
        return self._call.result(60)

    def runs(self):
        return self.person.get(f"/v1/runs?task_id={self.task_id}")["items"][::-1]

    def cards(self, status="all"):
        return [card for run in self.runs() for card in self._items(f"/v1/cards?run_id={run['id']}&status={status}")]

    def card(self):
        eventually(lambda: self.cards("pending") or self._call.done())
        assert not self._call.done(), self.outcome()
        return self.cards("pending")[0]

    def actions(self, kind):
        actions = [action for run in self.runs() for action in self._items(f"/v1/runs/{run['id']}/actions")]
        return [action for action in actions if action["kind"] == kind]

    def told(self):
        """What the model was last told of its tools' results."""
        return [str(result) for result in self.models.requests[-1].tool_results]

    def _items(self, path):
        return self.person.get(path)["items"]


@pytest.fixture(scope="session")
def surroundings():
    # The tests share this server, and make the same refunds.
    with TestServer(policy(repeated_payout_window="off"), scheduler=False) as server, FakeModels() as models:
        yield server, models


@pytest.fixture(scope="session")
def agent_process(project):
    with NodeScript(project, "agent.js") as node:
        yield node


@pytest.fixture
def ticket(agent_process, surroundings):
    return Ticket(agent_process, *surroundings)


@pytest.fixture
def approver(ticket):
    return ticket.server.approver


@pytest.mark.parametrize(("api", "stream"), [("chat", False), ("responses", True), ("messages", True)])
def test_an_agent_meets_the_three_main_reasons_and_goes_on_after_a_grant(ticket, approver, api, stream):
    ticket.start(
        ToolCall("look_up", {"order": "A7"}),
        Reply("The build is needed first.", [ToolCall("build", {"cost": "20.00"})]),
        ToolCall("send", {"to": "sam@elsewhere.example"}),
        ToolCall("deploy", {"host": "app.prod.example.com"}),
        ToolCall("look_up", {"order": "B8"}),
        ToolCall("look_up", {"order": "B8"}),
        "Closed.",
        **{"api": api, "stream": stream, "limits": {"max_tool_calls": 3}, "waits_for_grant": True},
    )
    build = ticket.card()
    assert (build["reasons"], build["justification"]) == (["over_budget"], "The build is needed first.")
    approver.approve(build, comment="Only this once")
    assert "new_recipient" in ticket.card()["reasons"]
    approver.deny(ticket.card(), "Not to Sam")
    assert ticket.card()["reasons"] == ["production_write"]
    approver.approve(ticket.card())
    (stopped,) = eventually(lambda: [run for run in ticket.runs() if run["needs_grant"]])
    looked_up, built, refused, _ = ticket.told()
    approver.grant(stopped["id"], max_tool_calls=5)

    outcome = ticket.outcome()
    assert outcome["text"] == "Closed."
    assert outcome["ran"] == [
        ["look_up", {"order": "A7"}],
        ["build", {"cost": "20.00"}],
        ["deploy", {"host": "app.prod.example.com"}],
        ["look_up", {"order": "B8"}],
    ]
    assert looked_up == '{"total":"300.00"}'
    assert (
        built == "Built.\n\nA person approved this call exactly as it was asked. The approver's comment: Only this once"
    )
    assert "The approver's comment: Not to Sam" in refused
    assert "deploy" in str(ticket.models.requests[-2].body.get("messages") or ticket.models.requests[-2].body["input"])
    assert (len(ticket.cards()), [run["stop_reason"] for run in ticket.runs()]) == (3, ["tool_call_limit", "completed"])
    assert [(Decimal(call["cost_usd"]), call["cost_basis"]) for call in ticket.actions("model")] == [
        (PRICES[api], "confirmed")
    ] * 7


def test_a_tools_own_error_leaves_its_write_unknown_and_reaches_the_model(ticket):
    assert ticket.start([ToolCall("crash"), ToolCall("mcp")]).outcome()["text"] == "Done."
    assert [action["outcome"] for action in ticket.actions("tool")] == ["unknown", "unknown"]
    assert "The disk is full." in ticket.told()[0]


def test_a_generator_streams_its_outputs_and_keeps_its_own_form_for_the_model(ticket, approver):
    ticket.start(ToolCall("progress"), stream=True, api="messages")
    approver.approve(ticket.card(), comment="Go on")
    assert ticket.outcome()["outputs"] == ["Half done.", "All done.", "All done."]
    assert [part["text"][-9:] for part in ticket.models.requests[-1].tool_results[0]] == ["All done.", "nt: Go on"]
    assert [action["outcome"] for action in ticket.actions("tool")] == ["succeeded"]


def test_values_that_json_would_lose_reach_the_card_or_are_refused(ticket):
    assert ticket.start(ToolCall("odd", {"payout": "5"})).outcome()["ran"] == []
    assert "Not done yet" in ticket.told()[0]
    shown = ticket.cards()[0]["action"]["arguments"]
    assert (shown.pop("bytes")["bytes"], shown.pop("text")) == (1, {"escaped": r'"\u0000\ud800"'})
    assert shown == {"map": [["a", "1"]], "set": ["b"], "no": "NaN"}

    outcome = ticket.start(ToolCall("odd", {"payout": "five"})).outcome()
    assert (outcome["ran"], outcome["error"], "payout_usd" in outcome["message"]) == ([], "ApiError", True)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_an_outage_at_a_tool_ends_the_loop_even_if_it_passes(ticket, stream):
    with FaultyProxy(ticket.server.url) as proxy:
        proxy.first("actions", pass_on, answer(503))
        outcome = ticket.start(ToolCall("build", {"cost": "1"}), url=proxy.url, stream=stream).outcome()
    assert (outcome["error"], outcome["ran"], len(ticket.models.requests)) == ("Unavailable", [], 1)


def test_a_lost_settlement_does_not_lose_the_result(ticket):
    with FaultyProxy(ticket.server.url) as proxy:
        proxy.always("settle", answer(503))
        outcome = ticket.start(ToolCall("build", {"cost": "1"}), url=proxy.url).outcome()
    assert (outcome["text"], ticket.told()) == ("Done.", ["Built."])


def test_a_model_call_that_does_not_fit_is_not_sent(ticket, approver):
    ticket.start(limits={"max_cost_usd": "0.001"}, stream=True)
    approver.deny(ticket.card())
    assert (ticket.outcome()["error"], ticket.models.requests) == ("Denied", [])


def test_an_unmetered_model_still_ends_the_loop_at_a_stop(ticket):
    outcome = ticket.start(ToolCall("look_up", {"order": "A7"}), meter=False, limits={"max_actions": 0}).outcome()
    assert (outcome["error"], len(ticket.models.requests), ticket.actions("model")) == ("RunStopped", 1, [])


def test_a_model_call_that_goes_wrong_is_charged_what_it_may_have_cost(ticket):
    with FakeModels() as gone:
        pass
    streamed = {"stream": True}
    for step, job, outcome, is_free in [
        (Failure(429), {}, "failed", True),
        (Failure(500), streamed, "failed", True),
        (Reply("Hello", fails_first=True), streamed | {"api": "messages"}, "failed", True),
        ("", {"models_url": gone.openai_url}, "not_executed", True),
        (Reply("Hello", midway="cut"), {}, "unknown", False),
        (Reply("Hello", midway="cut"), streamed, "unknown", False),
        (Reply("Hello", midway="error"), streamed | {"api": "messages"}, "failed", False),
        (Reply("Hello", midway="error"), streamed | {"api": "responses"}, "failed", False),
        (Reply("Hello", midway="pause"), streamed | {"abort": True}, "unknown", False),
    ]:
        assert "text" not in ticket.start(step, **job).outcome()
        (call,) = eventually(lambda: [call for call in ticket.actions("model") if call["outcome"]])
        charged = (not Decimal(call["cost_usd"]), call["cost_basis"] == "estimated")
        assert (call["outcome"], *charged) == (outcome, is_free, not is_free), (step, job)


def test_a_model_call_is_charged_for_its_cache_and_its_tier(ticket):
    cached = Usage(1000, 100, cache_read=800)
    for reply, job, cost in [
        (Reply(usage=cached), {"api": "messages", "stream": True}, "0.00234"),
        (Reply(usage=Usage(1000, 100, cache_write=800)), {"api": "messages"}, "0.0051"),
        (Reply(usage=cached), {"api": "chat"}, "0.0025"),
        (Reply(fields={"service_tier": "priority"}), {"api": "responses"}, "0.00595"),
    ]:
        ticket.start(reply, **job).outcome()
        assert [call["cost_usd"] for call in ticket.actions("model")] == [cost]


def test_what_a_model_call_reserves_covers_its_attachments_and_hosted_tools(ticket, approver):
    def card_of(**job):
        card = ticket.start(api="responses", **job).card()
        approver.deny(card)
        assert ticket.outcome()["error"] == "Denied"
        return card

    poor = {"limits": {"max_cost_usd": "0.001"}}
    plain, image, file = (card_of(attach=kind, **poor) for kind in (None, "image/png", "application/pdf"))
    needs = [Decimal(card["cost_impact"]["needs_usd"]) for card in (plain, image, file)]
    assert Decimal("0.01") < needs[0] < Decimal("0.03") < needs[1] < Decimal("0.10") < 2 < needs[2]
    search = card_of(search=True)
    assert (search["reasons"], search["action"]["arguments"]["billed_apart"]) == (
        ["unbounded_cost"],
        ["tool web_search"],
    )


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_an_edited_call_runs_once_with_the_changes_and_the_model_is_told(ticket, approver, stream):
    ticket.start(ToolCall("refund", {"amount": 300, "note": "Late"}), stream=stream)
    approver.approve(ticket.card(), arguments={"amount": "$50"}, comment="Only the shipping")
    assert ticket.outcome()["ran"] == [["refund", {"amount": 50, "note": "Late"}]]
    assert ticket.told() == [
        "Refunded.\n\nA person changed this call before approving it. It was made with these values, not yours: "
        '{"amount":50}. Their change is final, so do not send the original again. '
        "The approver's comment: Only the shipping"
    ]
    (run,) = ticket.runs()
    assert (run["stop_reason"], run["spend"]["payout_usd"], len(ticket.cards())) == ("completed", "50.00", 1)


def test_an_edit_that_costs_more_than_its_card_showed_asks_again_and_can_be_edited_in_turn(ticket, approver):
    ticket.start(ToolCall("buy", {"boxes": 1, "colour": "red"}))
    approver.approve(ticket.card(), arguments={"boxes": 2})
    assert ticket.card()["cost_impact"]["needs_usd"] == "80.00"
    approver.approve(ticket.card(), arguments={"colour": "blue"})
    assert ticket.outcome()["ran"] == [["buy", {"boxes": 2, "colour": "blue"}]]
    assert '{"boxes":2,"colour":"blue"}' in ticket.told()[0]


def test_an_edit_that_the_tools_schema_refuses_runs_nothing(ticket, approver):
    ticket.start(ToolCall("refund", {"amount": 300}))
    approver.approve(ticket.card(), arguments={"amount": 5})
    assert ticket.outcome()["ran"] == []
    assert "does not accept the changes" in ticket.told()[0]
    assert "not_executed" in [action["outcome"] for action in ticket.actions("tool")]
