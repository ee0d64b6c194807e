"""One small history, recorded with and without `keep_requests`, under one change to the policy at a time."""

import pytest

from approvals.clock import frozen_clock
from approvals.testing import TestServer
from tests.http import Api
from tests.policies import budget, policy
from tests.replay.replaying import changes, replayed

RULES = """
[[profiles.default.tools]]
match = "refund"
effect = "write"
destination = "pay.example.com"
payout_from = "amount"
ask_above_usd = 20

[[profiles.default.tools]]
match = "drop_table"
blocked = true
"""


def rule(settings, match):
    return f'{RULES}\n[[profiles.default.tools]]\nmatch = "{match}"\n{settings}\n'


def desk(rules=RULES, **keys):
    return policy(rules, **{"max_payout_usd": 100} | keys)


def work(server, tenant):
    """Seven actions: two get a card, and one is denied."""
    agent = Api(server.url, server.key)
    run = agent.open(tags={"tenant": tenant})

    def do(name, **fields):
        server.clock.advance(1)
        decision = agent.ask(run, name, **fields)
        if decision["decision"] == "pending":
            server.approver.approve(decision["card"])
            decision = agent.ask(run, name, **fields)
        if decision["decision"] == "allow":
            agent.settle(decision, cost_usd=fields.get("max_cost_usd"))

    do("search", arguments={"query": "salary list", "password": "hunter2-hunter2"}, max_cost_usd="1")
    do("search", arguments={"query": "orders"}, max_cost_usd="1")
    do("refund", effect=None, arguments={"order": run["task_id"], "amount": 10})
    do("refund", effect=None, arguments={"order": run["task_id"], "amount": 30})
    do("drop_table", effect=None)
    do("save", effect="write", destination="crm.example.com")
    do("copy", effect="write", destination="other.test")
    agent.post(f"/v1/runs/{run['id']}/finish")


@pytest.fixture(scope="module", params=["kept", "not kept"])
def history(request):
    text = desk(keep_requests="7d" if request.param == "kept" else None)
    with TestServer(text, clock=frozen_clock(), scheduler=False) as server:
        for tenant in ("north", "north", "south"):
            work(server, tenant)
        yield server, request.param


# The policy on trial, what it changes, and what is found without the requests where that is less.
TRIALS = {
    "the same": (desk(), {}, None),
    "a lower threshold": (
        desk(RULES.replace("= 20", "= 5")),
        {"cards gained: policy_rule by tools[0].ask_above_usd": 3},
        None,
    ),
    "a higher threshold": (
        desk(RULES.replace("= 20", "= 50")),
        {"cards lost: policy_rule by tools[0].ask_above_usd": 3},
        None,
    ),
    "a block by name": (desk(rule("blocked = true", "save")), {"denials gained: blocked by tools[2].blocked": 3}, None),
    "a block that now asks": (
        desk(RULES.replace("blocked", "ask")),
        {"denials lost: blocked by tools[1].blocked": 3, "cards gained: policy_rule by tools[1].ask": 3},
        None,
    ),
    "a wider scope": (desk(write=["*.example.com", "other.test"]), {"cards lost: new_destination by write": 3}, None),
    "fewer actions": (
        desk(max_actions=5),
        {"denials gained: action_limit by max_actions": 3, "cards lost: new_destination by write": 3},
        None,
    ),
    "less money": (desk(max_cost_usd="1.50"), {"cards gained: over_budget by max_cost_usd": 3}, None),
    "a new shared budget": (
        desk(RULES + budget(max_cost_usd=3)),
        {"cards gained: over_shared_budget by budgets.tenants": 3, "other reasons": 2},
        None,
    ),
    "a rule on an argument": (
        desk(rule('where = { query = "*salary*" }\nask = true', "search")),
        {"cards gained: policy_rule by tools[2].ask": 3},
        {"not judged: not_kept": 6},
    ),
    "a rule on a secret": (
        desk(rule('where = { password = "hunter*" }\nask = true', "search")),
        {"not judged: masked": 3},
        {"not judged: not_kept": 6},
    ),
    "without the profile": (
        desk().replace("profiles.default", "profiles.other"),
        {
            "denials gained: run_refused by profiles": 18,
            "cards lost: policy_rule by tools[0].ask_above_usd": 3,
            "cards lost: new_destination by write": 3,
            "other reasons": 3,
        },
        None,
    ),
}


@pytest.mark.parametrize("trial", TRIALS)
def test_a_change_is_reported_under_its_rule_or_as_not_judged(history, trial):
    (server, recorded), (text, expected, without_requests) = history, TRIALS[trial]
    report = replayed(server, text)

    assert (report.tasks, report.actions, report.cards_before) == (3, 21, 6)
    assert changes(report) == (without_requests if without_requests and recorded == "not kept" else expected)


def test_tasks_that_are_filtered_out_still_draw_on_a_shared_budget(history):
    report = replayed(history[0], desk(RULES + budget(max_cost_usd=5, per=None)), tenant="south")

    assert (report.tasks, report.cards_gained.actions) == (1, 3)


@pytest.mark.parametrize(
    ("keep", "expected"),
    [("7d", {"cards gained: policy_rule by tools[2].ask": 1}), (None, {"not judged: not_kept": 1})],
)
def test_a_standing_approval_does_not_hide_a_new_rule(serve, keep, expected):
    server = serve(desk(keep_requests=keep))
    agent = Api(server.url, server.key)
    run = agent.open()
    server.approver.approve(agent.ask(run, "refund", arguments={"amount": 30})["card"], standing={"for": "1h"})
    assert agent.ask(run, "refund", arguments={"amount": 40})["decision"] == "allow"

    assert changes(replayed(server, desk())) == {}
    assert changes(replayed(server, desk(rule('ask = true\nwhy = "Month end"', "refund")))) == expected


def test_payouts_are_compared_across_tasks_for_the_window_on_trial(serve):
    server = serve(desk())
    agent, refund = Api(server.url, server.key), {"name": "refund", "arguments": {"amount": 10}}
    for hours in (1, 30, 0):
        run = agent.open()
        if card := (decision := agent.ask(run, **refund)).get("card"):
            server.approver.approve(card)
            decision = agent.ask(run, **refund)
        agent.settle(decision)
        server.advance(hours * 3600 + 1)

    found = {window: changes(replayed(server, desk(repeated_payout_window=window))) for window in ("20h", "off", "2d")}
    rule = "repeated_side_effect by repeated_payout_window"
    assert found == {"20h": {}, "off": {f"cards lost: {rule}": 1}, "2d": {f"cards gained: {rule}": 1}}


@pytest.mark.parametrize("trial", ["less money", "a new shared budget"])
def test_it_foretells_the_cards_of_a_server_that_has_the_policy(serve, trial):
    text, recorded, real = TRIALS[trial][0], serve(desk()), serve(TRIALS[trial][0])
    for server in (recorded, real, recorded, real):
        work(server, "north")

    assert replayed(recorded, text).cards_after == len(real.approver.cards(None)) > 4
