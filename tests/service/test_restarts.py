"""A restarted job: the cards about its doubts, the approvals that it passes by, and its checkpoints."""

import msgspec
import pytest

from approvals import Client, Denied
from approvals.service.views import wording
from approvals.service.views.cards import CardView
from tests.service.jobs import RISKY, WRITE, gist, together


def pay(vendor, amount=4, **more):
    return {"name": "pay", **WRITE, "arguments": {"vendor": vendor}, "payout_usd": amount, **more}


def shown(card):
    return msgspec.convert(card, CardView)


RESTARTS = {"none": lambda job: None, "reopened": lambda job: job.open(), "granted": lambda job: job.resume()}


@pytest.mark.parametrize("operation", [None, "pay-1"])
@pytest.mark.parametrize(("restart", "approved"), [("none", False), ("reopened", True), ("granted", False)])
@pytest.mark.parametrize(
    ("who", "outcome", "then"),
    [("person", "succeeded", "already_done"), ("agent", "failed", "allow"), ("person", "not_executed", "allow")],
)
def test_clearing_up_a_doubt_ends_its_card(start, operation, restart, approved, who, outcome, then):
    job, payment = start(max_payout_usd=10), pay("a", operation=operation)
    first = job.ask(**payment)
    job.agent.settle(first, "unknown")
    RESTARTS[restart](job)
    retry = job.ask(key="retry", **payment)
    if approved:
        job.approve(retry)
    getattr(job, who).settle(first, outcome, reference="tx-1")
    card, again = job.card(retry), job.ask(key="retry", **payment)

    assert (card["status"], card["approval"]) == (("approved", "void") if approved else ("cancelled", None))
    assert (gist(again), again.get("reference", "tx-1")) == (then, "tx-1")
    assert job.gets(**pay("b", 6)) == "allow"
    # The retry has had its turn, so a twin is not skipped.
    assert operation or job.gets(**payment).endswith("repeated_side_effect")


def test_a_resolved_doubt_holds_nothing_when_the_job_runs_again(start):
    job = start(max_payout_usd=10)
    first = job.ask(**pay("a"))
    job.open()
    retry = job.ask(**pay("a"))
    job.person.settle(first, reference="tx-1")
    job.open()

    assert [job.gets(**pay("a")), job.gets(**pay("b", 6))] == ["already_done", "allow"]
    card = shown(job.card(retry))
    assert "The earlier attempt succeeded" in wording.outcome_line(card)
    line = wording.earlier_write_line(card.earlier_writes[0])
    assert line.endswith(f"(reference tx-1, {first['action_id']}) happened, says {job.server.approver.email}.")


def test_a_card_with_other_reasons_stays_for_those(start):
    job, deploy = start(), {"name": "deploy", "arguments": {}, **RISKY}
    job.approve(job.ask(**deploy))
    first = job.ask(**deploy)
    job.open()
    retry = job.ask(**deploy)
    job.person.settle(first, "not_executed")

    assert (job.card(retry)["status"], job.card(retry)["reasons"]) == ("pending", ["production_write"])


def test_a_card_stays_while_another_attempt_is_in_doubt(start):
    job, tick = start(), {"name": "tick", "arguments": {}, **WRITE}
    attempts = [job.ask(**tick), job.ask(**tick)]
    job.open()
    retry, states = job.ask(**tick), []
    for attempt in attempts:
        job.person.settle(attempt, "failed")
        states.append(job.card(retry)["status"])

    assert states == ["pending", "cancelled"]


@pytest.mark.parametrize("operations", [(None, None), ("one", "two")])
def test_what_may_be_a_twin_is_not_ended_as_done(start, operations):
    job = start(max_payout_usd=100)
    first = job.ask(**pay("a", operation=operations[0]))
    job.agent.settle(first, "unknown")
    job.do(**pay("b"))
    twin = job.ask(**pay("a", operation=operations[1]))
    job.person.settle(first)

    assert (job.card(twin)["status"], job.card(twin)["reasons"]) == ("pending", ["repeated_side_effect"])


def test_denying_a_card_about_a_doubt_says_that_the_doubt_remains(start):
    job = start(max_payout_usd=10)
    job.do(outcome="unknown", **pay("a"))
    denied = job.deny(job.ask(key="retry", **pay("a")))

    assert "still in doubt" in wording.outcome_line(shown(denied))
    for key in ("retry", "after a restart"):
        refusal = job.ask(key=key, **pay("a"))
        assert (refusal["in_doubt"], "still in doubt" in refusal["message"]) == (True, True)
        job.open()


