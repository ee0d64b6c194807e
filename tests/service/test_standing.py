"""Standing approvals, and what a key's owner may have remembered."""

import pytest
from sqlmodel import col, delete

from approvals.service.auditing.check import check_log
from approvals.service.people_and_keys import keys, people
from approvals.service.permissions.callers import Operator
from approvals.service.queries.card_page import card_page
from approvals.store.tables.cards import Card, CardArguments
from approvals.store.tables.runs import Run
from tests.http import Api
from tests.policies import policy
from tests.service.jobs import Job, count_events, gist, put_in_force, together

HOUR = {"for": "1h"}
ASKS = "ask production_write"


def deploy(version, **fields):
    place = {"effect": "write", "destination": "app.example.com", "environment": "production"}
    return {"name": "deploy", **place, "arguments": {"version": version}} | fields


def give(job, terms=HOUR, by=None, **fields):
    return job.approve(job.ask(**deploy("first", **fields)), by, standing=terms)["standing"]


def entry(job, given, by=None):
    listed = (by or job.person).get("/v1/standing?status=all&limit=100")["items"]
    return next((one for one in listed if one["id"] == given["id"]), None)


def test_it_covers_exactly_the_scope_that_its_card_showed_and_records_each_use(start):
    job = start(max_pending_cards=30, max_time="2h", tools=[{"match": "deploy", "ask_above_usd": 3}])
    asked = job.ask(**deploy("first", max_cost_usd=0))
    shown = job.card(asked)["standing_scope"]
    given = job.approve(asked, standing={"for": " 1H "})["standing"]
    assert given["scope"] == shown
    assert (shown["tool"], shown["reasons"], shown["environments"]) == ("deploy", ["production_write"], ["production"])

    used = [job.ask(**deploy(version, max_cost_usd=0)) for version in ("first", 2, 3)]
    assert [*map(gist, used)] == ["allow"] * 3
    outside = [
        {"name": "roll_back"},
        {"destination": "db.example.com"},
        {"destination": None},
        {"environment": "live"},
        {"recipients": ["jo@example.com"]},
        {"credential": "root"},
        {"method": "DELETE"},
        {"max_cost_usd": 4},
        {"arguments": {"url": "https://other.example.com"}},
    ]
    assert [job.ask(**deploy(4, **{"max_cost_usd": 0} | other))["decision"] for other in outside] == ["pending"] * 9
    assert Job(job.server).gets(**deploy(5, max_cost_usd=0)) == ASKS

    assert {use["action_id"] for use in entry(job, given)["recent_uses"]} == {one["action_id"] for one in used[1:]}
    actions = job.person.get(f"{job.path}/actions")["items"]
    assert sum(action["standing_id"] == given["id"] for action in actions) == 2
    assert job.server.service.read(check_log).flaws == []


def test_it_never_covers_a_budget_a_block_a_repeat_or_a_denial(start):
    job = start(max_pending_cards=9)
    job.deny(job.ask(**deploy("refused")))
    job.approve(job.ask(**deploy("edited")), arguments={"version": "mended"})
    give(job)
    job.do(**deploy(2))
    job.do(**deploy(3), outcome="unknown")

    assert job.gets(**deploy(2)) == f"{ASKS} repeated_side_effect"
    assert job.gets(**deploy(3)) == f"{ASKS} ambiguous_retry"
    assert job.gets(**deploy(4, max_cost_usd=13)) == "ask over_budget production_write"
    assert (job.gets(**deploy("refused")), job.gets(**deploy("edited"))) == ("denied", "edited")
    fault = job.refusal(job.ask("think", max_cost_usd=13), standing=HOUR)["fields"]["standing"]
    assert "never covers a budget or a repeat" in fault
    put_in_force(job.server, policy(tools=[{"match": "deploy", "blocked": True}]))
    assert job.gets(**deploy(5)) == "blocked"


def test_for_a_shell_it_covers_that_program_and_subcommand(start):
    job = start(max_pending_cards=9, tools=[{"match": "sh", "shell_from": "command"}])

    def asks(command):
        return job.ask("sh", arguments={"command": command})

    assert job.approve(asks("git push origin main"), standing=HOUR)["standing"]["scope"]["programs"] == ["git push"]
    cases = {
        "git status && git push origin topic": "allow",
        "git push --force origin main": "pending",
        "npm publish": "pending",
        "git push origin other && npm publish": "pending",
        "sudo git push origin main": "pending",
    }
    assert {command: asks(command)["decision"] for command in cases} == cases


