import pytest

from approvals.errors import Forbidden
from approvals.service.cards.standing import revoke_standing
from approvals.service.people_and_keys import keys, people
from approvals.service.permissions.callers import Operator
from approvals.service.queries.standing import StandingQuery, list_standing
from tests.http import Api
from tests.policies import policy
from tests.service.jobs import RISKY, count_events, put_in_force


def test_nobody_but_the_profiles_approvers_decides_or_grants_and_an_admin_may_only_cancel(start):
    job = start(approvers=["platform"])
    pending, member = job.ask(**RISKY), job.colleague(groups=["Platform"])
    outsiders = [job.colleague(groups=["sales"]), job.colleague(role="viewer", groups=["platform"])]
    callers = dict.fromkeys([job.agent, Api(job.server.url, job.run["token"])], "person_only")
    callers |= dict.fromkeys(outsiders, "not_an_approver")

    logged = count_events(job, "access.refused", chain="admin")
    for caller, code in callers.items():
        assert {job.refusal(pending, caller, verb)["code"] for verb in ("approve", "deny")} == {code}
        assert {caller.refused(f"{job.path}/{verb}")["code"] for verb in ("cancel", "grant", "revoke-token")} == {code}
    assert count_events(job, "access.refused", chain="admin") == logged + 5 * len(callers)
    assert job.refusal(pending)["code"] == "not_an_approver"
    assert member.send("GET", f"/v1/cards/{pending['card']['id']}/approve").status == 405
    assert job.approve(pending, member)["decided_by"] == member.email
    assert job.person.post(f"{job.path}/cancel")["stopped_by"] == "approver@example.com"


@pytest.mark.parametrize(("keys", "ceiling"), [({}, 120), ({"max_grant_usd": 20}, 20)])
def test_adding_more_than_the_ceiling_at_once_needs_an_admin(start, keys, ceiling):
    job = start(**keys)
    pending, approver = job.ask(max_cost_usd=13), job.colleague()

    assert job.refusal(pending, approver, add_usd=ceiling - 12)["code"] == "needs_admin"
    assert job.approve(pending, approver, add_usd=ceiling - 13)["status"] == "approved"
    job.agent.post(f"{job.path}/finish")
    assert approver.refused(f"{job.path}/grant", limits={"max_cost_usd": ceiling + 1})["code"] == "needs_admin"
    assert job.person.post(f"{job.path}/grant", limits={"max_cost_usd": ceiling + 1})["status"] == "granted"


def test_a_quorum_counts_distinct_people_and_the_smallest_addition_wins(start):
    job = start(quorum={"production_write": 2})
    pending = job.ask(**RISKY)

    assert job.approve(pending, add_usd=9)["status"] == "pending"
    assert (job.refusal(pending)["code"], job.gets(**RISKY)) == ("already_approved", "ask production_write")
    assert job.approve(pending, job.colleague(), add_usd=4)["added_usd"] == "4.00"
    assert (job.gets(**RISKY), job.spend("remaining")) == ("allow", ["16.00"])


def test_one_denial_ends_a_card_and_a_removed_persons_vote_no_longer_counts(start):
    job = start(quorum=2)
    pending, leaver = job.ask(**RISKY), job.colleague()
    job.approve(pending, leaver)
    job.server.service.write(people.remove_user, Operator(), leaver.email)

    assert job.refusal(pending, leaver)["code"] == "invalid_token"
    assert job.approve(pending)["approved_by"] == ["approver@example.com"]
    assert job.deny(pending, job.colleague())["status"] == job.gets(**RISKY) == "denied"


def test_a_card_that_has_waited_is_opened_to_the_second_group(start):
    job = start(approvers=["platform"], escalate_to=["leads"], escalate_after="2m")
    pending, lead = job.ask(**RISKY), job.colleague(groups=["leads"])
    job.server.advance(119)
    assert job.refusal(pending, lead)["code"] == "not_an_approver"
    job.server.advance(1)

    assert job.approve(pending, lead)["escalated"]


def test_what_is_remembered_holds_for_the_profile_until_it_is_revoked(start):
    job, asked = start(), {"effect": None, "recipients": ["kept@new.test"]}
    service, person = job.server.service, job.server.approver.person
    job.approve(job.ask("novel", **asked), remember=True)
    assert start().gets("novel", **asked) == "allow"

    entries = service.read(list_standing, person, StandingQuery()).items
    assert {(entry.value, entry.given_by) for entry in entries} == {
        (value, "approver@example.com") for value in ("novel", "kept@new.test")
    }
    with pytest.raises(Forbidden):
        service.write(revoke_standing, job.server.add_person("viewer@example.com", role="viewer").person, entries[0].id)
    for entry in entries:
        service.write(revoke_standing, person, entry.id)
    assert start().gets("novel", **asked) == "ask new_recipient unknown_tool"


def test_halting_a_key_cancels_its_runs_and_refuses_new_ones_but_keeps_their_spend(start):
    job, other = start(), start()
    allowed, pending = job.ask(max_cost_usd=1), job.ask(**RISKY)

    assert job.server.service.write(keys.halt_key, Operator(), job.key_name) == 1
    assert (job.gets(), job.card(pending)["status"], other.gets()) == ("cancelled", "cancelled", "allow")
    assert job.agent.refused("/v1/runs")["code"] == "key_halted"
    assert job.person.refused(f"{job.path}/grant")["code"] == "cannot_resume"
    assert job.agent.settle(allowed)["run"]["spend"]["settled_usd"] == "1.00"
    job.server.service.write(keys.halt_key, Operator(), job.key_name, halted=False)
    assert job.agent.open()["status"] == "running"


def test_an_edited_policy_changes_the_rules_of_a_live_run_but_not_its_limits(start):
    job, upload = start(), {"effect": "write", "destination": "new.test"}
    job.approve(job.ask(**upload))
    put_in_force(job.server, policy(max_actions=0, blocked=["new.test"]))
    assert [job.gets(**upload), job.gets()] == ["blocked", "allow"]

    put_in_force(job.server, policy(max_actions="many"))
    assert job.gets(destination="new.test") == "blocked"
    assert "max_actions" in job.server.service.context.policy_file.fault
    put_in_force(job.server, policy().replace("default", "renamed"))
    assert job.gets() == "blocked"