def test_a_refusal_is_in_doubt_only_until_a_person_says_what_happened(start):
    job, fields = start(), pay("a", operation="a")
    job.approve(job.ask(**fields))
    first = job.ask(**fields)
    job.open()
    job.deny(job.ask(**fields))

    with Client(job.server.url, job.agent.token) as client:
        for expected in (True, False):
            with pytest.raises(Denied) as denial:
                client.attach(job.run["id"]).ask(**fields)
            assert (denial.value.reason, denial.value.in_doubt) == ("denied", expected)
            job.person.settle(first, "failed")


@pytest.mark.parametrize("limit", [{"max_cost_usd": 10}, {"max_side_effects": 1}, {"daily_cost_usd": 10}])
def test_an_approval_that_a_restarted_agent_passes_by_gives_way(start, limit):
    job, other = start(**{"max_cost_usd": 100} | limit), {"name": "other", "max_cost_usd": 7, **WRITE}
    pending = job.ask("deploy", max_cost_usd=7, **RISKY)
    assert f"{pending['card']['id']} (which waits for a person)" in job.ask(**other)["message"]
    job.approve(pending)
    assert f"{pending['card']['id']} (which is approved and not yet used)" in job.ask(**other)["message"]
    job.open()

    assert (job.gets(max_cost_usd=1), job.card(pending)["approval"]) == ("allow", None)
    assert (job.gets(**other), job.card(pending)["approval"]) == ("allow", "void")


def test_an_approval_that_the_restarted_agent_has_asked_about_is_kept(start):
    job, deploy = start(max_cost_usd=10), {"name": "deploy", "max_cost_usd": 7, **RISKY}
    job.ask(**deploy)
    job.open()
    job.approve(job.ask(**deploy))

    assert [job.gets(max_cost_usd=7), job.gets(**deploy)] == ["held", "allow"]


def paid_and_restarted(start, vendors="abc"):
    job = start(max_payout_usd=100)
    for vendor in vendors:
        job.do(report={"reference": f"tx-{vendor}"}, **pay(vendor))
    job.resume()
    return job


@pytest.mark.parametrize("twin", "ab")
def test_a_twin_after_a_checkpoint_asks_and_is_paid_when_the_job_resumes_at_it(start, twin):
    job = paid_and_restarted(start)
    job.do(**pay("d"))
    pending = job.ask(**pay(twin))

    assert gist(pending) == "ask repeated_side_effect"
    assert [write["reference"] for write in pending["card"]["earlier_writes"]] == [f"tx-{twin}"]
    job.approve(pending)
    job.open()
    assert job.gets(**pay(twin)) == "allow"


@pytest.mark.parametrize(
    ("vendors", "then"),
    [("b", ["allow"]), ("abb", ["already_done", "already_done", "allow"])],
    ids=["resumes", "replays"],
)
def test_the_approval_of_a_twin_goes_to_that_twin(start, vendors, then):
    job = start(max_payout_usd=100)
    job.do(**pay("a"))
    job.do(**pay("b"))
    job.approve(job.ask(**pay("b")))
    job.open()

    assert [job.gets(**pay(vendor)) for vendor in vendors] == then


def test_a_job_that_resumes_at_a_twins_card_does_not_lose_that_twins_receipt(start):
    job = start(max_payout_usd=100, tools=[{"match": "receipt", "waive": ["new_recipient", "external_message"]}])
    receipt = {"name": "receipt", "effect": "message", "recipients": ["b@example.com"], "arguments": {}}
    for write in (pay("a"), pay("b"), receipt):
        job.do(**write)
    job.approve(job.ask(**pay("b")))
    job.open()
    job.do(**pay("b"))

    assert job.gets(**receipt) == "ask repeated_side_effect"


def test_a_job_that_replays_in_parallel_or_mixes_in_new_work_files_no_card(start):
    job = paid_and_restarted(start)
    answers = together(*(lambda vendor=vendor: job.gets(**pay(vendor)) for vendor in "dcba"))
    assert answers == ["allow", *["already_done"] * 3]

    job.open()
    job.do("log", arguments={}, **WRITE)
    assert job.gets(**pay("c")) == "already_done"
    job.do(**pay("e"))
    assert [job.gets(**pay(vendor)) for vendor in "ab"] == ["already_done"] * 2


def test_a_replay_that_begins_with_new_work_costs_one_denial(start):
    job = paid_and_restarted(start)
    job.do(**pay("d"))
    job.deny(job.ask(**pay("c")))

    assert [job.gets(**pay(vendor)) for vendor in "abc"] == ["already_done", "already_done", "denied"]


def test_recent_calls_tell_skips_from_denials_and_show_payouts(start):
    job = paid_and_restarted(start, "a")
    job.ask(**pay("a"))
    job.do(**pay("b", 25))
    calls = shown(job.ask("deploy", **RISKY)["card"]).calls_so_far.recent

    assert [wording.recent_call_line(call).partition(": ")[2] for call in calls] == [
        "already done",
        "succeeded, $25.00 payout",
    ]
