"""Runs within runs."""

import copy

import pytest

from approvals.service.auditing.check import check_log
from approvals.service.maintenance.gauges import read_gauges
from approvals.service.people_and_keys.keys import count_live_runs, revoke_key
from approvals.service.permissions.callers import Operator
from approvals.store.tables.runs import Run
from tests.docs_examples import blocks
from tests.http import Api
from tests.service.jobs import RISKY, WRITE, gist, together


@pytest.fixture(autouse=True)
def _the_log_agrees(shared_server):
    yield
    assert shared_server.service.read(check_log).flaws == []


def child_of(job, process="researcher", **limits):
    """Driven with its own token."""
    child = copy.copy(job)
    child.run = job.agent.open(within=job.run["id"], process=process, limits=limits)
    child.path, child.agent = f"/v1/runs/{child.run['id']}", Api(job.server.url, child.run["token"])
    return child


def test_what_a_child_uses_counts_in_every_run_above_it(start):
    job = start()
    child = child_of(job, max_cost_usd=5)
    grandchild = child_of(child, "reader")
    grandchild.do(max_cost_usd=3, report={"cost_usd": 2})
    child.ask(max_cost_usd=1)

    assert (grandchild.run["within"], grandchild.run["limits"]["max_cost_usd"]) == (child.run["id"], "5.00")
    assert [each.spend("settled", "remaining") for each in (job, child, grandchild)] == [
        ["2.00", "9.00"],
        ["2.00", "2.00"],
        ["2.00", "2.00"],
    ]
    assert [each.view()["used"]["actions"] for each in (job, child, grandchild)] == [2, 2, 1]


def test_parallel_children_never_pass_their_parent(start):
    job = start(on_over_budget="deny")
    children = [child_of(job) for _ in range(20)]
    answers = together(*(lambda child=child: child.gets(max_cost_usd=1) for child in children))

    assert (answers.count("allow"), job.spend("reserved")) == (12, ["12.00"])


def test_a_token_reaches_its_own_run_and_those_below_it(start):
    job = start()
    child, sibling = child_of(job), child_of(job)
    grandchild = child_of(child)

    assert [child.agent.send("GET", each.path).status for each in (job, sibling, child, grandchild)] == [
        404,
        404,
        200,
        200,
    ]
    assert child.agent.refused("/v1/runs", within=job.run["id"])["status"] == 404
    assert child.agent.refused("/v1/runs")["code"] == "key_only"


@pytest.mark.parametrize("field", [{"limits": {"max_cost_usd": 13}}, {"task_id": "x"}, {"tags": {"a": "b"}}])
def test_a_child_cannot_have_more_or_other_than_its_parent(start, field):
    job = start()

    assert job.agent.refused("/v1/runs", within=job.run["id"], **field)["status"] == 422


def test_a_card_names_the_child_and_pays_on_top_of_only_the_run_that_is_over(start):
    job = start(opening={"process": "planner"})
    child = child_of(job, max_cost_usd=1)
    pending = child.ask(max_cost_usd=3)

    assert (pending["card"]["asker"]["process"], job.spend("held")) == ("planner > researcher", ["3.00"])
    assert "the sub-agent has left" in pending["card"]["why"][0]["text"]
    child.approve(pending)
    child.do(max_cost_usd=3)
    assert [each.spend("remaining") for each in (job, child)] == [["9.00"], ["1.00"]]


def test_a_card_for_the_parents_budget_shows_the_parents_figures(start):
    job = start()
    job.do(max_cost_usd=10)
    child = child_of(job)
    pending = child.ask(max_cost_usd=5)

    assert [pending["card"]["cost_impact"][f"{name}_usd"] for name in ("remaining", "most_after")] == ["2.00", "17.00"]
    child.approve(pending)
    child.do(max_cost_usd=5)
    assert [each.spend("remaining") for each in (job, child)] == [["2.00"], ["2.00"]]


def test_sub_agents_that_meet_their_parents_budget_together_file_one_card(start):
    job, call = start(), {"kind": "model", "max_cost_usd": 5}
    job.do(max_cost_usd=10)
    first, second = child_of(job), child_of(job)
    pending = first.ask(**call)

    assert [second.gets(**call), job.gets(**call)] == ["held", "held"]
    first.approve(pending, add_usd=10)
    assert [second.gets(**call), first.gets(**call)] == ["allow", "allow"]


