"""A payout that is identical to one of another task."""

from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial

import pytest

from approvals.enforcer.repeats import MAYBE_PAID, PAID
from approvals.server.assembly import Server
from approvals.service.maintenance.rotate_secret import rotate_secret
from tests.http import Api
from tests.policies import policy
from tests.service.jobs import WRITE, Job, gist, together

HOUR = 3600
ASKS = "ask repeated_side_effect"
RULE = {"match": "refund", "payout_from": "amount"}
on_one_database = pytest.mark.parametrize("shared_server", ["sqlite"], indirect=True)


def refund(order="1042", amount=4, **more):
    return {"name": "refund", **WRITE, "arguments": {"order": order, "amount": amount}, **more}


def ticket(job, task_id, **opening):
    other = copy(job)
    other.open(task_id=task_id, **opening)
    return other


@pytest.fixture
def tickets(start):
    def two(more="", rule=None, **keys):
        first = start(more, **{"tools": [RULE | (rule or {})], "max_payout_usd": 100, "max_time": "3d"} | keys)
        return first, ticket(first, "second")

    return two


def pay_approved(job, asked, **payout):
    job.approve(asked)
    return job.do(**refund(**payout))


def earlier(card):
    return [(write["task_id"], write["outcome"], write["reference"]) for write in card["earlier_writes"]]


def test_a_second_task_is_asked_once_and_a_third_is_told_of_both(tickets):
    first, second = tickets()
    first.do(**refund(operation="refund"), report={"reference": "re_1"})
    asked = second.ask(**refund(amount="4.00", operation="refund"))

    assert (gist(asked), asked["card"]["why"][0]["text"]) == (ASKS, PAID)
    assert earlier(asked["card"]) == [("task", "succeeded", "re_1")]
    pay_approved(second, asked, amount="4.00", operation="refund")
    assert first.gets(**refund(operation="refund")) == "already_done"
    assert [one[0] for one in earlier(ticket(first, "third").ask(**refund())["card"])] == ["second", "task"]


@on_one_database
def test_only_identical_payouts_of_one_key_that_state_arguments_are_compared(tickets):
    first, second = tickets()
    note = {"name": "note", **WRITE, "arguments": {"order": "1042"}}
    mail = {"name": "mail", "effect": "message", "recipients": ["a@example.com"], "arguments": {}}
    bare = {"name": "tip", **WRITE, "payout_usd": 1}
    for action in (refund(), note, mail, bare):
        first.do(**action)

    assert {second.gets(**action) for action in (refund("1043"), refund(amount=5), note, mail, bare)} == {"allow"}
    assert Job(first.server).gets(**refund()) == "allow"
    assert second.gets(**refund(repeatable=True)) == ASKS


@on_one_database
@pytest.mark.parametrize(
    ("rule", "keys", "hours", "then"),
    [
        ({}, {}, 19.9, ASKS),
        ({}, {}, 20, "allow"),
        ({}, {"repeated_payout_window": "2d"}, 47, ASKS),
        ({}, {"repeated_payout_window": "off"}, 0, "allow"),
        ({"repeatable": True}, {}, 0, "allow"),
        ({"waive": "repeated_side_effect"}, {}, 0, "allow"),
    ],
)
def test_the_policy_says_for_how_long(tickets, rule, keys, hours, then):
    first, second = tickets(rule=rule, **keys)
    first.do(**refund())
    first.server.clock.advance(hours * HOUR)

    assert second.gets(**refund()) == then


@on_one_database
@pytest.mark.parametrize(
    ("outcome", "report", "then"),
    [
        ("failed", {}, "allow"),
        ("not_executed", {}, "allow"),
        ("unknown", {}, ASKS),
        ("failed", {"payout_usd": 1}, ASKS),
    ],
)
def test_an_attempt_counts_unless_it_paid_nothing(tickets, outcome, report, then):
    first, second = tickets()
    first.do(**refund(), outcome=outcome, report=report)

    assert second.gets(**refund()) == then


def test_a_card_follows_what_a_person_says_of_the_other_payout(tickets):
    first, second = tickets()
    attempt = first.ask(**refund())
    first.agent.settle(attempt, "unknown")
    asked = second.ask(key="refund", **refund())
    assert asked["card"]["why"][0]["text"] == MAYBE_PAID

    first.person.settle(attempt, "not_executed")
    again = second.ask(key="refund", **refund())
    assert (gist(again), second.card(asked)["status"]) == ("allow", "cancelled")

    second.agent.settle(again, "failed")
    first.person.settle(attempt, reference="re_1")
    assert earlier(ticket(first, "third").ask(**refund())["card"]) == [("task", "succeeded", "re_1")]


