"""Declining a grant at each door, and answers that race each other across doors."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from approvals.service.auditing.search import EventQuery, search_events
from approvals.service.permissions.callers import Operator
from tests.cli.runner import Shell
from tests.notifiers.channel_setup import OVER_BUDGET, message_of
from tests.web.visitor import signed_in, words

REASON = "Wait for <b>Monday</b>, <!channel>"


def stopped_run(setup):
    run = setup.agent.open()
    setup.agent.post(f"/v1/runs/{run['id']}/finish", reason="needs_help")
    return run


def events(setup, run, kind):
    found = setup.server.service.read(search_events, Operator(), EventQuery(run=run["id"], kind=kind))
    return [each.event.details for each in found.items]


@pytest.mark.parametrize("door", ["api", "page", "command", "slack", "cancel"])
def test_a_decline_at_any_door_ends_the_wait_and_shows_everywhere(with_slack, slack, receiver, door):
    setup = with_slack(settings=receiver.settings)
    run, browser = stopped_run(setup), signed_in(setup.server)
    message, path = message_of(slack, run), f"/runs/{run['id']}"
    by, reason = "ann@example.com" if door == "slack" else "approver@example.com", None if door == "cancel" else REASON
    with ThreadPoolExecutor() as background:
        waiting = background.submit(setup.agent.post, "/v1/runs?wait=30", task_id=run["task_id"])
        if door == "slack":
            setup.ann.click(message, "Decline")
            setup.ann.submit({"Reason": f" {REASON} "})
        elif door == "page":
            browser.post(f"{path}/decline", why=REASON)
        elif door == "command":
            shell = Shell(APPROVALS_URL=setup.server.url, APPROVALS_USER_TOKEN=setup.server.approver.token)
            assert shell.out("runs decline", run["id"], "--reason", REASON) == f"{by} declined to grant a fresh run.\n"
        else:
            setup.admin.post(f"/v1{path}/decline", reason=REASON) if reason else setup.admin.post(f"/v1{path}/cancel")
        told = waiting.result(timeout=20)

    [declined] = receiver.wait_until(lambda: [event for event in receiver.events if event["type"] == "run.declined"])
    for document in (told, declined["data"]["run"]):
        assert (document["needs_grant"], document["declined_by"], document["decline_reason"]) == (False, by, reason)
    assert [(event["by"], event.get("reason")) for event in events(setup, run, "run.declined")] == [(by, reason)]
    slack.wait_until(lambda: not message.buttons)
    for shown in (message.plain_text, words(browser.get(path))):
        assert f"{by} declined to grant a fresh run." in shown
        assert (REASON in shown) == bool(reason)
    assert [part.target for part in message.live_parts] == [setup.server.url + path]


def test_every_expired_card_of_a_declined_run_is_redrawn_and_again_after_a_later_grant(setup, slack):
    run = setup.agent.open()
    messages = [message_of(slack, setup.file(run, arguments={"n": n})) for n in range(2)]
    setup.server.advance(600)
    slack.wait_until(lambda: all("Decline" in message.buttons for message in messages))

    setup.admin.post(f"/v1/runs/{run['id']}/decline")
    slack.wait_until(lambda: all("declined" in message.plain_text and not message.buttons for message in messages))
    setup.server.approver.grant(run["id"])
    slack.wait_until(lambda: all("granted a fresh run" in message.plain_text for message in messages))


def test_only_a_stopped_run_that_nobody_has_answered_for_can_be_declined(setup):
    live, granted, declined = setup.agent.open(), stopped_run(setup), stopped_run(setup)
    setup.server.approver.grant(granted["id"])
    setup.admin.post(f"/v1/runs/{declined['id']}/decline", reason="First")

    codes = [setup.admin.refused(f"/v1/runs/{run['id']}/decline")["code"] for run in (live, granted, declined)]
    assert codes == ["run_live", "already_granted", "already_declined"]
    late = signed_in(setup.server).post(f"/runs/{declined['id']}/decline", why="Second")
    assert "Nothing was declined. approver@example.com has already declined" in words(late)
    assert setup.agent.run(declined)["decline_reason"] == "First"


def test_asking_after_the_deadline_does_not_bring_back_a_declined_offer(setup):
    run = setup.agent.open()
    setup.server.advance(600)
    setup.admin.post(f"/v1/runs/{run['id']}/decline")

    assert setup.agent.ask(run, "look_up")["run"]["needs_grant"] is False


def at_once(in_slack, on_page, head_start_ms):
    """Returns the page's response. Either side is the slower one on some machine, so each gets head starts."""

    def after(delay_ms, act):
        time.sleep(max(delay_ms, 0) / 1000)
        return act()

    with ThreadPoolExecutor() as people:
        pressed, posted = people.submit(after, -head_start_ms, in_slack), people.submit(after, head_start_ms, on_page)
        pressed.result()
        return posted.result()