@pytest.mark.parametrize(("terms", "allowed"), [({"max_uses": 3}, 3), ({"max_usd": "$5.00"}, 2)])
def test_racing_runs_take_no_more_than_its_uses_or_its_dollars(start, terms, allowed):
    job = start()
    given = give(job, HOUR | terms, max_cost_usd=2)
    runs = [job.agent.open() for _ in range(8)]
    answers = together(*[lambda run=run: gist(job.agent.ask(run, **deploy(2, max_cost_usd=2))) for run in runs])

    assert sorted(answers) == ["allow"] * allowed + [ASKS] * (8 - allowed)
    assert (entry(job, given)["uses"], entry(job, given)["used_usd"]) == (allowed, f"{2 * allowed}.00")


def test_dollars_count_payouts_and_what_was_really_charged_and_nothing_unknown_fits(start):
    job = start(max_payout_usd=100, max_pending_cards=9)
    given = give(job, HOUR | {"max_usd": 10}, max_cost_usd=1)
    job.do(**deploy(2, max_cost_usd=1, payout_usd=4))
    assert (job.gets(**deploy(3, payout_usd=6)), job.gets(**deploy(4))) == (ASKS, ASKS)
    job.do(**deploy(5, max_cost_usd=1), report={"cost_usd": 3})

    assert entry(job, given)["used_usd"] == "8.00"
    faults = job.refusal(job.ask(**deploy(4)), standing=HOUR | {"max_usd": 1})["fields"]
    assert "states no amount" in faults["standing.max_usd"]


def test_it_ends_when_its_last_dollar_is_used(start):
    job = start()
    given = give(job, HOUR | {"max_usd": 3}, max_cost_usd=1)
    job.do(**deploy(2, max_cost_usd=2))
    assert entry(job, given)["ended_because"] is None
    job.do(**deploy(3, max_cost_usd=1))
    assert entry(job, given)["ended_because"] == "All of its dollars were used."


def test_it_ends_with_its_time_its_run_or_a_revocation(start):
    job = start(max_time="3h")
    timed = give(job)
    job.open(task_id="next")
    job.server.clock.advance(3599)
    assert job.gets(**deploy(2)) == "allow"
    job.server.clock.advance(1)
    of_the_run = give(job, {"for": "run"})
    assert job.gets(**deploy(3)) == "allow"
    assert gist(job.agent.ask(job.agent.open(within=job.run["id"], process="child"), **deploy(4))) == "allow"
    job.resume(task_id="next")
    revoked = give(job)
    job.person.post(f"/v1/standing/{revoked['id']}/revoke")

    assert job.gets(**deploy(5)) == ASKS
    endings = [entry(job, one)["ended_because"] for one in (timed, of_the_run, revoked)]
    assert endings == ["Its time is up.", "Its run has stopped.", "approver@example.com revoked it."]
    assert job.key_name not in [one["key"] for one in job.person.get("/v1/standing")["items"]]
    assert job.person.refused(f"/v1/standing/{revoked['id']}/revoke")["code"] == "already_ended"


def test_it_needs_the_quorum_on_the_narrowest_terms(start):
    job = start(quorum={"production_write": 2})
    other, asked = job.colleague(), job.ask(**deploy(1))
    job.approve(asked, standing=HOUR)
    assert job.approve(asked, other)["standing"] is None

    asked = job.ask(**deploy(2))
    assert job.approve(asked, standing={"for": "1d", "max_uses": 1})["standing"] is None
    given = job.approve(asked, other, standing={"for": "5m", "max_uses": 9})["standing"]
    assert (given["max_uses"], given["given_by"]) == (1, f"approver@example.com, {other.email}")
    job.server.clock.advance(300)
    assert job.gets(**deploy(3)) == ASKS


