"""The whole flow, over signed HTTP and over a real WebSocket."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.notifiers.channel_setup import OVER_BUDGET, message_of
from tests.waiting import eventually

pytestmark = pytest.mark.parametrize("transport", ["http", "socket"])


def test_a_waiting_agent_goes_on_when_approve_is_pressed_and_the_message_says_who_pressed(setup, slack):
    run = setup.agent.open(task_id="invoice-1042", purpose="Chase an invoice", process="worker-3")
    setup.agent.settle(setup.agent.ask(run, "read_ledger", max_cost_usd="2"), cost_usd="2")
    asked = OVER_BUDGET | {"arguments": {"branch": "main"}, "justification": "The last build was stale"}
    with ThreadPoolExecutor() as background:
        waiting = background.submit(setup.agent.ask, run, "create_build", wait=60, **asked)
        card = setup.server.approver.next_card()
        message = message_of(slack, card)
        shown = message.snapshot()
        pressed = setup.ann.click(message, "Approve")
        assert waiting.result()["decision"] == "allow"

    for words in (
        "Approval needed: Over budget",
        "Action: create_build",
        "Destination: builds.example.com",
        '"branch": "main"',
        "Needs $20.00, with $10.00 left of $12.00. Over by $10.00. Approving pays $20.00 on top of the budget.",
        "1 of 40 actions",
        "read_ledger: succeeded, $2.00",
        "Key: test-agent\nProcess: worker-3\nTask: invoice-1042\nPurpose: Chase an invoice",
        "The agent's own claim: The last build was stale",
        run["id"],
    ):
        assert words in shown.plain_text
    assert f"Expires <!date^{setup.server.clock.now_ms() // 1000 + 600}^" in str(shown.blocks)
    assert list(shown.buttons) == ["Approve", "Edit", "Approve and add budget", "Deny"]
    assert pressed.confirm is None
    slack.wait_until(lambda: not message.buttons)
    assert "Approved by ann@example.com in Slack." in message.plain_text
    assert "Approved <!date^" in str(message.blocks)


def test_a_denial_s_comment_reaches_the_agent(setup, slack):
    run = setup.agent.open()
    message = message_of(slack, setup.file(run))
    setup.ann.click(message, "Deny")
    setup.ann.submit({"Comment": " Use the cached build.\r\n"})

    again = setup.agent.ask(run, "create_build", **OVER_BUDGET)
    assert (again["reason"], again["comment"]) == ("denied", "Use the cached build.")
    assert setup.ann.view is None
    slack.wait_until(lambda: not message.buttons)
    assert "Denied by ann@example.com in Slack.\n“Use the cached build.”" in message.plain_text


def test_added_budget_is_read_as_people_type_it_and_a_fault_keeps_the_form_open(setup, slack):
    card = setup.file()
    setup.ann.click(message_of(slack, card), "Approve and add budget")

    assert list(setup.ann.submit({"add_usd": "five"}).errors) == ["add_usd"]
    assert "needs an admin" in setup.ann.submit({"add_usd": "$1,200.50"}).errors["add_usd"]
    assert setup.card(card)["status"] == "pending"
    assert not setup.ann.submit({"add_usd": " $30.50 "}).errors
    assert (setup.card(card)["status"], setup.card(card)["added_usd"]) == ("approved", "30.50")


def test_a_model_calls_card_leads_with_adding_budget_prefilled(setup, slack):
    card = setup.agent.ask(setup.agent.open(), "chat", kind="model", effect=None, max_cost_usd="13")["card"]
    message = message_of(slack, card)
    assert list(message.buttons)[:2] == ["Approve and add budget", "Approve this call only"]
    setup.ann.click(message, "Approve and add budget")
    assert not setup.ann.submit({}).errors
    assert setup.card(card)["added_usd"] == "26.00"


def test_an_expired_card_offers_a_prefilled_grant_and_then_shows_that_it_was_picked_up(setup, slack):
    run = setup.agent.open(task_id="invoice-1042")
    message = message_of(slack, setup.file(run))
    setup.server.advance(600)
    slack.wait_until(lambda: list(message.buttons) == ["Grant a fresh run", "Decline"])
    assert "Expired: nobody answered" in message.plain_text
    assert "Still asking for: create_build" in message.plain_text

    setup.ann.click(message, "Grant a fresh run")
    assert list(setup.ann.submit({"max_time": "soon", "max_actions": "-1"}).errors) == ["max_actions", "max_time"]
    assert list(setup.ann.submit({"max_time": "0s"}).errors) == ["max_time"]
    assert list(setup.ann.submit({"max_cost_usd": "121"}).errors) == ["max_cost_usd"]
    assert not setup.ann.submit({"max_time": "1H", "Reason": "Nearly done"}).errors
    slack.wait_until(lambda: "Waiting for the agent to pick it up" in message.plain_text)
    assert not message.buttons

    recommended = setup.agent.get(f"/v1/runs/{run['id']}/handoff")["recommended"]["limits"]
    fresh = setup.agent.open(task_id="invoice-1042")
    assert (fresh["limits"], fresh["grant_reason"]) == (recommended | {"max_time": 3600}, "Nearly done")
    slack.wait_until(lambda: "The agent has picked it up" in message.plain_text)
    setup.drained("slack")
    assert not [other for other in slack.messages if "Run stopped" in other.plain_text]


def test_the_command_lists_what_waits_for_the_person_who_asks(setup, slack):
    assert "Nothing is waiting" in str(setup.ann.command("/approvals").body)
    cards = [setup.file(setup.agent.open(limits={"max_time": 500 - number})) for number in range(12)][::-1]
    setup.server.approver.deny(cards[0])
    setup.ann.command("/approvals")

    listed = setup.ann.ephemerals[-1]
    assert [part.target for part in listed.live_parts] == [
        *(card["url"] for card in cards[1:11]),
        setup.server.url + "/?show=mine",
    ]
    assert not listed.buttons


def test_every_interaction_is_acknowledged_while_slack_s_api_hangs_and_is_finished_afterwards(setup, slack):
    pressed, denied = setup.file(), setup.file()
    setup.ann.click(message_of(slack, denied), "Deny")
    message, form = message_of(slack, pressed), slack.wait_until(lambda: setup.ann.view)
    setup.server.advance(61)
    slack.slow()

    # The fake raises if an acknowledgement takes longer than Slack would wait.
    with ThreadPoolExecutor() as people:
        acts = [people.submit(setup.ann.click, message, "Approve"), people.submit(setup.ann.command, "/approvals")]
        setup.ann.submit()
        assert [act.result().body for act in acts] == [{}, {}]
    assert "Still working" in form.plain_text

    slack.recover()
    slack.wait_until(lambda: "Done." in form.plain_text and setup.ann.ephemerals)
    eventually(lambda: setup.card(pressed)["status"] == "approved")
    assert setup.card(denied)["status"] == "denied"
