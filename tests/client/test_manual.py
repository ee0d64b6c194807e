from functools import partial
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


def test_the_job_that_must_not_wait_gets_through_with_one_card_an_exception(serve, monkeypatch):
    rule = {"match": "pay", "ask_above_usd": 100}
    server = serve(policy(max_payout_usd=1000, max_pending_cards=1, max_denials=1, tools=[rule]))
    monkeypatch.setenv("APPROVALS_URL", server.url)
    monkeypatch.setenv("APPROVALS_TOKEN", server.key)
    [example], paid = [example for example in EXAMPLES if "wait=0" in example], []
    names = {
        "unpaid_invoices": lambda: [("denied", 300), ("small", 5), ("edited", 200), ("approved", 400)],
        "send_payment": lambda amount, idempotency_key: paid.append((idempotency_key, amount)),
    }
    approver = server.approver
    for answer in (approver.deny, partial(approver.approve, arguments={"amount": 150}), approver.approve):
        for _ in range(4):
            exec(example, names)
        answer(approver.next_card())
    exec(example, names)

    assert paid == [("small", 5), ("edited", 150), ("approved", 400)]
    assert (names["run"].stop_reason, len(approver.cards(None))) == ("completed", 3)