HEAD_STARTS_MS = (-20, -5, -2, 0, 0, 2, 5, 20)


@pytest.mark.both_databases
def test_a_denial_on_the_page_and_an_approval_in_slack_have_one_winner(setup, slack):
    slack.workspace.rate_limits = {}
    browser, lost = signed_in(setup.server), 0
    for head_start_ms in HEAD_STARTS_MS:
        run = setup.agent.open()
        card = setup.file(run)
        message = message_of(slack, card)
        screen = message.snapshot()
        page = at_once(
            lambda screen=screen: setup.ann.click(screen, "Approve"),
            lambda card=card: browser.post(f"/cards/{card['id']}/deny"),
            head_start_ms,
        )

        was_denied = setup.card(card)["status"] == "denied"
        lost += was_denied
        outcome = "Denied by approver@example.com" if was_denied else "Approved by ann@example.com"
        assert outcome in words(page) + words(browser.get(f"/cards/{card['id']}"))
        assert (page.status_code == 409) != was_denied
        assert len(events(setup, run, "card.approved") + events(setup, run, "card.denied")) == 1
        assert setup.agent.ask(run, "create_build", **OVER_BUDGET)["decision"] == ("deny" if was_denied else "allow")
        slack.wait_until(lambda outcome=outcome, message=message: outcome in message.plain_text)
        slack.wait_until(lambda lost=lost: len(setup.ann.ephemerals) == lost)


@pytest.mark.both_databases
@pytest.mark.parametrize("answer", ["grant", "decline"])
def test_a_grant_in_slack_and_an_answer_on_the_page_give_one_fresh_run(setup, slack, answer):
    slack.workspace.rate_limits = {}
    browser = signed_in(setup.server)
    for head_start_ms in HEAD_STARTS_MS:
        run = stopped_run(setup)
        message = message_of(slack, run)
        setup.ann.click(message, "Grant a fresh run")
        slack.wait_until(lambda run=run: setup.ann.view and setup.ann.view.content.get("private_metadata") == run["id"])
        page = at_once(
            lambda: setup.ann.submit({"max_cost_usd": "7"}),
            lambda run=run: browser.post(f"/runs/{run['id']}/{answer}", max_cost_usd="9"),
            head_start_ms,
        )

        page_won = page.status_code != 409
        assert page_won or "ann@example.com has already granted" in words(page)
        granter, budget = ("approver", "9.00") if page_won and answer == "grant" else ("ann", "7.00")
        slack.wait_until(lambda message=message: "granted a fresh run" in message.plain_text)
        assert f"{granter}@example.com granted a fresh run with ${budget}" in message.plain_text
        fresh = setup.agent.open(task_id=run["task_id"])
        assert (fresh["parent_id"], fresh["limits"]["max_cost_usd"]) == (run["id"], budget)
        assert len(events(setup, run, "run.succeeded_by")) == 1
        assert len(events(setup, run, "run.declined")) == (page_won and answer == "decline")
        if granter == "approver":
            slack.wait_until(lambda: "approver@example.com has already granted" in setup.ann.view.plain_text)
