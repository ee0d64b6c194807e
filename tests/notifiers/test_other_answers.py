"""Editing, and allowing for a while, at each door and from two doors at once."""

import pytest

from approvals.clock import to_datetime
from tests.cli.runner import Shell
from tests.http import Api
from tests.notifiers.channel_setup import message_of
from tests.notifiers.test_declining import at_once, events
from tests.policies import policy
from tests.web.visitor import signed_in, words

RULES = [
    {"match": "refund", "payout_from": "amount", "ask_above_usd": 5},
    {"match": "refund", "where": {"order": "VIP*"}, "blocked": True},
]
POLICY = policy(tools=RULES, max_payout_usd=1000)
DOORS = ["page", "slack", "command"]


def refund(amount, order="A-1"):
    arguments = {"order": order, "amount": amount, "password": "hunter2-real"}
    return {"name": "refund", "effect": "write", "destination": "pay.example.com", "arguments": arguments}


def open_form(setup, slack, card, button):
    setup.ann.click(message_of(slack, card), button)
    slack.wait_until(lambda: setup.ann.view and setup.ann.view.content.get("private_metadata") == card["id"])
    return setup.ann.view


@pytest.mark.parametrize("door", DOORS)
def test_an_edit_passes_no_block_and_then_releases_only_what_was_typed(with_slack, slack, door):
    setup = with_slack(POLICY)
    run, browser, shell = setup.agent.open(), signed_in(setup.server), Shell.beside(setup.server)
    card = setup.agent.ask(run, **refund(300))["card"]
    if door == "slack":
        assert "password" not in [
            block["label"]["text"] for block in open_form(setup, slack, card, "Edit").blocks if "label" in block
        ]

    def edit(name, value):
        if door == "slack":
            return str(setup.ann.submit({name: value}).errors)
        if door == "page":
            return words(browser.post(f"/cards/{card['id']}/edit", **{f"value-{int(name == 'amount')}": value}))
        return shell.run("cards approve", card["id"], "--set", f"{name}={value}").output

    assert "would be refused (blocked)" in edit("order", "VIP-1")
    assert "must be a number" in edit("amount", "fifty")
    edit("amount", " $50 ")

    assert setup.agent.ask(run, **refund(300))["arguments"] == {"amount": 50}
    assert setup.agent.ask(run, **refund(50))["decision"] == "allow"
    message = message_of(slack, card)
    slack.wait_until(lambda: "Approved with changes" in message.plain_text)
    for shown in (message.plain_text, browser.text(f"/cards/{card['id']}"), shell.out("cards show", card["id"])):
        assert "changed amount from 300 to 50" in shown


@pytest.mark.parametrize("door", DOORS)
def test_a_standing_approval_shows_its_scope_first_and_keeps_to_its_terms(with_slack, slack, door):
    setup = with_slack(POLICY)
    run, browser, shell = setup.agent.open(), signed_in(setup.server), Shell.beside(setup.server)
    card = setup.agent.ask(run, **refund(30))["card"]
    if door == "slack":
        scope = open_form(setup, slack, card, "Allow for a while").plain_text
        assert [*setup.ann.submit({"max_uses": "0"}).errors] == ["max_uses"]
        setup.ann.submit({"for": "15m", "max_usd": "$1,000.50", "max_uses": "2"})
    elif door == "page":
        scope, path = browser.text(f"/cards/{card['id']}?answer=standing"), f"/cards/{card['id']}/standing"
        assert browser.post(path, **{"for": "15m", "max_uses": "0"}).status_code == 422
        browser.post(path, **{"for": "15m", "max_usd": "$1,000.50", "max_uses": "2"})
    else:
        assert "at most a day" in shell.run("cards approve --for 2d", card["id"]).stderr
        scope = shell.run("cards approve --for 15m --max-usd $1,000.50 --max-uses 2", card["id"]).stderr

    assert all(part in scope for part in ("Other arguments", "pay.example.com", "in the profile default"))
    assert setup.agent.ask(run, **refund(40, "A-2"))["decision"] == "allow"
    for listed in (shell.out("standing"), browser.text("/remembered")):
        assert "1 of 2 uses, $40.00 of $1,000.50" in listed
    slack.wait_until(lambda: "Actions like it are allowed until" in message_of(slack, card).plain_text)
    assert "will ask about refund again" in shell.out("standing revoke", shell.json("standing list")[0]["id"])
    assert setup.agent.ask(run, **refund(40, "A-3"))["decision"] == "pending"


