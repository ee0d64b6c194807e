"""A job that starts again from the top is not stopped for retracing its steps, while a real loop still is."""

import pytest

from approvals.service.auditing.check import check_log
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


def deploy(job, run=None, name="deploy"):
    return job.agent.ask(run or job.run, name, **RISKY)


@pytest.mark.parametrize("in_a_child", [False, True])
def test_hearing_of_a_denial_once_after_each_restart_is_not_a_further_denial(start, in_a_child):
    job = start(max_denials=2)

    def ask():
        return deploy(job, job.agent.open(within=job.run["id"], process="helper") if in_a_child else None)

    job.deny(ask())
    for _ in range(4):
        job.open()
        assert gist(ask()) == "denied"
    assert job.view()["used"]["denials"] == 1
    assert [gist(ask()) for _ in range(2)] == ["denied", "denial_limit"]


def test_passing_denied_writes_is_progress(start):
    job, names = start(), [f"deploy-{number}" for number in range(5)]
    for name in names:
        job.deny(deploy(job, name=name))
    job.open()
    for name in names:
        job.do(**LOOK_UP)
        assert gist(deploy(job, name=name)) == "denied"


@pytest.mark.parametrize(("state", "seventh"), [("finished", "allow"), ("Failed", "allow"), ("running", "poll_limit")])
def test_finding_again_that_remote_work_is_over_uses_up_no_polls(start, state, seventh):
    job, poll = start(), {"name": "check", "kind": "poll", "operation": "export"}
    for _ in range(6):
        job.do(**poll, report={"remote_state": state})
        job.server.clock.advance(2)
        job.open()
    assert job.gets(**poll) == seventh


def leave(job):
    return job.agent.post(f"{job.path}/finish", unless_waiting=True)["status"]


def with_one_held(start):
    """The card that held it has been denied, so the run has no card left."""
    job = start(max_pending_cards=1, max_time="1m")
    first, held = deploy(job, name="first"), deploy(job, name="second")
    assert gist(held) == "held"
    job.deny(first)
    return job, held


@pytest.mark.parametrize("then", ["asks again", "withdraws it", "restarts without it"])
def test_a_run_stays_open_for_an_action_that_was_held(start, then):
    job, held = with_one_held(start)
    assert leave(job) == "running"
    if then == "asks again":
        job.deny(deploy(job, name="second"))
    elif then == "withdraws it":
        job.withdraw(held)
    else:
        job.open()
    assert leave(job) == "stopped"


def test_held_writes_that_only_their_operations_name_are_owed_one_by_one(start):
    job = start(max_side_effects=3, max_cost_usd=5)
    card = job.ask("deploy", max_cost_usd=5, **RISKY)
    sends = [{"name": "send", "operation": name, "max_cost_usd": 1, **WRITE} for name in "ab"]
    assert [job.gets(**send) for send in sends] == ["held", "held"]
    job.deny(card)
    job.do(**sends[0])
    assert leave(job) == "running"
    job.do(**sends[1])
    assert leave(job) == "stopped"


def test_at_the_deadline_what_was_held_needs_a_grant(start):
    job, _ = with_one_held(start)
    job.server.clock.advance(60)
    assert (job.view()["needs_grant"], [work["name"] for work in job.handoff()["asking"]]) == (True, ["second"])


@pytest.mark.parametrize("first", ["done", "denied"])
def test_a_job_that_comes_back_too_late_is_not_said_to_want_what_is_behind_it(start, first):
    job = start(max_time="1m")
    job.do(**note(1))
    job.deny(deploy(job))
    job.server.clock.advance(60)
    assert gist(job.ask(**note(1)) if first == "done" else deploy(job)) == "time_limit"
    assert (job.view()["needs_grant"], job.handoff()["asking"]) == (True, [])


def after_the_deadline(job, **limits):
    job.server.clock.advance(3600)
    job.person.post(f"{job.path}/grant", limits={"max_time": "1m"} | limits)
    job.open()


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (RISKY, "denied"),
        (WRITE | {"payout_usd": 50}, "denied"),
        (WRITE | {"max_cost_usd": 50}, "allow"),
        ({"destination": "elsewhere.test"}, "ask new_destination"),
    ],
)
def test_a_grant_after_a_limit_renews_the_budget_and_not_a_denied_write(start, fields, expected):
    job = start(max_time="1m", max_cost_usd=5, read=["*.example.com"])
    job.deny(job.ask("act", **fields), comment="Never")
    after_the_deadline(job)
    after_the_deadline(job, max_cost_usd=50, max_payout_usd=50)
    answer = job.ask("act", **fields)

    assert (gist(answer), answer.get("comment")) == (expected, "Never" if expected == "denied" else None)
    assert job.server.service.read(check_log).flaws == []


def test_a_grant_after_a_call_for_help_lets_the_agent_ask_again(start):
    job = start(max_time="1m")
    job.deny(deploy(job))
    after_the_deadline(job)
    assert gist(deploy(job)) == "denied"
    job.resume()
    job.approve(deploy(job))
    after_the_deadline(job)
    assert gist(deploy(job)) == "ask production_write"