def test_a_childs_own_limit_stops_it_alone_and_its_parents_stops_them_all(start):
    job = start(max_actions=3)
    small, other = child_of(job, max_actions=1), child_of(job)

    assert [small.gets(), small.gets(), other.gets(), job.gets()] == ["allow", "action_limit", "allow", "allow"]
    assert (small.view()["needs_grant"], job.view()["status"]) == (False, "running")
    assert (other.gets(), job.view()["stop_reason"], job.view()["needs_grant"]) == (
        "action_limit",
        "action_limit",
        True,
    )
    assert job.agent.refused("/v1/runs", within=job.run["id"])["code"] == "run_stopped"


@pytest.mark.parametrize(("stop", "card_status"), [("deadline", "expired"), ("cancel", "cancelled")])
def test_a_stop_reaches_every_run_below(start, stop, card_status):
    job = start(max_time=100)
    job.server.advance(40)
    grandchild = child_of(child_of(job, max_time=1000))
    pending = grandchild.ask(**RISKY)
    assert grandchild.run["remaining_ms"] == 60_000
    job.server.clock.advance(60) if stop == "deadline" else job.person.post(f"{job.path}/cancel")

    assert grandchild.gets("next") == job.view()["stop_reason"]
    assert (job.card(pending)["status"], job.view()["waiting_actions"]) == (card_status, 0)


def test_one_grant_resumes_the_task_and_its_children_skip_what_is_done(start):
    job, pay = start(max_time=100), WRITE | {"arguments": {"invoice": 1}}
    child = child_of(job)
    child.do("pay", report={"reference": "p-1"}, **pay)
    child.ask("deploy", **RISKY)
    job.server.advance(100)
    handoff = job.handoff()

    assert [[work["name"] for work in handoff[name]] for name in ("completed", "asking")] == [["pay"], ["deploy"]]
    granted = job.person.post(f"{child.path}/grant")
    assert (granted["parent_id"], job.open()["id"]) == (handoff["run_id"], granted["id"])
    assert child_of(job).ask("pay", **pay)["reference"] == "p-1"


def test_a_new_child_refills_no_answer_attempt_or_cap(start):
    job = start(tools=[{"match": "search", "max_calls": 1}])
    first = child_of(job)
    first.deny(first.ask("deploy", **RISKY))
    first.do("search")
    first.do("pay", "failed", operation="pay", **WRITE)
    second = child_of(job)

    answers = [second.gets("deploy", **RISKY), second.gets("search"), second.gets("pay", operation="pay", **WRITE)]
    assert (answers, job.view()["used"]["denials"]) == (["denied", "tool_limit", "retry_limit"], 4)


def test_a_restarted_agent_meets_its_live_children_again_with_their_cards(start):
    job = start()
    child = child_of(job)
    child.approve(child.ask(**RISKY))
    job.open()
    again, another = child_of(job), child_of(job)

    assert (again.run["id"] == child.run["id"] != another.run["id"], gist(again.ask(**RISKY))) == (True, "allow")


def test_runs_nest_only_so_deep(start):
    job = start()
    for _ in range(8):
        job = child_of(job)

    assert job.agent.refused("/v1/runs", within=job.run["id"])["code"] == "too_deep"


@pytest.mark.parametrize(
    "new", [{"effect": "write", "destination": "new.example.org"}, {"effect": "read", "recipients": ["a@example.org"]}]
)
def test_a_place_or_person_approved_for_one_run_is_approved_for_the_whole_tree(start, new):
    job = start()
    first, second = child_of(job), child_of(job)
    first.approve(first.ask(arguments={"n": 1}, **new))

    assert [each.gets(arguments={"n": n}, **new) for n, each in enumerate((first, second, job), 1)] == ["allow"] * 3


@pytest.mark.parametrize(("answer", "second_gets"), [("approve", "allow"), ("deny", "denied")])
def test_equal_requests_of_siblings_are_one_card(start, answer, second_gets):
    job, fetch = start(read=["*.example.com"]), {"effect": "read", "destination": "new.example.org"}
    first, second = child_of(job), child_of(job)
    pending = first.ask(**fetch)

    assert [second.gets(**fetch), job.gets(**fetch), job.view()["waiting_actions"]] == ["held", "held", 1]
    getattr(first, answer)(pending)
    assert second.gets(**fetch) == second_gets


