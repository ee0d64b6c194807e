from types import SimpleNamespace

import pytest

from tests.docs_examples import blocks
from tests.policies import policy

EXAMPLES = blocks("docs/client.md", "python")


async def find_order(number):
    return number


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_manuals_examples_run_to_the_end(serve, monkeypatch, example):
    server = serve(policy(max_payout_usd=10))
    monkeypatch.setenv("APPROVALS_URL", server.url)
    monkeypatch.setenv("APPROVALS_TOKEN", server.key)
    submitted, searched, paid = [], [], []
    names = {
        "create_build": lambda timeout: SimpleNamespace(cost="6.20", id="b-1"),
        "find_order": find_order,
        "search": searched.append,
        "unpaid_invoices": lambda: [("INV-1", 4), ("INV-2", 4), ("INV-1", 4)],
        "send_payment": lambda amount, idempotency_key: paid.append(idempotency_key),
        "submit_export": lambda: submitted.append(True) or "job-7",
        "export_url": lambda job: f"https://data.example.com/{job}",
        "download": lambda url, timeout: url,
        # The only thing that an example prints is that its run has stopped, which is the approver's cue.
        "print": lambda stop: server.approver.grant(stop.run_id, max_actions=5),
    }
    exec(example, names)
    if "run" in names:
        assert names["run"].refresh().stop_reason == "completed"
    if "researcher" in names:
        assert searched == [0, 1, 2]
    if "pay" in names:
        assert paid == ["INV-1", "INV-2"]
    if "export" in names:
        assert (names["report"], submitted) == ("https://data.example.com/job-7", [True])
