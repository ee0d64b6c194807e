"""Slack's faults lose no card."""

import pytest

from approvals.errors import Forbidden
from approvals.service.notifications.deliveries import retry_card_deliveries, retry_channel
from approvals.service.permissions.callers import Operator
from tests.notifiers.channel_setup import message_of, messages_of
from tests.policies import policy
from tests.waiting import eventually
from tests.web.visitor import signed_in


@pytest.mark.parametrize("fault", [{"error": "internal_error"}, {"error": "service_unavailable", "status": 503}])
def test_a_passing_fault_is_shown_and_retried_with_back_off(setup, slack, fault):
    slack.fail("chat.postMessage", times=2, **fault)
    card = setup.file()
    failure = setup.failure(card)
    assert (failure.status, failure.error) == ("retrying", f"Slack answered {fault['error']}.")

    for attempts in (2, 2, 3):
        setup.server.advance(1)
        setup.drained("slack")
        assert len(slack.calls("chat.postMessage")) == attempts
    assert "Approve" in message_of(slack, card).buttons


def test_retry_after_is_obeyed_and_one_limited_slack_channel_delays_no_other(with_slack, slack):
    payments = slack.add_channel("payments")
    other = policy(slack_channel=payments.id).replace("profiles.default", "profiles.payments")
    setup = with_slack(policy(other))
    slack.rate_limit("chat.postMessage", retry_after_s=30, times=1, channel=slack.channel)
    held = [setup.file()]
    setup.failure(held[0])
    held.append(setup.file())

    setup.server.advance(29)
    assert message_of(slack, setup.file(setup.agent.open(profile="payments"))).channel == payments.id
    assert len(slack.calls("chat.postMessage")) == 2
    setup.server.advance(1)
    assert [message_of(slack, card).channel for card in held] == [slack.channel] * 2


def test_a_cards_retry_ends_the_pause_of_its_own_slack_channel_and_of_no_other(with_slack, slack):
    payments = slack.add_channel("payments")
    setup = with_slack(policy(policy(slack_channel=payments.id).replace("profiles.default", "profiles.payments")))
    for channel in (slack.channel, payments.id):
        slack.rate_limit("chat.postMessage", retry_after_s=300, times=1, channel=channel)
    retried, elsewhere = setup.file(), setup.file(setup.agent.open(profile="payments"))
    for card in (retried, elsewhere):
        setup.failure(card)
    behind, behind_elsewhere = setup.file(), setup.file(setup.agent.open(profile="payments"))

    signed_in(setup.server).post(f"/cards/{retried['id']}/retry")
    assert [message_of(slack, card).channel for card in (retried, behind)] == [slack.channel] * 2
    setup.drained("slack")
    assert len(slack.calls("chat.postMessage")) == 4
    setup.server.advance(300)
    assert [message_of(slack, card).channel for card in (elsewhere, behind_elsewhere)] == [payments.id] * 2


def test_rewrites_that_are_held_up_do_not_delay_a_new_card(setup, slack):
    slack.workspace.rate_limits = {}
    messages = [message_of(slack, setup.file()) for _ in range(12)]
    slack.slow("chat.update")
    setup.server.advance(600)
    slack.wait_until(lambda: slack.calls("chat.update"))

    assert "Approve" in message_of(slack, setup.file()).buttons
    slack.recover()
    slack.wait_until(lambda: all("Expired" in message.plain_text for message in messages))


@pytest.mark.both_databases
def test_a_missing_invitation_is_explained_and_waits_for_a_permitted_person_s_retry(setup, slack):
    slack.workspace.channels[slack.channel].joined = False
    card, other = setup.file(), setup.file()
    failures = [setup.failure(card), setup.failure(other)]
    assert {(failure.status, "/invite @approvals" in failure.error) for failure in failures} == {("failed", True)}
    setup.server.advance(120)
    setup.drained("slack")
    assert (len(slack.calls("chat.postMessage")), setup.health("slack").failed) == (2, 2)

    slack.workspace.channels[slack.channel].joined = True
    write, viewer = setup.server.service.write, setup.server.add_person("viewer@example.com", role="viewer").person
    for retry, target in ((retry_card_deliveries, card["id"]), (retry_channel, "slack")):
        with pytest.raises(Forbidden):
            write(retry, viewer, target)
    assert write(retry_card_deliveries, setup.server.approver.person, card["id"]) == 1
    assert "Approve" in message_of(slack, card).buttons
    assert write(retry_channel, Operator(), "slack") == 1
    assert "Approve" in message_of(slack, other).buttons
    eventually(lambda: setup.health("slack").problem is None)


