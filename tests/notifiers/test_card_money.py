"""A card's money reads the same on its page, in Slack, in email and in a terminal."""

import html
from pathlib import Path

import pytest

from tests.cli.runner import Shell
from tests.notifiers.channel_setup import ChannelSetup, message_of, slack_settings
from tests.policies import policy
from tests.released.recordings import FORMATS, Recording
from tests.waiting import eventually
from tests.web.visitor import signed_in

REFUND = {"match": "refund", "destination": "pay.example.com", "payout_from": "amount"}
SUPPORT = (Path(__file__).parents[2] / "config/support.toml").read_text()


class Doors(ChannelSetup):
    def __init__(self, server, slack, mailbox):
        super().__init__(server)
        self.slack, self.mailbox, self.visitor = slack, mailbox, signed_in(server)

    def refund(self, run, amount, **fields):
        return self.agent.ask(run, "refund", effect=None, arguments={"amount": amount}, **fields)

    def page(self, card):
        return self.visitor.text(f"/cards/{card['id']}")

    def messages(self, card):
        """The card in Slack, in both parts of its email, and in a terminal."""
        self.drained("email")
        mail = self.mailbox.about(card)
        bodies = [html.unescape(mail.get_body([kind]).get_content()) for kind in ("plain", "html")]
        terminal = Shell.beside(self.server).out("cards show", card["id"])
        return [message_of(self.slack, card).plain_text, *bodies, terminal]

    def assert_shows(self, card, *, page, lines, never=()):
        shown, messages = self.page(card), self.messages(card)
        assert page in shown
        for message in messages:
            for line in lines:
                assert line in message
        assert [word for word in never for text in (shown, *messages) if word in text] == []


@pytest.fixture
def doors(serve, slack, mailbox):
    return lambda text: Doors(serve(text, settings=slack_settings(slack) | mailbox.settings), slack, mailbox)


def test_a_card_names_the_other_open_card_and_follows_its_answer(doors, slack):
    setup = doors(policy())
    run = setup.agent.open()
    other, card = setup.file(run, "deploy", max_cost_usd=8, environment="prod"), setup.file(run, max_cost_usd=15)
    terms = "Approving pays $15.00 on top of the budget. The run can then spend at most $27.00 in all"

    setup.assert_shows(
        card,
        page=f"Left $4.00 Over by $11.00 Other cards ask for $8.00 This action Budget: $12.00 {terms}, the other",
        lines=[f"Needs $15.00, with $4.00 left of $12.00. Over by $11.00. Other cards ask for $8.00. {terms}, the"],
    )
    setup.server.approver.deny(other)
    assert f"Left $12.00 Over by $3.00 This action Budget: $12.00 {terms}." in setup.page(card)
    eventually(lambda: f"$12.00 left of $12.00. Over by $3.00. {terms}." in message_of(slack, card).plain_text)


def test_an_ordinary_payout_shows_its_amount_and_the_total_and_no_empty_budget(doors):
    setup = doors(policy(tools=[REFUND]))
    run = setup.agent.open()
    card, noise = setup.refund(run, 300)["card"], ["$0.00", "Over b", "Unpriced"]

    setup.assert_shows(
        card,
        page="Payout Pays out $300.00, and every payout needs approval Cost impact Pays out $300.00 The action",
        lines=["Payout: Pays out $300.00, and every payout needs approval"],
        never=noise,
    )
    assert setup.mailbox.mail[0]["Subject"] == "Approval needed: refund (Payout)"
    setup.server.approver.approve(card)
    setup.agent.settle(setup.refund(run, 300))
    total = "The run has paid out or reserved $300.00. With this one, that makes $320.00."
    setup.assert_shows(
        setup.refund(run, 20)["card"], page=f"Pays out $20.00 {total}", lines=[f"Pays out $20.00. {total}"], never=noise
    )


def test_a_refund_within_the_support_policys_limit_shows_only_its_amount_and_the_rule(doors):
    setup = doors(SUPPORT)
    setup.assert_shows(
        setup.refund(setup.agent.open(profile="support"), 12)["card"],
        page="Refund above $5 Cost impact Pays out $12.00 The action",
        lines=["Refund above $5", "Pays out $12.00."],
        never=["$500", "on top"],
    )


def test_a_cost_and_a_payout_are_never_added_together(doors):
    setup = doors(policy(tools=[REFUND], max_payout_usd=100))
    payout = "Approving pays $300.00 on top of the limit on payouts. The run can then pay out at most $400.00 in all."
    cost = "Approving pays $0.50 on top of the budget. The run can then spend at most $12.50 in all."

    setup.assert_shows(
        setup.refund(setup.agent.open(), 300, max_cost_usd="0.50")["card"],
        page=f"Over by $200.00 This action Limit on payouts: $100.00 {payout} Also costs $0.50 {cost}",
        lines=[
            "Pays out $300.00, more than is left of the run's limit on payouts",
            f"Pays out $300.00, with $100.00 left of $100.00. Over by $200.00. {payout}",
            f"Also costs $0.50. {cost}",
        ],
        never=["$300.50"],
    )


