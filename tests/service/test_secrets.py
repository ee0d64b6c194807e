import logging
from pathlib import Path

import pytest
from sqlalchemy import select

from approvals.store.tables import all_tables
from tests.service.jobs import Job

SECRET = "Zq8x7Kp2Lm9Vw4Rt6Yb3Nc5H"


@pytest.mark.both_databases
def test_no_secret_or_token_reaches_a_reply_the_log_or_the_database(server, caplog):
    caplog.set_level(logging.DEBUG, "approvals")
    text = f"token={SECRET}"
    job = Job(server, purpose=text, process=text, input_digest=SECRET, tags={"tenant": text})
    asked = dict.fromkeys(["credential", "operation", "idempotency_token", "justification"], text) | {
        "effect": "write",
        "key": SECRET,
        "destination": f"https://me:{SECRET}@new.test/?api_key={SECRET}",
        "recipients": [f"https://hooks.slack.com/services/{SECRET}"],
        "arguments": {"headers": {"Authorization": SECRET}, "deep": [{"json": {"password": SECRET}}]},
    }
    card = job.approve(job.ask(text, **asked), comment=text, remember=True)
    settled = job.agent.settle(job.ask(text, **asked), reference=text, remote_state=text, result_digest=SECRET)
    job.agent.post(f"{job.path}/finish", note=text)
    refused = job.agent.refused("/v1/runs", **{text: 1, "purpose": [SECRET]})
    granted = job.person.post(f"{job.path}/grant", reason=text)

    rows = server.service.read(lambda db: [db.execute(select(table)).all() for table in all_tables().sorted_tables])
    files = [path.read_bytes() for path in Path(server.environ["APPROVALS_DATA_DIR"]).iterdir() if path.is_file()]
    seen = repr([card, settled, refused, granted, job.handoff(), caplog.text, [[*map(tuple, t)] for t in rows], files])
    assert card["action"]["destination"] == "https://me:[masked]@new.test?api_key=[masked]"
    for secret in (SECRET, job.agent.token, job.person.token, job.run["token"]):
        assert secret.lower() not in seen.lower()