def test_a_sibling_does_not_make_one_approval_into_two_executions(start):
    job, write = start(), {"effect": "write", "destination": "new.example.org", "arguments": {"n": 1}}
    first, second = child_of(job), child_of(job)
    first.approve(first.ask(**write))

    assert [second.gets(**write), first.gets(**write)] == ["ask repeated_side_effect", "allow"]


def test_a_card_about_one_childs_own_budget_does_not_hold_up_another(start):
    job = start()
    poor, rich = child_of(job, max_cost_usd=1), child_of(job)

    assert [poor.gets(max_cost_usd=2), rich.gets(max_cost_usd=2)] == ["ask over_budget", "allow"]


def test_money_added_to_a_run_reaches_the_children_that_share_its_budget(start):
    job = start()
    early = child_of(job)
    early.do(max_cost_usd=12)
    job.approve(job.ask(max_cost_usd=1), add_usd=100)

    assert [early.gets(max_cost_usd=20), child_of(job).gets(max_cost_usd=20)] == ["allow", "allow"]
    assert (early.spend("remaining"), early.view()["mode"]) == (["60.00"], "normal")
    assert early.ask(max_cost_usd=1, **RISKY)["card"]["cost_impact"]["remaining_usd"] == "60.00"


def test_progress_anywhere_in_the_tree_excuses_a_repeat_and_a_loop_stops_the_task(start):
    job = start()
    checker = child_of(job)
    for number in range(5):
        checker.do("status", arguments={})
        job.do("edit", arguments={"n": number}, **WRITE)
    for _ in range(3):
        checker.do("status", arguments={})

    assert (checker.gets("status", arguments={}), job.view()["needs_grant"]) == ("no_progress", True)


def test_the_policy_gives_a_named_sub_agent_limits_that_it_cannot_raise(start):
    job = start(sub_agents={"Researcher": {"max_cost_usd": "2", "max_actions": 500, "max_time": "1m"}})
    asked = [child_of(job, "RESEARCHER", max_cost_usd=5), child_of(job, max_cost_usd=1), child_of(job, "writer")]

    assert [each.run["limits"]["max_cost_usd"] for each in asked] == ["2.00", "1.00", "12.00"]
    assert (asked[0].run["limits"]["max_actions"], asked[0].run["remaining_ms"]) == (40, 60_000)


def test_children_are_listed_under_their_parent_and_not_counted_beside_it(start):
    job = start(daily_runs=1)
    running = job.server.service.read(read_gauges).runs["running"]
    child, sibling = child_of(job), child_of(job)
    grandchild = child_of(child)

    def listed(query=""):
        return {run["id"] for run in job.agent.get(f"/v1/runs{query}")["items"]}

    assert (listed(), job.server.service.read(read_gauges).runs["running"]) == ({job.run["id"]}, running)
    assert listed(f"?below={job.run['id']}") == {each.run["id"] for each in (child, sibling, grandchild)}
    assert listed(f"?within={child.run['id']}") == {grandchild.run["id"]}
    assert child.agent.send("GET", f"/v1/runs?below={job.run['id']}").status == 404
    key_id = job.server.service.read(lambda db: db.require(Run, job.run["id"]).key_id)
    assert job.server.service.read(count_live_runs, Operator())[key_id] == 1
    assert job.server.service.write(revoke_key, Operator(), job.key_name) == 1
    assert job.person.get(grandchild.path)["stop_reason"] == "cancelled"


def test_the_manuals_limits_for_a_sub_agent_apply(start):
    limits = child_of(start(blocks("docs/concepts.md", "toml")[0])).run["limits"]

    assert (limits["max_cost_usd"], limits["max_tool_calls"]) == ("2.00", 20)


def test_revoking_a_token_revokes_those_that_it_could_have_made(start):
    job = start()
    child, sibling = child_of(job), child_of(job)
    grandchild = child_of(child)
    job.person.post(f"{child.path}/revoke-token")

    assert [each.agent.send("GET", each.path).status for each in (child, grandchild, sibling)] == [401, 401, 200]
