"""The policy that was in force reproduces its decisions. REPLAY_SEEDS sets how many seeds are tried."""

import os

import pytest

from approvals.store import scratch
from tests.http import Api
from tests.replay.random_jobs import Traffic, job_policy
from tests.replay.replaying import changes, replayed

SEEDS = range(int(os.environ.get("REPLAY_SEEDS", "1")))
PROFILES = {
    "kept": {"keep_requests": "7d"},
    "not kept": {},
    "kept, with few cards and denials": {"keep_requests": "7d", "max_pending_cards": 1, "max_denials": 3},
    "not kept, for a key's owner": {"approvers": ["owner", "platform"], "daily_cost_usd": 20},
}
_OTHER_POLICIES = [
    job_policy(max_cost_usd="0.50", max_payout_usd="10", max_pending_cards=1, quorum={"over_budget": 3}),
    job_policy(max_actions=8, max_time="20s", daily_runs=6, daily_cost_usd=5),
    job_policy(write="*", unknown_tools="allow", max_actions=500, quorum=None).replace("= 9", "= 1"),
    job_policy(shadow=True),
    job_policy(write=[], on_over_budget="stop", max_cost_usd="1").replace('effect = "read"', "ask = true"),
]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("profile", PROFILES)
def test_every_decision_comes_out_as_it_was_recorded(serve, monkeypatch, profile, seed):
    text = job_policy(**PROFILES[profile])
    server = serve(text)
    Traffic(server, seed * len(PROFILES) + [*PROFILES].index(profile)).run(400)
    report = replayed(server, text)

    assert report.actions > 100
    standing = Api(server.url, server.approver.token).get("/v1/standing?status=all")["items"]
    assert seed or any(entry["uses"] for entry in standing)
    assert report.cards_after == report.cards_before > 10
    found = changes(report)
    # Without `keep_requests`, a card whose destination is a secret has lost it.
    assert found == {} or ("not kept" in profile and found.keys() == {"not judged: masked"})

    monkeypatch.setattr(scratch, "MOST_ROWS_IN_MEMORY", 30)
    monkeypatch.setattr(scratch, "_TIDY_AFTER_ROWS", 20)
    assert replayed(server, text) == report

    # A quite different policy leads the same history down other paths, and each action is still accounted for.
    other = replayed(server, _OTHER_POLICIES[(seed + [*PROFILES].index(profile)) % len(_OTHER_POLICIES)])
    assert (other.actions, other.cards_before) == (report.actions, report.cards_before)
    assert other.cards_gained.actions + other.cards_lost.actions + other.denials_gained.actions > 0
