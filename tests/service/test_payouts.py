"""Money that an agent moves has a meter of its own."""

import msgspec
import pytest

from approvals.service.auditing.check import check_log
from approvals.service.views.cards import CardView
from approvals.service.views.wording import outcome_line
from tests.cli.runner import Shell
from tests.http import Api
from tests.service.jobs import Job, gist

REFUND = {"match": "refund", "destination": "pay.example.com", "payout_from": "amount"}


def refund(amount, order="A7", **more):
    return {"name": "refund", "effect": None, "arguments": {"order": order, "amount": amount}, **more}


def payouts(job):
    return job.spend("payout", "reserved_payout", "remaining_payout")


def test_a_payout_of_unknown_amount_is_counted_as_that_until_a_person_gives_it(start):
    job, in_full = start(tools=[REFUND], max_payout_usd=10), refund(None) | {"arguments": {"order": "B2"}}
    job.do(**refund(4))
    job.approve(job.ask(**in_full))
    action = job.do(**in_full)["action"]
    job.agent.post(f"{job.path}/finish", reason="needs_help")

    assert "Paid out $4.00, plus 1 payout of unknown amount." in job.agent.get(f"{job.path}/handoff")["text"]
    assert "$4.00 + 1 unknown" in Shell.beside(job.server).out("runs list")
    assert job.server.service.read(check_log).flaws == []
    job.person.post(f"/v1/actions/{action['id']}/settle", outcome="succeeded", payout_usd=900, cost_usd=0)
    assert (job.view()["spend"]["unknown_payouts"], payouts(job)[0]) == (0, "904.00")
    assert job.server.service.read(check_log).flaws == []


def test_by_default_each_payout_asks_and_none_touches_the_runs_costs(start):
    job = start(tools=[REFUND])
    pending = job.ask(**refund(300))
    impact = pending["card"]["cost_impact"]

    assert (gist(pending), pending["card"]["action"]["payout_usd"]) == ("ask over_budget", "300.00")
    assert (impact["needs_usd"], impact["payout"]["needs_usd"], impact["payout"]["most_after_usd"]) == (
        None,
        "300.00",
        "300.00",
    )
    job.approve(pending)
    assert job.do(**refund(300))["action"]["payout_usd"] == "300.00"
    assert (payouts(job), job.spend("settled", "remaining")) == (["300.00", "0.00", "0.00"], ["0.00", "12.00"])
    assert (job.view()["mode"], job.gets(**refund("0.01"))) == ("normal", "ask over_budget")


def test_a_stated_payout_is_a_write_and_the_greater_amount_counts(start):
    job = start(tools=[REFUND], max_payout_usd=10)

    assert job.do("pay", effect="read", payout_usd=1, destination="pay.example.com")["action"]["effect"] == "write"
    assert [job.gets(**refund(1, payout_usd=20)), job.gets(**refund(20, payout_usd=1))] == ["ask over_budget"] * 2
    assert (job.gets(**refund("$9.00")), payouts(job)) == ("allow", ["1.00", "9.00", "0.00"])


@pytest.mark.parametrize(
    ("unit", "amount", "expected"),
    [
        ("cents", 450, "4.50"),
        (" Cents", "1,200", "12.00"),
        ("cents", 450.0, "4.50"),
        ("cents", [100, 250], "3.50"),
        ("dollars", "$1,200.50", "1200.50"),
        *(("cents", unreadable, None) for unreadable in (4.5, "4.50", "$4", -1, True, None, "all")),
        *(("dollars", unreadable, None) for unreadable in (-1, None, "all", {"value": 1})),
    ],
)
def test_an_amount_is_read_in_its_unit_or_a_person_is_asked(start, unit, amount, expected):
    job = start(tools=[REFUND | {"unit": unit}], max_payout_usd=5000)

    assert job.gets(**refund(amount)) == ("allow" if expected else "ask over_budget unbounded_cost")
    assert job.spend("reserved_payout") == [expected or "0.00"]


@pytest.mark.parametrize(
    ("reports", "paid"),
    [
        ([{"outcome": "succeeded"}], "4.00"),
        ([{"outcome": "unknown"}], "4.00"),
        ([{"outcome": "failed"}], "0.00"),
        ([{"outcome": "not_executed"}], "0.00"),
        ([{"outcome": "succeeded", "payout_usd": 3}], "3.00"),
        ([{"outcome": "unknown"}, {"outcome": "failed"}], "0.00"),
        ([{"outcome": "unknown", "payout_usd": 3}, {"outcome": "succeeded"}], "3.00"),
    ],
)
def test_a_write_that_may_have_happened_has_paid(start, reports, paid):
    job = start(tools=[REFUND], max_payout_usd=10)
    allowed = job.ask(**refund(4))
    for report in reports:
        job.agent.settle(allowed, **report)

    assert payouts(job)[:2] == [paid, "0.00"]


def test_paying_more_than_was_asked_is_an_overrun(start):
    job = start(tools=[REFUND], max_payout_usd=100)
    job.do(**refund(4), report={"payout_usd": 40})

    assert [job.gets(), job.gets(**refund(1, "B8"))] == ["allow", "ask overrun"]