def test_after_a_minute_without_slack_no_card_that_ended_is_ever_shown_with_buttons(setup, slack):
    posted = setup.file()
    message_of(slack, posted)
    slack.down()
    denied, pending, expired = setup.file(), setup.file(), setup.file(setup.agent.open(limits={"max_time": 30}))
    setup.server.approver.approve(posted)
    setup.server.approver.deny(denied)
    for _ in range(6):
        setup.server.advance(10)
        setup.drained("slack")
    assert setup.health("slack").waiting >= 4

    slack.recover()
    setup.server.advance(60)
    setup.drained("slack")
    shown = [message_of(slack, card) for card in (posted, denied, pending, expired)]
    assert [message.text.partition(":")[0] for message in shown] == ["Approved", "Denied", "Approval needed", "Expired"]
    assert (shown[1].history, shown[3].history, len(slack.messages)) == ([], [], 4)


def test_a_copy_left_by_a_lost_reply_still_works_and_is_mended_when_pressed(setup, slack):
    slack.lose_reply("chat.postMessage")
    card = setup.file()
    setup.failure(card)
    setup.server.advance(1)
    lost, known = slack.wait_until(lambda: messages_of(slack, card)[1:] and messages_of(slack, card))
    setup.ann.click(lost, "Approve")

    slack.wait_until(lambda: not (lost.buttons or known.buttons))
    assert lost.plain_text == known.plain_text


@pytest.mark.parametrize("closed", ["locked", "unthreadable", "cannot_reply_to_message"])
def test_what_a_thread_will_not_take_goes_to_the_channel(setup, slack, closed):
    run = setup.agent.open()
    first = message_of(slack, setup.file(run))
    first.locked, slack.workspace.channels[slack.channel].threadable = closed == "locked", closed != "unthreadable"
    if closed == "cannot_reply_to_message":
        slack.fail("chat.postMessage", closed)
    second = message_of(slack, setup.file(run, name="another"))
    setup.drained("slack")
    setup.server.advance(450)
    setup.drained("slack")

    reminders = {message.text.split()[1]: message.thread_ts for message in slack.messages[2:]}
    assert (second.thread_ts, setup.health("slack").problem) == (None, None)
    assert reminders == {
        "create_build": first.ts if closed == "cannot_reply_to_message" else None,
        "another": None if closed == "unthreadable" else second.ts,
    }


@pytest.mark.parametrize("state", ["read_only", "thread_only"])
def test_a_channel_that_takes_no_new_message_is_not_tried_for_ever(setup, slack, state):
    setattr(slack.workspace.channels[slack.channel], state, True)
    failure = setup.failure(setup.file())

    assert (failure.status, "choose another" in failure.error) == ("failed", True)


def test_a_refused_press_in_a_thread_is_explained_in_that_thread(setup, slack):
    run, stranger = setup.agent.open(), slack.add_user("unlisted@example.com")
    first, reply = (message_of(slack, setup.file(run, name=name)) for name in ("one", "two"))
    stranger.click(reply, "Approve")

    told = slack.wait_until(lambda: stranger.ephemerals[1:] and stranger.ephemerals)
    assert {message.thread_ts for message in told} == {first.ts, None}
    assert all("not a known user" in message.plain_text for message in told)


def test_a_message_that_someone_deleted_is_no_failure(setup, slack):
    card = setup.file()
    slack.workspace.messages.remove(message_of(slack, card))
    setup.server.approver.deny(card)
    setup.drained("slack")

    assert [delivery.status for delivery in setup.deliveries(card)] == ["sent", "sent"]


@pytest.mark.parametrize("transport", ["socket"])
def test_socket_mode_comes_back_after_each_kind_of_disconnection(setup, slack):
    for opened, reason in enumerate(["warning", "refresh_requested", None], 2):
        slack.disconnect(reason)
        slack.wait_until(lambda opened=opened: slack.sockets.opened == opened)
        del slack.sockets.live[:-1]
        assert "Nothing is waiting" in str(setup.ann.command("/approvals").body)

    slack.down()
    eventually(lambda: "Socket Mode is not connected" in (setup.health("slack").problem or ""))
    slack.recover()
    eventually(lambda: setup.health("slack").problem is None)
    assert "Nothing is waiting" in str(setup.ann.command("/approvals").body)
