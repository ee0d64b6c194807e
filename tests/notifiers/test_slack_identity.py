"""Only a known, permitted person's press decides."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
import urllib3
from slack_sdk.signature import SignatureVerifier

from approvals.service.people_and_keys.people import remove_user
from approvals.service.permissions.callers import Operator
from tests.notifiers.channel_setup import OVER_BUDGET, message_of
from tests.policies import policy
from tests.web.visitor import signed_in, words


def wrong_deciders(setup, slack):
    """Each with the code of their refusal."""
    add, member = setup.server.add_person, slack.add_user
    for name in ("outsider", "guest", "unconfirmed", "deactivated"):
        add(f"{name}@example.com", groups=["platform"])
    linked_outsider = member("partner@elsewhere.test", outsider=True)
    add("partner@example.com", groups=["platform"], slack_id=linked_outsider.id)
    add("linked@example.com", groups=["platform"], slack_id="U0SOMEONEELSE")
    add("viewer@example.com", role="viewer", groups=["platform"])
    add("sales@example.com", groups=["sales"])
    return [
        (member("unlisted@example.com"), "unknown_person"),
        (member("outsider@example.com", outsider=True), "other_workspace"),
        (linked_outsider, "other_workspace"),
        (member("guest@example.com", guest=True), "unknown_person"),
        (member("unconfirmed@example.com", confirmed=False), "unconfirmed_email"),
        (member("deactivated@example.com", deleted=True), "unknown_person"),
        (member("linked@example.com"), "unknown_person"),
        (member("viewer@example.com"), "not_an_approver"),
        (member("sales@example.com"), "not_an_approver"),
    ]


def test_a_wrong_decider_is_refused_told_privately_and_logged_at_every_button(with_slack, slack):
    setup = with_slack(policy(approvers=["platform"]))
    expired = setup.file(setup.agent.open(limits={"max_time": 1}))
    card = setup.file(recipients=["pat@customer.test"])
    setup.server.advance(1)
    offer, message = message_of(slack, expired), message_of(slack, card)
    slack.wait_until(lambda: "Grant a fresh run" in offer.buttons)
    presses = [*((message, label) for label in message.buttons), (offer, "Grant a fresh run")]
    people = wrong_deciders(setup, slack)

    for person, _ in people:
        for count, (where, label) in enumerate(presses, 1):
            person.click(where, label)
            slack.wait_until(lambda person=person, count=count: len(person.ephemerals) == count)

    assert [(event["code"], event["via"]) for event in setup.refusals()] == [
        (code, "slack") for _, code in people for _ in presses
    ]
    assert people[0][0].id in people[0][0].ephemerals[0].plain_text
    assert (setup.card(card)["status"], len(message.buttons), slack.views) == ("pending", 5, [])
    assert setup.admin.get(f"/v1/runs/{expired['run_id']}")["successor_id"] is None


def test_the_command_shows_a_stranger_nothing(setup, slack):
    setup.file()
    stranger = slack.add_user("unlisted@example.com")
    stranger.command("/approvals")

    assert "not a known user" in stranger.ephemerals[0].plain_text
    assert [event["by"] for event in setup.refusals()] == [stranger.id]


def test_a_linked_guest_decides_without_an_email_look_up(setup, slack):
    guest = slack.add_user("private@elsewhere.test", guest=True, confirmed=False)
    setup.server.add_person("contractor@example.com", slack_id=guest.id)
    message = message_of(slack, setup.file())
    guest.click(message, "Approve")

    slack.wait_until(lambda: "Approved by contractor@example.com" in message.plain_text)
    assert not slack.calls("users.info")


@pytest.mark.parametrize("organisation_wide", [False, True])
def test_in_enterprise_grid_colleagues_decide_whichever_workspace_is_their_first(with_slack, slack, organisation_wide):
    slack.join_grid(organisation_wide=organisation_wide)
    setup, elsewhere = with_slack(), {"also_ours": False, "enterprise_id": "E00PARTNERS"}
    # How Slack describes them, whether their id is linked, and their refusal if any.
    cases = [
        ({}, False, None),
        ({}, True, None),
        ({"also_ours": False}, True, None),
        ({"also_ours": False}, False, None if organisation_wide else "unknown_person"),
        ({"guest": True}, False, "unknown_person"),
        (elsewhere, True, "other_workspace"),
        (elsewhere | {"also_ours": True}, False, "other_workspace"),
    ]
    for number, (fields, is_linked, refusal) in enumerate(cases):
        member = slack.add_grid_user(f"p{number}@example.com", **fields)
        setup.server.add_person(member.email, slack_id=member.id if is_linked else None)
        message = message_of(slack, setup.file())
        member.click(message, "Approve")
        slack.wait_until(lambda member=member, message=message: member.ephemerals or not message.buttons)
        assert (f"Approved by {member.email}" in message.plain_text) == (refusal is None), number
    assert [event["code"] for event in setup.refusals()] == [refusal for *_, refusal in cases if refusal]


@pytest.mark.parametrize("confirmed", [False, None])
def test_a_member_whose_email_slack_has_not_confirmed_links_their_own_account(setup, slack, confirmed):
    owner, member = setup.server.add_person("sso@example.com"), slack.add_user("SSO@example.com", confirmed=confirmed)
    card, browser = setup.file(), signed_in(setup.server, owner)
    message = message_of(slack, card)
    member.click(message, "Approve")
    [link] = [part.target for part in slack.wait_until(lambda: member.ephemerals)[0].live_parts]

    assert signed_in(setup.server).post(link).status_code == 404
    assert browser.post(link.replace(member.id, setup.ann.id)).status_code == 404
    assert f"{member.id} will answer cards as sso@example.com" in browser.text(link)
    assert setup.card(card)["status"] == "pending"
    assert "is linked" in words(browser.post(link))
    member.click(message, "Approve")
    slack.wait_until(lambda: "Approved by sso@example.com" in message.plain_text)
    setup.server.advance(15 * 60)
    assert browser.post(link).status_code == 404


def test_removing_a_person_takes_effect_in_a_form_that_they_have_open(setup, slack):
    card = setup.file()
    setup.ann.click(message_of(slack, card), "Approve and add budget")
    slack.wait_until(lambda: setup.ann.view)
    setup.server.service.write(remove_user, Operator(), "ann@example.com")
    setup.ann.submit({"add_usd": "1"})

    slack.wait_until(lambda: "not a known user" in setup.ann.view.plain_text)
    assert setup.card(card)["status"] == "pending"


def test_a_shortfall_above_the_ceiling_needs_an_admin(setup, slack):
    message = message_of(slack, setup.file(max_cost_usd="500"))
    setup.ann.click(message, "Approve")
    assert "needs an admin" in slack.wait_until(lambda: setup.ann.ephemerals)[0].plain_text

    slack.add_user(setup.server.approver.email).click(message, "Approve")
    slack.wait_until(lambda: "Approved by approver@example.com" in message.plain_text)


def test_nothing_is_decided_when_slack_cannot_say_who_pressed(setup, slack):
    card = setup.file()
    slack.fail("users.info", "service_unavailable")
    setup.ann.click(message_of(slack, card), "Approve")

    assert "could not check who you are" in slack.wait_until(lambda: setup.ann.ephemerals)[0].plain_text
    assert setup.card(card)["status"] == "pending"


def test_only_a_fresh_request_with_slack_s_signature_is_heard(setup, slack):
    first, second = setup.file(), setup.file()
    payload = setup.ann.click(message_of(slack, first), "Approve").payload
    body = urlencode({"payload": json.dumps(payload).replace(first["id"], second["id"])}).encode()

    def status(body, secret=slack.signing_secret, age_s=0, **headers):
        timestamp = str(int(time.time()) - age_s)
        signature = SignatureVerifier(secret).generate_signature(timestamp=timestamp, body=body.decode("latin-1"))
        signed = {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": signature}
        return urllib3.request("POST", slack.request_url, body=body, headers=signed | headers).status

    assert status(body, secret="another secret") == 401
    assert status(body, age_s=400) == 401
    assert status(body, **{"X-Slack-Signature": "v0=é"}) == 401
    for timestamp in ("soon", "9" * 400):
        assert status(body, **{"X-Slack-Request-Timestamp": timestamp}) == 401
    assert status(b"\xff") == 401
    assert urllib3.request("POST", slack.request_url, body=body).status == 401
    assert urllib3.request("GET", slack.request_url).status == 405
    assert status(b"x" * (1024 * 1024 + 1)) == 413
    assert [status(b"payload=" + junk) for junk in (b"{", b"[]", b'{"type":"block_actions"}')] == [400] * 3
    assert status(b"ssl_check=1") == 200
    assert setup.card(second)["status"] == "pending"


@pytest.mark.both_databases
def test_approving_in_slack_while_denying_elsewhere_has_one_winner_that_everyone_agrees_on(with_slack, slack):
    slack.workspace.rate_limits = {}
    setup = with_slack()
    cards = [setup.file() for _ in range(100)]
    messages = [message_of(slack, card) for card in cards]

    with ThreadPoolExecutor(8) as people:
        denials = []
        for card, screen in zip(cards, [message.snapshot() for message in messages], strict=True):
            pressing = people.submit(setup.ann.click, screen, "Approve")
            # A press has further to go, so each denial sets off a little later, and both sides win some.
            time.sleep(len(denials) % 10 / 1000)
            denials.append(setup.admin.send("POST", f"/v1/cards/{card['id']}/deny", {}))
            pressing.result()

    for card, message, denial in zip(cards, messages, denials, strict=True):
        was_denied = denial.status == 200
        outcome = "Denied by approver@example.com" if was_denied else "Approved by ann@example.com"
        assert was_denied or outcome in denial.json()["detail"]
        decision = setup.agent.ask({"id": card["run_id"]}, "create_build", **OVER_BUDGET)["decision"]
        assert decision == ("deny" if was_denied else "allow")
        slack.wait_until(lambda outcome=outcome, message=message: outcome in message.plain_text and not message.buttons)
    lost = sum(denial.status == 200 for denial in denials)
    slack.wait_until(lambda: len(setup.ann.ephemerals) == lost)
    assert all("Denied by approver@example.com" in told.plain_text for told in setup.ann.ephemerals)