@on_one_database
def test_a_card_outlasts_the_success_of_the_other_payout_and_the_window(tickets):
    first, second = tickets()
    attempt, asked = first.ask(**refund()), second.ask(**refund())
    first.agent.settle(attempt)
    card = second.ask(**refund())["card"]
    first.server.clock.advance(21 * HOUR)

    assert (card["id"], card["why"][0]["text"]) == (asked["card"]["id"], PAID)
    assert second.ask(**refund())["card"]["id"] == card["id"]


def test_an_approval_covers_only_the_payouts_that_its_card_showed(tickets):
    first, second = tickets()
    first.do(**refund())
    third, asked = ticket(first, "third"), second.ask(**refund())
    second.approve(asked)
    pay_approved(third, third.ask(**refund()))

    refusal = second.agent.send("POST", f"{second.path}/actions", refund(justification_follows=True))
    again = second.ask(**refund())
    assert (refusal.status, gist(again), second.card(asked)["approval"]) == (409, ASKS, "void")
    pay_approved(second, again)


@on_one_database
def test_an_approved_repeat_is_still_overtaken_within_its_own_task(tickets):
    first, second = tickets()
    first.do(**refund())
    asked, twin = second.ask(**refund()), second.ask(**refund(max_cost_usd=1))
    second.approve(asked)
    pay_approved(second, twin, max_cost_usd=1)

    assert second.gets(**refund()) == ASKS


def test_a_waiting_card_is_replaced_by_one_that_tells_of_the_other_payout(tickets):
    first, second = tickets(max_payout_usd=0)
    ours, theirs = first.ask(**refund()), second.ask(key="refund", **refund())

    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(second.ask, key="refund", wait=30, **refund())
        pay_approved(first, ours)
        assert gist(waiting.result()) == "ask over_budget repeated_side_effect"
    assert second.refusal(theirs)["detail"].endswith("while this card waited. This card released nothing.")
    second.approve(waiting.result())
    assert second.gets(key="refund", **refund()) == "allow"


@on_one_database
def test_an_edit_into_a_payout_that_the_card_did_not_show_is_no_approval(tickets):
    first, second = tickets()
    first.do(**refund())
    first.do(**refund(amount=3), report={"reference": "re_3"})
    edited = second.approve(second.ask(**refund()), arguments={"amount": 3})

    assert (edited["status"], earlier(edited)) == ("pending", [("task", "succeeded", "re_3")])
    pay_approved(second, {"card": edited}, amount=3)


@on_one_database
def test_a_standing_approval_does_not_cover_it(tickets):
    first, second = tickets(rule={"ask": True})
    first.approve(first.ask(**refund()), standing={"for": "1h"})
    first.do(**refund())

    assert [second.gets(**refund("1043")), second.gets(**refund())] == ["allow", f"{ASKS} policy_rule"]


@on_one_database
def test_a_shadow_profile_only_notes_it(tickets):
    first, second = tickets(shadow=True)
    first.do(**refund())

    assert second.ask(**refund())["would_have"] == ["repeated_side_effect"]


@on_one_database
def test_a_task_is_named_only_to_those_who_may_see_it(tickets):
    finance = """
        [profiles.finance]
        max_actions = 9
        max_time = "1h"
        max_cost_usd = 1
        max_payout_usd = 9
        write = ["*"]
        approvers = ["finance"]
        tools = [{match = "refund", payout_from = "amount"}]
    """
    job = tickets(finance)[0]
    job.agent = Api(job.server.url, job.server.add_key("both", ["default", "finance"]))
    ticket(job, "private", profile="finance").do(**refund(), report={"reference": "re_1"})
    job.open(profile="default")
    path = f"/v1/cards/{job.ask(**refund())['card']['id']}"
    shown, hidden = [("private", "succeeded", "re_1")], [(None, "succeeded", None)]

    assert earlier(job.colleague(groups=["finance"]).get(path)) == shown
    assert earlier(job.colleague().get(path)) == hidden
    assert earlier(Api(job.server.url, job.run["token"]).ask(job.run, **refund())["card"]) == hidden


def test_a_payout_is_still_known_after_the_secret_is_rotated(serve):
    job = Job(serve(policy(tools=[RULE], max_payout_usd=100)))
    job.do(**refund())
    rotate_secret(job.server.service)

    assert ticket(job, "second").gets(**refund()) == ASKS


@pytest.mark.parametrize("shared_server", ["postgresql"], indirect=True)
def test_of_tasks_that_race_on_two_servers_one_pays_unasked(tickets, shared_server):
    jobs = [*tickets()]
    jobs += [ticket(jobs[0], name) for name in ("third", "fourth")]
    with Server(shared_server.environ, port=0, clock=shared_server.clock, scheduler=False) as other:
        for job in jobs[::2]:
            job.agent = Api(other.url, job.agent.token)
        for order in "abcd":
            # After a failure the summary has a row to lock. Before, two servers both try to insert it.
            if order in "cd":
                ticket(jobs[0], order).do(**refund(order), outcome="failed")
            assert sorted(together(*(partial(job.gets, **refund(order)) for job in jobs))) == ["allow", *[ASKS] * 3]
