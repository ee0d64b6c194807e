"""A job that starts again from the top is not stopped for retracing its steps, while a real loop still is."""

import pytest

from tests.policies import budget
from tests.service.jobs import RISKY, WRITE, gist

LOOK_UP = {"name": "look_up", "arguments": {"order": 3}}


def note(number, *, is_named=True):
    return {"name": "note", **WRITE, "arguments": {"ticket": number}} | ({"operation": str(number)} if is_named else {})


@pytest.mark.parametrize("restarts", [True, False])
@pytest.mark.parametrize("max_repeats", [1, 3])
def test_a_job_may_come_back_for_its_card_again_and_again(start, restarts, max_repeats):
    job = start(max_repeats=max_repeats)
    for _ in range(5):
        job.do(**LOOK_UP)
        asked = job.ask("deploy", **RISKY)
        assert gist(asked) == "ask production_write"
        if restarts:
            job.open()
    job.approve(asked)
    job.do(**LOOK_UP)
    assert job.gets("deploy", **RISKY) == "allow"


def test_so_may_one_that_another_runs_card_holds(start):
    job = start(budget("team", per=["key"], max_cost_usd=1))
    assert gist(job.ask("build", max_cost_usd=2)) == "ask over_shared_budget"
    for _ in range(5):
        job.open(task_id="second")
        job.do(**LOOK_UP)
        assert job.gets("build", max_cost_usd=2) == "held"


@pytest.mark.parametrize("is_named", [True, False])
def test_skipping_finished_work_is_progress(start, is_named):
    job = start()
    for number in range(6):
        job.do(**LOOK_UP)
        job.do(**note(number, is_named=is_named))
    job.open()
    for number in range(6):
        job.do(**LOOK_UP)
        assert job.gets(**note(number, is_named=is_named)) == "already_done"


def test_skipping_the_same_work_again_is_not(start):
    job = start()
    job.do(**note(1))
    job.open()
    for _ in range(3):
        assert job.gets(**note(1)) == "already_done"
        job.do(**LOOK_UP)
    assert job.gets(**LOOK_UP) == "no_progress"


@pytest.mark.parametrize("answer", [None, "approve", "deny"])
def test_a_job_that_crashes_with_nothing_to_wait_for_is_a_loop(start, answer):
    job = start()
    if answer:
        getattr(job, answer)(job.ask("deploy", **RISKY))
    for _ in range(3):
        job.do(**LOOK_UP)
        job.open()
    assert job.gets(**LOOK_UP) == "no_progress"
