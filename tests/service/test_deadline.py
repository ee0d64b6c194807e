import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from approvals.clock import Clock
from approvals.service.runs.deadline import expire_overdue
from approvals.service.service import Service
from tests.policies import policy
from tests.service.jobs import RISKY, Job, count_events, together
from tests.waiting import eventually

HOUR_NS = 3600 * 10**9


@pytest.mark.parametrize(("seconds", "status"), [(599.999, 200), (600, 409)])
def test_a_card_can_be_approved_until_the_deadline_with_no_scheduler_to_say_so(start, seconds, status):
    job = start()
    pending = job.ask(**RISKY)
    job.server.clock.advance(seconds)

    assert job.person.send("POST", f"/v1/cards/{pending['card']['id']}/approve").status == status
    job.server.clock.advance(1)
    card = job.card(pending)
    assert (card["status"], card["approval"]) == (("approved", "void") if status == 200 else ("expired", None))
    assert (job.gets(**RISKY), card["decided_by"] is None) == ("expired", status == 409)


def test_an_agent_that_asks_after_its_deadline_is_offered_a_grant(start):
    job = start()
    job.server.advance(600)
    assert not job.view()["needs_grant"]

    assert (job.gets(), job.view()["needs_grant"]) == ("time_limit", True)


def test_several_schedulers_expire_each_card_once(start):
    job = start()
    for name in "abc":
        job.ask(name, **RISKY)
    job.server.clock.advance(600)
    with Service(job.server.environ, job.server.clock) as other:
        together(*[lambda: expire_overdue(other), lambda: expire_overdue(job.server.service)] * 3)

    assert (count_events(job, "run.stopped"), count_events(job, "card.expired")) == (1, 3)


@pytest.mark.both_databases
def test_the_real_scheduler_expires_a_card_and_tells_the_waiting_agent(serve):
    job = Job(serve(policy(), clock=Clock(), scheduler=True))
    pending = job.ask(key="k", **RISKY)
    with ThreadPoolExecutor() as background:
        waiting = background.submit(job.gets, key="k", wait=60, **RISKY)
        job.server.clock.advance(599)
        # The log is read directly, since any request about the run would expire it too.
        eventually(lambda: count_events(job, "card.expired"))

        assert waiting.result() == "expired"
    assert "automatically" in job.refusal(pending)["detail"]


@pytest.mark.both_databases
def test_setting_the_clock_back_gives_no_time_even_across_a_restart(serve):
    wall_ns, ticks_ns = [time.time_ns()], [0]
    job = Job(serve(clock=Clock(lambda: wall_ns[0], lambda: ticks_ns[0])))
    wall_ns[0] -= HOUR_NS
    ticks_ns[0] += 400 * 10**9
    assert job.ask()["run"]["remaining_ms"] == 200_000

    job.server.stop()
    job.server.clock = Clock(lambda: wall_ns[0], lambda: ticks_ns[0])
    job.server.start()
    assert job.view()["remaining_ms"] == 200_000
    ticks_ns[0] += 200 * 10**9
    assert job.gets() == "time_limit"


def test_a_repeated_request_shows_no_overdue_run_as_live(start):
    def overdue(job, path, caller, **body):
        caller.post(path, "once", **body)
        job.server.clock.advance(60)
        return caller.post(path, "once", **body)

    job = start(max_time="1m")
    unknown = job.do(outcome="unknown", effect="write", destination="pay.example.com")["action"]["id"]
    resolved = overdue(job, f"/v1/actions/{unknown}/settle", job.person, outcome="failed")
    assert resolved["run"]["stop_reason"] == "time_limit"

    job = start(max_time="1m")
    card = job.ask(effect="write", environment="production")["card"]
    assert overdue(job, f"/v1/cards/{card['id']}/approve", job.person)["approval"] == "void"

    job = start(max_time="1m")
    job.ask(effect="write", environment="production")
    assert overdue(job, f"{job.path}/finish", job.agent, unless_waiting=True)["stop_reason"] == "time_limit"
