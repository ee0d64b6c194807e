"""An agent that goes on calling a stopped run is always answered, and stops filling the database."""

import itertools

from sqlmodel import func, select

from approvals.service import late_requests
from approvals.store.tables import all_tables
from tests.service.jobs import count_events, gist


def test_a_stopped_run_stores_only_so_much_and_loses_no_spend_note_or_grant(start, monkeypatch):
    monkeypatch.setattr(late_requests, "MAX_LATE_REQUESTS", 6)
    job, keys = start(keep_requests="7d"), map(str, itertools.count())
    settled, unsettled = job.ask("first"), job.ask("second", max_cost_usd=1)
    job.agent.settle(settled)
    job.server.advance(601)

    def rows():
        counts = [select(func.count()).select_from(table) for table in all_tables().tables.values()]
        return job.server.service.read(lambda db: sum(db.execute(count).scalar() for count in counts))

    def go_on():
        for _ in range(7):
            job.agent.post("/v1/runs", next(keys), task_id="task")
        for _ in range(3):
            refusal = job.ask(f"tool{next(keys)}", key=next(keys), arguments={"n": next(keys)})
            assert gist(refusal) == "time_limit"
            job.agent.post(f"{job.path}/finish", next(keys))
            job.agent.post(f"/v1/actions/{refusal['action_id']}/withdraw", next(keys))
            job.agent.post(f"/v1/actions/{settled['action_id']}/settle", next(keys), outcome="succeeded")

    go_on()
    before = rows()
    go_on()
    assert rows() == before

    job.agent.settle(unsettled, cost_usd=3)
    job.agent.post(f"{job.path}/finish", note="Half done")
    assert job.agent.refused(f"{job.path}/finish", note="Another")["code"] == "run_stopped"
    assert (job.spend("settled"), job.view()["needs_grant"], count_events(job, "run.noted")) == (["3.00"], True, 1)
    granted = [job.person.post(f"{job.path}/grant", "same")["id"] for _ in range(2)]
    assert granted[0] == granted[1]