def test_an_editor_is_told_when_their_change_has_approved_nothing(serve):
    server = serve(POLICY)
    agent, browser, shell = Api(server.url, server.key), signed_in(server), Shell.beside(server)
    on_page, by_command = (agent.ask(agent.open(), **refund(60))["card"]["id"] for _ in range(2))

    page = words(browser.post(f"/cards/{on_page}/edit", comment="Sorry", **{"value-1": "6,000"}))
    said = shell.run("cards approve --set amount=6000", by_command).stderr
    assert all(part in page for part in ("Not approved yet", "Your comment was not sent", "Over by $5,000.00"))
    assert ("Not approved yet" in said, "comment" in said) == (True, False)
    assert len(shell.json("cards list")) == 2


def test_a_card_gives_a_standing_approvals_end_as_a_time_for_the_readers_zone(serve):
    server = serve(POLICY)
    agent, browser = Api(server.url, server.key), signed_in(server)
    path = f"/cards/{agent.ask(agent.open(), **refund(60))['card']['id']}"
    ends_at = to_datetime(server.clock.now_ms() + 3_600_000)

    page = browser.post(f"{path}/standing", **{"for": "1h"}).text
    assert f'allowed until <time datetime="{ends_at.isoformat()}" data-local=' in " ".join(page.split())


def test_a_comment_that_names_another_amount_pays_nothing_until_that_is_confirmed(serve):
    server = serve(POLICY)
    agent, browser, shell = Api(server.url, server.key), signed_in(server), Shell.beside(server)
    on_page, by_command = (agent.ask(agent.open(), **refund(300))["card"]["id"] for _ in range(2))
    comment = "Refund $50, not $300"

    assert "would pay $300.00 in full" in words(browser.post(f"/cards/{on_page}/approve", comment=comment))
    assert "would pay $300.00" in shell.error("cards approve", by_command, "--comment", comment)
    assert len(shell.json("cards list")) == 2
    browser.post(f"/cards/{on_page}/approve", comment=comment, in_full="yes")
    shell.out("cards approve --in-full", by_command, "--comment", comment)
    assert len(shell.json("cards list --status approved")) == 2


@pytest.mark.both_databases
def test_an_edit_in_slack_and_another_answer_on_the_page_have_one_winner(with_slack, slack):
    setup = with_slack(policy(tools=RULES, max_payout_usd=1000, repeated_payout_window="off"))
    slack.workspace.rate_limits, browser = {}, signed_in(setup.server)
    rivals = {"approve": {}, "edit": {"value-1": "70"}, "standing": {"for": "run"}}
    for answer, head_start_ms in [(answer, ms) for answer in rivals for ms in (-20, 20)]:
        run = setup.agent.open()
        card = setup.agent.ask(run, **refund(300))["card"]
        open_form(setup, slack, card, "Edit")
        page = at_once(
            lambda: setup.ann.submit({"amount": "50"}),
            lambda card=card, answer=answer: browser.post(f"/cards/{card['id']}/{answer}", **rivals[answer]),
            head_start_ms,
        )

        page_won = page.status_code != 409
        approved = (70 if answer == "edit" else 300) if page_won else 50
        allowed = [amount for amount in (300, 70, 50) if setup.agent.ask(run, **refund(amount))["decision"] == "allow"]
        assert allowed == ([300, 70, 50] if page_won and answer == "standing" else [approved])
        assert len(events(setup, run, "card.approved")) == 1
