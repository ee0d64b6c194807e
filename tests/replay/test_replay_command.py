"""The command, the API and the pages, with the replay in its own process."""

import re

import pytest
from sqlalchemy import update
from sqlmodel import select

from approvals.service.kept_requests import open_kept
from approvals.service.maintenance.purge_replays import purge_for_replay
from approvals.store.tables.audit import Event
from approvals.store.tables.replays import KeptRequest, Replay
from tests.cli.runner import Shell
from tests.http import Api
from tests.policies import policy
from tests.replay.replaying import changes, replayed
from tests.service.jobs import put_in_force
from tests.web.visitor import signed_in, words

ASKS = policy('[[profiles.default.tools]]\nmatch = "*"\nask = true')


@pytest.mark.both_databases
def test_the_command_prints_what_the_page_shows_and_applies_nothing(server, agent, person, tmp_path):
    run = agent.open()
    agent.settle(agent.ask(run, "<b>look</b>"))
    before = agent.run(run), person.get("/v1/cards")
    (tmp_path / "new.toml").write_text(ASKS)
    printed = Shell.beside(server).out("policy replay", tmp_path / "new.toml")

    assert "People would have had 1 card, where they had 0." in printed
    assert f"policy_rule default tools[0].ask 1 1 <b>look</b> in {run['id']}" in re.sub(" +", " ", printed)
    page = signed_in(server).get(printed.split()[-1])
    assert "default: tools[0].ask 1 action in 1 task <b>look</b> was allowed, now a card" in words(page)
    assert f'href="/runs/{run["id"]}"' in page.text
    assert (agent.run(run), person.get("/v1/cards")) == before


def test_a_bad_policy_is_refused_with_its_cause_and_an_empty_window_says_so(server, tmp_path):
    shell, admin, file = Shell.beside(server), signed_in(server), tmp_path / "new.toml"
    assert "new.toml: No such file" in shell.error("policy replay", file)
    file.write_text(policy(max_action=3))
    assert "max_action" in shell.error("policy replay", file)
    refused = admin.post("/admin/policy/replays", policy=file.read_text())
    assert (refused.status_code, "Policy cannot be used" in words(refused)) == (422, True)
    assert "max_action = 3" in refused.text

    file.write_text(ASKS)
    assert "other is in neither policy" in shell.error("policy replay --profile other", file)
    assert shell.out("policy replay", file).startswith("0 actions of 0 tasks")
    assert "Nothing to replay" in words(admin.post("/admin/policy/replays", policy=ASKS))


def test_a_rule_fits_a_name_however_its_accents_were_saved(server, agent):
    agent.ask(agent.open(), "caf\N{LATIN SMALL LETTER E WITH ACUTE}")

    assert replayed(server, ASKS.replace('"*"', '"cafe\N{COMBINING ACUTE ACCENT}"')).cards_after == 1


def test_two_run_at_once_and_one_whose_server_has_gone_makes_room(server, agent, person):
    agent.ask(agent.open())
    for name in "ab":
        row = {"id": f"replay_{name}", "started_by": name, "policy": ASKS, "heard_ms": server.clock.now_ms()}
        server.service.write(lambda tx, row=row: tx.add(Replay, **row))
    assert person.refused("/v1/policy/replays", policy=ASKS)["code"] == "replays_running"

    server.advance(120)
    assert "has stopped" in person.get("/v1/policy/replays/replay_a")["fault"]
    first, second = (person.post("/v1/policy/replays", policy=ASKS) for _ in range(2))
    assert person.get(f"/v1/policy/replays/{first['id']}")["status"] != "running"

    server.advance(8 * 86_400)
    purge_for_replay(server.service)
    assert person.send("GET", "/v1/policy/replays/replay_a").status == 404
    assert second["status"] == "running"


def test_kept_requests_are_masked_and_encrypted_and_go_when_their_time_is_up(serve):
    server = serve(policy(keep_requests="2d"))
    agent, keyring = Api(server.url, server.key), server.service.context.keyring

    def kept():
        purge_for_replay(server.service)
        return server.service.read(lambda db: db.all(select(KeptRequest)))

    agent.ask(agent.open(), arguments={"query": "blue widgets", "password": "hunter2-hunter2"})
    [row] = kept()
    assert b"widgets" not in row.sealed
    opened = repr(open_kept(keyring, row))
    assert ("blue widgets" in opened, "hunter2" in opened) == (True, False)

    server.advance(2 * 86_400)
    agent.ask(agent.open())
    assert [one.id != row.id for one in kept()] == [True]
    put_in_force(server, policy())
    assert kept() == []


def test_an_action_whose_event_cannot_be_read_is_counted_as_not_judged(server, agent):
    run = agent.open()
    for name in "ab":
        agent.settle(agent.ask(run, name))
    spoil = update(Event).where(Event.chain == run["id"], Event.number <= 2).values(sealed_details=b"x" * 40)
    server.service.write(lambda tx: tx.execute(spoil).close())

    assert changes(replayed(server, ASKS)) == {
        "not judged: unreadable": 1,
        "cards gained: policy_rule by tools[0].ask": 1,
    }
