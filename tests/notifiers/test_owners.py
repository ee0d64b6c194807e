"""`owner` among a profile's approvers: a developer's cards go to that developer."""

import pytest

from approvals.cli.checks.contents import about_approvers, about_keys
from approvals.service.people_and_keys.away import Absence, mark_away
from approvals.service.people_and_keys.people import remove_user
from approvals.service.permissions.callers import Operator
from tests.http import Api
from tests.notifiers.channel_setup import OVER_BUDGET, ChannelSetup, message_of
from tests.policies import policy
from tests.web.visitor import signed_in


class Developers(ChannelSetup):
    def __init__(self, server, mailbox):
        super().__init__(server)
        self._mailbox = mailbox
        self.people = {name: server.add_person(f"{name}@example.com") for name in ("ann", "bob")}
        self.people |= {"lead": server.add_person("lead@example.com", groups=["leads"]), "admin": server.approver}
        owners = {"ann": "ann@example.com", "bob": "bob@example.com", "unowned": None, "stranger": "who@example.com"}
        self.agents = {name: Api(server.url, server.add_key(name, owner=owner)) for name, owner in owners.items()}

    def file_as(self, name):
        return self.agents[name].ask(self.agents[name].open(), "create_build", **OVER_BUDGET)["card"]

    def told(self):
        self.server.advance(0)
        self.drained("email")
        names = [message["To"].partition("@")[0] for message in self._mailbox.mail]
        self._mailbox.mail.clear()
        return names

    def status_of(self, name, path, **body):
        return Api(self.server.url, self.people[name].token).send("POST", path, body).status


@pytest.fixture
def developers(serve, mailbox):
    return lambda **profile: Developers(serve(policy(**profile), settings=mailbox.settings), mailbox)


@pytest.mark.both_databases
def test_only_the_owner_is_told_and_answers_and_grants(developers):
    team = developers(approvers=["owner"])
    card, other = team.file_as("ann"), team.file_as("bob")
    assert sorted(team.told()) == ["ann", "bob"]
    inbox = signed_in(team.server, team.people["ann"]).get("/?show=mine").text
    assert (card["id"] in inbox, other["id"] in inbox) == (True, False)
    approve = f"/v1/cards/{card['id']}/approve"
    assert [team.status_of(name, approve) for name in ("bob", "lead", "admin", "ann")] == [403, 403, 403, 200]

    team.server.advance(600)
    assert "bob" in team.told()
    grant = f"/v1/runs/{other['run_id']}/grant"
    assert [team.status_of(name, grant) for name in ("ann", "admin", "bob")] == [403, 403, 201]


def test_admins_stand_in_where_no_owner_can_answer(developers):
    team = developers(approvers=["owner"])
    orphans = [team.file_as(name) for name in ("unowned", "stranger")]
    assert team.told() == ["approver", "approver"]
    orphans.append(team.file_as("bob"))
    team.server.service.write(remove_user, Operator(), "bob@example.com")
    inbox = signed_in(team.server).get("/?show=mine").text
    for card in orphans:
        assert card["id"] in inbox
        assert [team.status_of(name, f"/v1/cards/{card['id']}/deny") for name in ("ann", "admin")] == [403, 200]

    found = [
        one.text
        for check in (about_approvers, about_keys)
        for one in team.server.service.read(lambda db, check=check: [*check(db)])
        if one.level != "ok"
    ]
    assert [text.partition(",")[0] for text in found] == [
        f"default asks the owner of {key}" for key in ("bob", "stranger", "test-agent", "unowned")
    ]


@pytest.mark.both_databases
def test_the_card_of_an_owner_who_is_away_escalates_at_once_and_no_other(developers):
    team = developers(approvers=["owner"], escalate_to=["leads"], escalate_after="5m")
    team.server.service.write(mark_away, Operator(), "ann@example.com", Absence())
    cards = [team.file_as("ann"), team.file_as("bob")]
    assert sorted(team.told()) == ["bob", "lead"]
    assert [team.status_of("lead", f"/v1/cards/{card['id']}/approve") for card in cards] == [200, 403]


def test_an_owner_is_one_of_a_quorum_and_cannot_be_all_of_it(developers):
    team = developers(approvers=["owner", "leads"], quorum=2)
    card = team.file_as("ann")
    assert team.people["ann"].approve(card)["status"] == "pending"
    assert team.status_of("bob", f"/v1/cards/{card['id']}/approve") == 403
    assert team.people["lead"].approve(card)["status"] == "approved"


def test_slack_calls_the_owner_by_name_until_the_card_is_answered(with_slack, slack):
    setup = with_slack(policy(approvers=["owner"]))
    member = slack.add_user("olga@example.com")
    setup.server.add_person(member.email, slack_id=member.id)
    setup.agent = Api(setup.server.url, setup.server.add_key("laptop", owner=member.email))
    card = setup.file()
    message = message_of(slack, card)
    assert f"<@{member.id}>" in str(message.blocks)

    setup.ann.click(message, "approve")
    slack.wait_until(lambda: setup.ann.ephemerals)
    assert "Only the key's owner decides for default." in setup.ann.ephemerals[0].plain_text
    member.click(message, "approve")
    slack.wait_until(lambda: f"<@{member.id}>" not in str(message_of(slack, card).blocks))
    assert setup.card(card)["decided_by"] == member.email
