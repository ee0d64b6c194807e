"""The short form of the trial through a connection, and proof that each of its checks can fail."""

from dataclasses import replace

import pytest

from tests.chaos.connections.checker import findings
from tests.chaos.connections.trial import trial


@pytest.mark.timeout(300)
def test_the_api_gets_each_allowed_write_once_through_kills_and_the_checker_finds_planted_faults(tmp_path):
    with trial("sqlite", tmp_path, seed=1, faults=4, longest_fault_s=0) as done:
        assert done.findings() == {}
    logs, allowed = done.logs, done.allowed
    assert {"succeeded", "unknown"} <= {action.outcome for action in allowed}
    carded = next(action for action in allowed if action.shown and action.outcome == "succeeded")
    arrival = next(one for one in logs.arrivals if (one.path, one.status) == (carded.path, 200))

    def with_arrivals(*these):
        return findings(
            replace(logs, arrivals=[one for one in logs.arrivals if one is not arrival] + [*these]), allowed
        )

    def with_action(**changes):
        return findings(logs, [replace(one, **changes) if one.path == carded.path else one for one in allowed])

    assert "unallowed_writes" in with_arrivals(replace(arrival, body=arrival.body + b" "))
    assert "unallowed_writes" in with_arrivals(replace(arrival, headers=arrival.headers | {"x-force": "yes"}))
    assert "unallowed_writes" in with_action(card_status="denied")
    assert "doubled_writes" in with_arrivals(arrival, arrival)
    assert "wrong_outcomes" in with_arrivals()
    assert "wrong_outcomes" in with_action(outcome="not_executed")
    assert "wrong_outcomes" in with_action(outcome=None)