def test_a_card_whose_payouts_ran_out_offers_to_add_to_them(doors, slack):
    setup = doors(policy(tools=[REFUND], max_payout_usd=100, max_grant_usd=1000))
    card = setup.refund(setup.agent.open(), 300)["card"]

    assert "Extra dollars for payouts" in setup.page(card)
    assert "Approving already adds $300.00 for this action" in setup.page(card)
    setup.server.add_person("ann@example.com")
    ann, slack.request_url = slack.add_user("ann@example.com"), f"{setup.server.url}/slack/events"
    ann.click(message_of(slack, card), "Approve and add to payouts")
    assert not ann.submit({"add_usd": "200"}).errors
    assert "adding $200.00 for payouts" in setup.page(card)


def test_a_repeat_names_the_earlier_write(doors):
    setup = doors(policy(tools=[REFUND], max_payout_usd=100))
    run = setup.agent.open()
    first = setup.refund(run, 5, operation="call-1")
    setup.agent.settle(first, reference="re_1")

    setup.assert_shows(
        setup.refund(run, 5, operation="call-2")["card"],
        page="Its reference is re_1",
        lines=[f"UTC (operation call-1, reference re_1, {first['action_id']}) happened.", "$5.00 payout"],
    )


def test_a_repeat_of_another_tasks_payout_names_that_task(doors):
    setup = doors(policy(tools=[REFUND], max_payout_usd=100))
    first = setup.refund(setup.agent.open(task_id="ticket-1"), 5)
    setup.agent.settle(first, reference="re_1")

    setup.assert_shows(
        setup.refund(setup.agent.open(task_id="ticket-2"), 5)["card"],
        page="The payout by task ticket-1 of",
        lines=["The payout by task ticket-1 at", f"UTC (reference re_1, {first['action_id']}) happened."],
    )


def test_a_channel_is_not_told_of_a_task_that_some_of_its_readers_may_not_see(doors):
    finance = policy(tools=[REFUND], max_payout_usd=100, approvers=["finance"]).replace("default", "finance")
    setup = doors(policy(finance, tools=[REFUND], max_payout_usd=100))
    setup.agent.token = setup.server.add_key("both", ["default", "finance"])
    setup.agent.settle(setup.refund(setup.agent.open(task_id="private", profile="finance"), 5), reference="re_1")
    card = setup.refund(setup.agent.open(profile="default"), 5)["card"]
    text = message_of(setup.slack, card).plain_text

    assert ("The payout by another task at" in text, "private" in text, "re_1" in text) == (True, False, False)


def test_an_unreadable_amount_promises_no_bound(doors):
    setup = doors(policy(tools=[REFUND], max_payout_usd=100))
    check = "Check the arguments: approving lets it pay whatever they say."

    setup.assert_shows(
        setup.refund(setup.agent.open(), "all of it")["card"],
        page=f"Pays out Unknown {check}",
        lines=["Pays out an amount that cannot be read", f"Pays out an unknown amount. {check}"],
        never=["at most", "$0.00", "$100"],
    )


def test_the_reason_names_the_limit_that_a_payout_passes(serve):
    setup = ChannelSetup(serve(policy(max_payout_usd=100, daily_payout_usd=10)))

    def reasons(**fields):
        return [why["text"] for why in setup.file(**fields)["why"]]

    assert reasons(payout_usd=11, max_cost_usd=1) == ["Pays out $11.00, more than is left of today's limit on payouts"]
    assert reasons(payout_usd=1, max_cost_usd=13) == ["It needs more than the run has left"]
    assert reasons(payout_usd=101, max_cost_usd=13) == [
        "It needs more than the run has left",
        "Pays out $101.00, more than is left of the run's limit on payouts",
    ]


def test_a_card_of_the_first_release_still_adds_only_its_shortfall(tmp_path):
    with Recording(FORMATS[0], tmp_path / "released").install({}).serve() as server:
        cards = [card for card in server.approver.cards() if card["cost_impact"]["over_by_usd"] != "0.00"]
        assert cards
        for card in cards:
            terms = f"Approving pays ${float(card['cost_impact']['over_by_usd']):,.2f} on top of the budget."
            assert terms in signed_in(server).text(f"/cards/{card['id']}")
            assert terms in Shell.beside(server).out("cards show", card["id"])
