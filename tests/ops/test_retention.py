"""Purging what is old."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlmodel import select

from approvals.service.auditing.check import check_log
from approvals.service.maintenance.purge import purge, purge_by_settings
from approvals.service.notifications.deliveries import card_deliveries
from approvals.settings import OperationsSettings
from approvals.store.tables.people import UserToken
from tests.cli.runner import Shell
from tests.http import Api
from tests.notifiers.receivers import Receiver
from tests.ops.probes import RISKY
from tests.policies import policy
from tests.waiting import eventually
from tests.web.visitor import link_for, signed_in

DAY = 24 * 3600
LONG_RUNS = policy(max_time="300d", max_actions=100)


def card_in(agent, run, name, **fields):
    return agent.ask(run, name, **RISKY | {"arguments": {"patient": f"Zebedee {name}"}} | fields)["card"]


@pytest.mark.both_databases
def test_only_the_arguments_of_cards_that_ended_long_ago_are_purged(serve):
    server = serve(LONG_RUNS, settings={"APPROVALS_KEEP_ARGUMENTS": "30 days"})
    agent, person, approver = Api(server.url, server.key), Api(server.url, server.approver.token), server.approver
    run = agent.open()
    old, bare = approver.deny(card_in(agent, run, "old")), approver.deny(card_in(agent, run, "bare", arguments=None))
    pending, unclaimed = card_in(agent, run, "pending"), approver.approve(card_in(agent, run, "unclaimed"))
    server.advance(29 * DAY)
    recent = approver.deny(card_in(agent, run, "recent"))
    server.advance(DAY)
    purge_by_settings(server.service)

    listed = {card["id"]: card for card in person.get("/v1/cards?status=denied")["items"]}
    assert (listed[old["id"]]["arguments_purged"], listed[old["id"]]["action"]["arguments"]) == (True, None)
    for card in (bare, pending, unclaimed, recent):
        now = person.get(f"/v1/cards/{card['id']}")
        assert (now["arguments_purged"], now["action"]) == (False, card["action"])
    for shown in (signed_in(server).text(old["url"]), Shell.beside(server).out("cards show", old["id"])):
        assert "The arguments were purged" in shown
        assert "Zebedee" not in shown
    assert agent.ask(run, "old", arguments={"patient": "Zebedee old"}, **RISKY)["reason"] == "denied"
    assert server.service.read(check_log).flaws == []


def test_by_default_only_expired_tokens_go(server, agent, person):
    card = server.approver.deny(card_in(agent, agent.open(), "old"))
    link_for(server)
    server.advance(365 * DAY)
    purge_by_settings(server.service)
    assert person.get(f"/v1/cards/{card['id']}")["action"]["arguments"]
    assert server.service.read(lambda db: [token.purpose for token in db.all(select(UserToken))]) == ["api"]


def test_the_command_purges_more_than_a_batch_and_leaves_nothing_in_the_file(serve):
    server = serve(LONG_RUNS)
    agent = Api(server.url, server.key)
    run = agent.open()
    for number in range(55):
        server.approver.deny(card_in(agent, run, f"call_{number}"))
    server.stop()
    shell, file = Shell.beside(server), Path(server.service.store.database.url.database)
    assert b"Zebedee" in file.read_bytes()
    assert "of 0 cards" in shell.out("db purge --older-than 1d")
    assert "of 55 cards" in shell.out("db purge --older-than 0s")
    assert not any(b"Zebedee" in path.read_bytes() for path in file.parent.iterdir())
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("SELECT count(*) FROM events WHERE kind = 'cards.purged'").fetchone() == (2,)


def test_a_sent_notification_is_forgotten_with_the_arguments(serve):
    with Receiver() as receiver:
        server = serve(LONG_RUNS, settings=receiver.settings | {"APPROVALS_WEBHOOK_EVENTS": "card.filed"})
        agent = Api(server.url, server.key)
        card = card_in(agent, agent.open(), "old")

        def deliveries():
            return [one.status for one in server.service.read(card_deliveries, server.approver.person, card["id"])]

        eventually(lambda: deliveries() == ["sent"])
        assert purge(server.service, OperationsSettings(keep_arguments="1s")).deliveries == 0
        server.advance(1)
        assert (purge(server.service, OperationsSettings(keep_arguments="1s")).deliveries, deliveries()) == (1, [])


@pytest.mark.parametrize(("typed", "cause"), [("90", "must have a unit"), ("6m", "days for months"), ("x", "such as")])
def test_an_age_that_could_be_misread_purges_nothing(tmp_path, typed, cause):
    shell = Shell(APPROVALS_DATA_DIR=str(tmp_path / "data"))
    assert cause in shell.run("db purge --older-than", typed).stderr
    assert cause in Shell(**shell.variables, APPROVALS_KEEP_ARGUMENTS=typed).error("db purge")
    assert "--older-than 90d" in shell.error("db purge")
    assert "there is no database" in shell.error("db purge --older-than 90d")
