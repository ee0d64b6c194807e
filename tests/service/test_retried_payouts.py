"""Attempts at one payout that share an idempotency token count once."""

import pytest

from approvals.service.auditing.check import check_log
from approvals.service.views import wording
from tests.policies import budget
from tests.service.jobs import gist
from tests.service.test_payouts import REFUND, payouts, refund
from tests.service.test_restarts import shown

PAY = refund(600, operation="pay-A7", idempotency_token="A7")
ONE_PAYOUT = "Pays out $600.00. If the destination honours the token, this and the earlier attempt are one payout."


@pytest.fixture
def job(start):
    return start(budget("payables", per=["key"], max_payout_usd=1500), tools=[REFUND], max_payout_usd=1500)


def retry(job, **changes):
    job.server.clock.advance(1)
    decision = job.ask(**PAY | changes)
    assert gist(decision) == "allow"
    return decision


@pytest.mark.parametrize("operation", ["pay-A7", None])
@pytest.mark.parametrize("mishap", ["crash", "unknown", "grant"])
def test_a_retry_that_succeeds_leaves_room_for_the_next_payout(job, mishap, operation):
    first = job.ask(**PAY | {"operation": operation})
    {"crash": job.open, "unknown": lambda: job.agent.settle(first, "unknown"), "grant": job.resume}[mishap]()
    job.agent.settle(retry(job, operation=operation))

    assert payouts(job) == ["600.00", "0.00", "900.00"]
    assert job.gets(**refund(900, "B2")) == "allow"
    assert job.server.service.read(check_log).flaws == []


@pytest.mark.parametrize("first_to_succeed", [0, 1])
def test_two_workers_that_both_succeed_have_paid_once_and_each_has_its_cost(job, first_to_succeed):
    attempts = [job.ask(**PAY), retry(job)]
    job.agent.settle(attempts[first_to_succeed], cost_usd="0.25")
    job.agent.settle(attempts[1 - first_to_succeed], cost_usd="0.25")
    assert (payouts(job), job.spend("settled")) == (["600.00", "0.00", "900.00"], ["0.50"])


def test_a_person_who_finds_that_the_retry_succeeded_settles_both(job):
    job.agent.settle(job.ask(**PAY), "unknown")
    second = retry(job)
    job.agent.settle(second, "unknown")
    job.person.post(f"/v1/actions/{second['action_id']}/settle", outcome="succeeded")
    assert payouts(job)[0] == "600.00"


def test_a_retry_that_fails_says_nothing_of_the_first_attempt(job):
    job.agent.settle(job.ask(**PAY), "unknown")
    job.agent.settle(retry(job), "failed")
    assert payouts(job)[0] == "600.00"


@pytest.mark.parametrize("tokens", [(None, None), (None, "A7"), ("A7", None)])
def test_without_the_same_token_both_attempts_may_have_paid(job, tokens):
    first, second = (PAY | {"idempotency_token": token} for token in tokens)
    job.agent.settle(job.ask(**first), "unknown")
    job.resume()
    job.approve(job.ask(**second))
    job.do(**second)
    assert gist(job.ask(**refund(900, "B2"))) == "ask over_shared_budget"


def test_a_token_is_not_trusted_to_last_more_than_a_day(start):
    job = start(tools=[REFUND], max_payout_usd=1500, max_time="3d")
    job.agent.settle(job.ask(**PAY), "unknown")
    job.server.clock.advance(25 * 3600)
    job.agent.settle(retry(job))
    assert payouts(job)[0] == "1200.00"


@pytest.mark.parametrize("operation", ["pay-A7", None])
@pytest.mark.parametrize("answer", ["approve", "resolve"])
def test_the_retry_of_an_approved_payout_shows_that_it_may_be_paid(start, answer, operation):
    job, pay = start(tools=[REFUND | {"ask_above_usd": 100}], max_payout_usd=1500), PAY | {"operation": operation}
    job.approve(job.ask(**pay))
    first = job.ask(**pay)
    job.open()
    again = job.ask(**pay)

    assert gist(again) == "ask ambiguous_retry policy_rule"
    assert [write["action_id"] for write in job.card(again)["earlier_writes"]] == [first["action_id"]]
    assert wording.money_facts(shown(again["card"]))["Payout"] == ONE_PAYOUT
    if answer == "approve":
        job.approve(again)
        job.do(**pay)
    else:
        job.person.post(f"/v1/actions/{first['action_id']}/settle", outcome="succeeded")
        assert (job.card(again)["status"], job.gets(**pay)) == ("cancelled", "already_done")
    assert payouts(job) == ["600.00", "0.00", "900.00"]


@pytest.mark.parametrize(("restarts", "third"), [(True, "ask ambiguous_retry"), (False, "retry_limit")])
def test_a_second_crash_in_one_payout_is_put_to_a_person(start, restarts, third):
    job = start(tools=[REFUND], max_payout_usd=2000)
    for _ in range(2):
        attempt = retry(job)
        job.open() if restarts else job.agent.settle(attempt, "unknown")
    decision = job.ask(**PAY)

    assert gist(decision) == third
    if restarts:
        assert wording.money_facts(shown(decision["card"]))["Payout"] == ONE_PAYOUT
        job.approve(decision)
        job.do(**PAY)
        assert payouts(job) == ["600.00", "0.00", "1400.00"]
