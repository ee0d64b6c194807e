"""Actions that meet exceptions at the same time: each exception is asked about, and only once."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from approvals import Client, Denied
from approvals.client.api import LONG_POLL_S
from tests.service.jobs import RISKY, WRITE, count_events, gist
from tests.waiting import eventually

NEW = {
    "new_recipient": WRITE | {"recipients": ["jo@vendor.test"]},
    "new_destination": {"effect": "write", "destination": "vendor.test"},
}


def pending_cards(job):
    return job.person.get(f"/v1/cards?status=pending&run_id={job.run['id']}")["items"]


@pytest.mark.parametrize("reason", NEW)
def test_what_an_open_card_already_asks_waits_for_its_answer(start, reason):
    job = start()
    first = job.ask("first", **NEW[reason])
    job.ask("elsewhere", effect="write", destination="other.test", recipients=["al@other.test"])
    second = job.ask("second", **NEW[reason])

    assert (gist(first), gist(second), second["held_by_card"]) == (f"ask {reason}", "held", True)
    assert f"It is held by {first['card']['id']} (which waits for a person)." in second["message"]
    job.approve(first)
    assert (job.gets("second", **NEW[reason]), job.view()["used"]["denials"]) == ("allow", 0)


def test_a_denial_refuses_one_action_so_the_next_gets_its_own_card(start):
    job, fields = start(), NEW["new_recipient"]
    first = job.ask("first", **fields)
    assert job.gets("second", **fields) == "held"
    job.deny(first)
    assert job.gets("second", **fields) == "ask new_recipient"


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ({"recipients": ["jo@vendor.test", "al@vendor.test"]}, "ask new_recipient"),
        ({"environment": "production"}, "ask new_recipient production_write"),
        ({"effect": "message"}, "ask new_recipient external_message"),
    ],
)
def test_an_action_with_a_question_of_its_own_does_not_wait(start, second, expected):
    job = start()
    job.ask("first", **NEW["new_recipient"])
    assert job.gets("second", **NEW["new_recipient"] | second) == expected


def test_a_card_about_reading_a_place_does_not_ask_about_writing_there(start):
    job = start(read=["*.example.com"])
    assert job.gets("fetch", effect="read", destination="vendor.test") == "ask new_destination"
    assert job.gets("post", effect="write", destination="vendor.test") == "ask new_destination"


def test_an_overrun_is_one_question_for_a_run_and_its_children(start):
    job = start()
    job.do(max_cost_usd=1, report={"cost_usd": 2})
    child = job.agent.open(within=job.run["id"], process="helper")
    first = job.ask("first", max_cost_usd=1)

    assert (gist(first), gist(job.agent.ask(child, "second", max_cost_usd=1))) == ("ask overrun", "held")
    job.approve(first)
    assert gist(job.agent.ask(child, "second", max_cost_usd=1)) == "allow"


def test_an_exception_past_the_limit_on_cards_waits_its_turn_and_is_no_denial(start):
    job = start(max_pending_cards=1, max_denials=1)
    first = job.ask("first", **RISKY)

    assert [job.gets(name, **RISKY) for name in ("second", "third")] == ["held", "held"]
    assert job.gets() == "allow"
    job.approve(first)
    assert job.gets("second", **RISKY) == "ask production_write"


def test_an_agent_that_was_held_hears_of_its_card_before_anyone_answers_it(start):
    job, announced = start(max_pending_cards=1), []
    first = job.ask("first", **RISKY)

    def approve(card):
        announced.append(card["action"]["name"])
        job.approve({"card": card})

    with Client(job.server.url, job.agent.token, on_pending=approve) as client, ThreadPoolExecutor() as worker:
        second = worker.submit(client.attach(job.run["id"]).ask, "second", **RISKY)
        eventually(lambda: count_events(job, "action.denied"))
        job.approve(first)
        # Its long poll would otherwise have to run out first, which takes longer than this waits.
        assert second.result(timeout=LONG_POLL_S - 5)
    assert announced == ["second"]


@pytest.mark.parametrize("seed", range(2))
def test_parallel_workers_lose_no_exception_and_ask_about_none_twice(start, seed):
    rng, job = random.Random(seed), start(max_pending_cards=2)
    deploys = [(f"deploy-{number}", RISKY) for number in range(5)]
    notes = [(f"note-{number}", WRITE | {"recipients": [f"{number % 2}@vendor.test"]}) for number in range(7)]
    work, asked = rng.sample(deploys + notes, 12), []

    def perform(name, fields):
        try:
            with run.action(name, **fields):
                return "done"
        except Denied as denial:
            return denial.reason

    with Client(job.server.url, job.agent.token, on_pending=id) as client, ThreadPoolExecutor(12) as workers:
        run = client.attach(job.run["id"])
        results = {name: workers.submit(perform, name, fields) for name, fields in work}
        while eventually(lambda: pending_cards(job) or all(result.done() for result in results.values())) is not True:
            cards = pending_cards(job)
            assert len(cards) <= 2
            card = rng.choice(cards)
            asked += card["reasons"]
            (job.deny if card["action"]["name"] == "deploy-3" else job.approve)({"card": card})

    assert sorted(asked) == ["new_recipient"] * 2 + ["production_write"] * 5
    assert {name: result.result() for name, result in results.items() if result.result() != "done"} == {
        "deploy-3": "denied"
    }


def test_a_card_does_not_call_denied_what_was_only_held_or_withdrawn(start):
    job = start(max_pending_cards=1)
    first = job.ask("first", **RISKY)
    job.ask("second", **RISKY)
    job.withdraw(first)
    recent = job.ask("second", **RISKY)["card"]["calls_so_far"]["recent"]
    assert [call["state"] for call in recent] == ["cancelled", "held"]