@pytest.mark.parametrize("loss", ["removed", "regrouped", "policy", "quorum"])
def test_it_ends_for_good_when_its_giver_loses_the_right(start, loss):
    job = start(approvers=["ops"], viewers=["*"])
    giver, write = job.colleague(groups=["ops"]), job.server.service.write
    given = give(job, by=giver)
    if loss == "removed":
        write(people.remove_user, Operator(), giver.email)
    elif loss == "regrouped":
        for groups in ([], ["ops"]):
            write(people.change_user, Operator(), giver.email, people.Membership(role="approver", groups=groups))
    else:
        changed = {"approvers": ["dev"]} if loss == "policy" else {"quorum": {"production_write": 2}}
        put_in_force(job.server, policy(**changed))
        put_in_force(job.server, policy(approvers=["ops"], viewers=["*"]))

    assert job.gets(**deploy(2)) == ASKS
    assert entry(job, given)["ended_because"].endswith(("no longer decide for default.", "more approvals."))


def test_cards_that_were_already_waiting_go_ahead_as_far_as_it_has_room(start):
    job = start()
    waiting = [job.ask(**deploy(version), key=str(version)) for version in (1, 2, 3)]
    job.approve(waiting[0], standing=HOUR | {"max_uses": 1})

    assert [job.gets(**deploy(version), key=str(version)) for version in (3, 2, 1)] == [ASKS, "allow", "allow"]
    assert (job.card(waiting[1])["was_superseded"], count_events(job, "card.filed")) == (True, 3)


def owned_job(start, shared_server):
    job = start(approvers=["ops", "owner"])
    owner = job.colleague()
    job.key_name += "-owned"
    job.agent = Api(shared_server.url, shared_server.add_key(job.key_name, owner=owner.email))
    job.open()
    return job, owner


def test_an_owner_remembers_for_their_own_key_and_revokes_only_what_they_could_give(start, shared_server):
    job, owner = owned_job(start, shared_server)
    member, outsider, other_key = job.colleague(groups=["ops"]), job.colleague(), Job(shared_server)
    own, shared = ({"effect": "write", "recipients": [f"{name}@{job.key_name}.test"]} for name in ("own", "shared"))
    assert job.approve(job.ask("send", **own), owner, remember=True)["remembered_for_key"]
    assert not job.approve(job.ask("send", **shared), member, remember=True)["remembered_for_key"]
    give(job, by=member)
    job.open(task_id="next")

    assert [one.gets("send", **to) for one in (job, other_key) for to in (own, shared)] == [
        *["allow"] * 2,
        "ask new_recipient",
        "allow",
    ]
    everything = member.get(f"/v1/standing?q={job.key_name}.test")["items"]
    owners = owner.get("/v1/standing")["items"]
    assert ({one["value"] for one in owners}, len(everything)) == ({"deploy", *own["recipients"]}, 2)
    assert outsider.get("/v1/standing?status=all")["items"] == []
    profile_wide = next(one for one in everything if one["key"] is None)
    assert owner.refused(f"/v1/standing/{profile_wide['id']}/revoke")["status"] == 403
    for one in owners:
        assert outsider.refused(f"/v1/standing/{one['id']}/revoke")["status"] == 403
        owner.post(f"/v1/standing/{one['id']}/revoke")
    assert (job.gets("send", **own), job.gets(**deploy(2))) == ("ask new_recipient", ASKS)


def test_it_outlives_its_card_and_its_run_but_not_its_key(start, shared_server):
    job, owner = owned_job(start, shared_server)
    given, write = give(job, by=owner), shared_server.service.write
    job.agent.post(f"{job.path}/finish")
    for table, row_id in ((CardArguments, given["card_id"]), (Card, given["card_id"]), (Run, job.run["id"])):
        write(lambda tx, table=table, row_id=row_id: tx.execute(delete(table).where(col(table.id) == row_id)))
    job.open(task_id="next")

    assert job.gets(**deploy(2)) == "allow"
    assert (entry(job, given, owner)["card_id"], entry(job, given, owner)["can_revoke"]) == (None, True)
    write(keys.revoke_key, Operator(), job.key_name)
    assert entry(job, given, owner)["ended_because"] == "Its key was revoked."


def test_a_card_that_keeps_being_approved_says_what_would_end_it(start):
    job, lines = start(), []
    person = job.server.approver.person
    for version in range(4):
        asked = job.ask(**deploy(version, name=job.key_name))
        lines.append(job.server.service.read(card_page, person, asked["card"]["id"], with_arguments=True).like_cards)
        job.approve(asked)
        job.server.clock.advance(1)

    assert lines[2] == "Cards like this lately: 2 approved."
    assert 'allow it for a while, or an admin can give it a rule with waive = ["production_write"]' in lines[3]
