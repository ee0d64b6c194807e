"""The whole flow, over signed HTTP and over a real WebSocket."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.notifiers.stage import OVER_BUDGET, message_of
from tests.waiting import eventually

pytestmark = pytest.mark.parametrize("transport", ["http", "socket"])


def test_a_waiting_agent_goes_on_when_approve_is_pressed_and_the_message_says_who_pressed(stage, slack):
    run = stage.agent.open(task_id="invoice-1042", purpose="Chase an invoice", process="worker-3")
    stage.agent.settle(stage.agent.ask(run, "read_ledger", max_cost_usd="2"), cost_usd="2")
    asked = OVER_BUDGET | {"arguments": {"branch": "main"}, "justification": "The last build was stale"}
    with ThreadPoolExecutor() as background:
        waiting = background.submit(stage.agent.ask, run, "create_build", wait=60, **asked)
        card = stage.server.approver.next_card()
        message = message_of(slack, card)
        shown = message.snapshot()
        pressed = stage.ann.click(message, "Approve")
        assert waiting.result()["decision"] == "allow"

    for words in (
        "Approval needed: Over budget",
        "Action: create_build",
        "Destination: builds.example.com",
        '"branch": "main"',
        "Needs $20.00, with $10.00 left of $12.00. Over by $10.00. Total after: $22.00.",
        "1 of 40 actions",
        "read_ledger: succeeded, $2.00",
        "Key: test-agent\nProcess: worker-3\nTask: invoice-1042\nPurpose: Chase an invoice",
        "The agent's own claim: The last build was stale",
        run["id"],
    ):
        assert words in shown.plain_text
    assert f"Expires <!date^{stage.server.clock.now_ms() // 1000 + 600}^" in str(shown.blocks)
    assert list(shown.buttons) == ["Approve", "Approve and add budget", "Deny"]
    assert pressed.confirm is None
    slack.wait_until(lambda: not message.buttons)
    assert "Approved by ann@example.com in Slack." in message.plain_text
    assert "Approved <!date^" in str(message.blocks)


def test_a_denial_s_comment_reaches_the_agent(stage, slack):
    run = stage.agent.open()
    message = message_of(slack, stage.file(run))
    stage.ann.click(message, "Deny")
    stage.ann.submit({"Comment": " Use the cached build.\r\n"})

    again = stage.agent.ask(run, "create_build", **OVER_BUDGET)
    assert (again["reason"], again["comment"]) == ("denied", "Use the cached build.")
    assert stage.ann.view is None
    slack.wait_until(lambda: not message.buttons)
    assert "Denied by ann@example.com in Slack.\nComment: Use the cached build." in message.plain_text


def test_added_budget_is_read_as_people_type_it_and_a_fault_keeps_the_form_open(stage, slack):
    card = stage.file()
    stage.ann.click(message_of(slack, card), "Approve and add budget")

    assert list(stage.ann.submit({"add_usd": "five"}).errors) == ["add_usd"]
    assert "needs an admin" in stage.ann.submit({"add_usd": "$1,200.50"}).errors["add_usd"]
    assert stage.card(card)["status"] == "pending"
    assert not stage.ann.submit({"add_usd": " $30.50 "}).errors
    assert (stage.card(card)["status"], stage.card(card)["added_usd"]) == ("approved", "30.50")


def test_an_expired_card_offers_a_prefilled_grant_and_then_shows_that_it_was_picked_up(stage, slack):
    run = stage.agent.open(task_id="invoice-1042")
    message = message_of(slack, stage.file(run))
    stage.server.advance(600)
    slack.wait_until(lambda: list(message.buttons) == ["Grant a fresh run"])
    assert "Expired: nobody answered" in message.plain_text
    assert "Still asking for: create_build" in message.plain_text

    stage.ann.click(message, "Grant a fresh run")
    assert list(stage.ann.submit({"max_time": "soon", "max_actions": "-1"}).errors) == ["max_actions", "max_time"]
    assert list(stage.ann.submit({"max_time": "0s"}).errors) == ["max_time"]
    assert list(stage.ann.submit({"max_cost_usd": "121"}).errors) == ["max_cost_usd"]
    assert not stage.ann.submit({"max_time": "1H", "Reason": "Nearly done"}).errors
    slack.wait_until(lambda: "Waiting for the agent to pick it up" in message.plain_text)
    assert not message.buttons

    recommended = stage.agent.get(f"/v1/runs/{run['id']}/handoff")["recommended"]["limits"]
    fresh = stage.agent.open(task_id="invoice-1042")
    assert (fresh["limits"], fresh["grant_reason"]) == (recommended | {"max_time": 3600}, "Nearly done")
    slack.wait_until(lambda: "The agent has picked it up" in message.plain_text)
    stage.drained("slack")
    assert not [other for other in slack.messages if "Run stopped" in other.plain_text]


def test_the_command_lists_what_waits_for_the_person_who_asks(stage, slack):
    assert "Nothing is waiting" in str(stage.ann.command("/approvals").body)
    cards = [stage.file(stage.agent.open(limits={"max_time": 500 - number})) for number in range(12)][::-1]
    stage.server.approver.deny(cards[0])
    stage.ann.command("/approvals")

    listed = stage.ann.ephemerals[-1]
    assert [part.target for part in listed.live_parts] == [
        *(card["url"] for card in cards[1:11]),
        stage.server.url + "/?show=mine",
    ]
    assert not listed.buttons


def test_every_interaction_is_acknowledged_while_slack_s_api_hangs_and_is_finished_afterwards(stage, slack):
    pressed, denied = stage.file(), stage.file()
    stage.ann.click(message_of(slack, denied), "Deny")
    message, form = message_of(slack, pressed), slack.wait_until(lambda: stage.ann.view)
    stage.server.advance(61)
    slack.slow()

    # The fake raises if an acknowledgement takes longer than Slack would wait.
    with ThreadPoolExecutor() as people:
        acts = [people.submit(stage.ann.click, message, "Approve"), people.submit(stage.ann.command, "/approvals")]
        stage.ann.submit()
        assert [act.result().body for act in acts] == [{}, {}]
    assert "Still working" in form.plain_text

    slack.recover()
    slack.wait_until(lambda: "Done." in form.plain_text and stage.ann.ephemerals)
    eventually(lambda: stage.card(pressed)["status"] == "approved")
    assert stage.card(denied)["status"] == "denied"