def test_ask_above_applies_to_either_kind(start):
    job = start(tools=[REFUND | {"ask_above_usd": 5}], max_payout_usd=100)
    asked = [refund(5), refund("5.01"), refund(1, max_cost_usd=6)]

    assert [job.gets(**each) for each in asked] == ["allow", "ask policy_rule", "ask policy_rule"]


def test_past_the_days_unasked_payouts_each_one_asks_and_approved_ones_do_not_use_them_up(start):
    job = start(tools=[REFUND | {"ask_above_usd": 5}], max_payout_usd=500, daily_payout_usd=8)
    job.approve(job.ask(**refund(400)))
    job.do(**refund(400))
    job.do(**refund(5))
    job.open(task_id="another ticket")

    assert [job.gets(**refund(4)), job.gets(**refund(3)), job.gets()] == ["ask over_budget", "allow", "allow"]
    assert Job(job.server).gets(**refund(4)) == "allow"


def test_a_payout_above_the_ceiling_needs_an_admin(start):
    job = start(tools=[REFUND], max_grant_usd=500)
    small, large, approver = job.ask(**refund(500)), job.ask(**refund(600)), job.colleague()

    assert (small["card"]["needs_admin"], large["card"]["needs_admin"]) == (False, True)
    assert job.refusal(large, approver)["code"] == "needs_admin"
    assert job.approve(small, approver)["status"] == job.approve(large)["status"] == "approved"


def test_a_run_that_stops_at_its_payouts_is_recommended_enough_for_the_one_that_stopped_it(start):
    job = start(tools=[REFUND], on_over_budget="stop")

    assert job.gets(**refund(30)) == "payout_limit"
    assert job.resume()["limits"]["max_payout_usd"] == "37.50"
    assert job.gets(**refund(30)) == "allow"


def test_an_agent_may_lower_its_payouts_and_never_raise_them(start):
    assert "limits.max_payout_usd" in start().agent.refused("/v1/runs", limits={"max_payout_usd": 1})["fields"]
    job = start(tools=[REFUND], max_payout_usd=10, opening={"limits": {"max_payout_usd": 2}})
    assert job.gets(**refund(3)) == "ask over_budget"


@pytest.mark.parametrize("amount", [9000, "9000 dollars", None])
def test_a_payout_that_is_or_may_be_above_the_ceiling_needs_an_admin(start, amount):
    job = start(tools=[REFUND], max_grant_usd=500)
    card = job.ask(**refund(amount))["card"]
    approver = Api(job.server.url, job.server.add_person(f"{card['id']}@example.com", role="approver").token)

    assert (card["needs_admin"], approver.refused(f"/v1/cards/{card['id']}/approve")["code"]) == (True, "needs_admin")
    assert job.person.post(f"/v1/cards/{card['id']}/approve")["status"] == "approved"


@pytest.mark.parametrize(("limit", "asked", "recommended"), [(300, 250, "600.00"), (300, 800, "1000.00")])
def test_a_stop_at_the_limit_on_payouts_recommends_more_of_them(start, limit, asked, recommended):
    job = start(tools=[REFUND], max_payout_usd=limit, on_over_budget="stop")
    job.do(**refund(100))

    assert job.gets(**refund(asked)) == "payout_limit"
    advice = job.handoff()["recommended"]
    assert (advice["limits"]["max_payout_usd"], advice["reasoning"][:21]) == (recommended, "It ran out of payouts")


def test_what_an_approver_adds_goes_to_the_payouts_that_ran_out(start):
    job = start(tools=[REFUND], max_payout_usd=100, max_cost_usd=5, max_grant_usd=500)
    job.do(**refund(80))
    pending = job.ask(**refund(50, "B"))
    assert job.refusal(pending, job.colleague(), add_usd=451)["code"] == "needs_admin"
    card = job.approve(pending, add_usd=200)

    assert (card["adds_to"], card["cost_impact"]["payout"]["most_after_usd"]) == ("payout", "350.00")
    assert outcome_line(msgspec.convert(card, CardView)).endswith("adding $200.00 for payouts.")
    job.do(**refund(50, "B"))
    job.do(**refund(220, "C"))
    assert (job.spend("remaining", "remaining_payout"), job.gets(**refund(1))) == (["5.00", "0.00"], "ask over_budget")
    assert not job.server.service.read(check_log).flaws


def test_nothing_can_be_added_to_a_run_when_the_days_payouts_ran_out(start):
    job = start(tools=[REFUND], max_payout_usd=100, daily_payout_usd=10)

    assert "day's limit" in job.refusal(job.ask(**refund(50)), add_usd=20)["detail"]


def test_the_command_that_grants_prints_the_limit_on_payouts(start):
    job = start(tools=[REFUND], max_payout_usd=300, on_over_budget="stop")
    job.ask(**refund(400))

    assert "up to $600.00 in payouts" in Shell.beside(job.server).out("runs grant", job.run["id"])
