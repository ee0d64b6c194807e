"""Deleting whole tasks once they are old."""

import gzip
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import func, select
from sqlmodel import SQLModel

from approvals.clock import frozen_clock
from approvals.service.maintenance.purge import purge_by_settings
from approvals.service.retention.purge_runs import purge_runs
from tests.audit.logs import BUILD, audit, checkpoint, exported, flaws, rehash, sql, store_chain, text_of, work
from tests.cli.runner import Shell
from tests.http import Api
from tests.notifiers.receivers import Receiver
from tests.ops.probes import RISKY
from tests.policies import policy
from tests.service.jobs import WRITE
from tests.web.visitor import signed_in

DAY = 24 * 3600
KEEP = {"APPROVALS_KEEP_RUNS": "2d"}
POLICY = policy(keep_requests="300d") + '\n[budgets.all]\nperiod = "month"\nmax_cost_usd = "9000"\n'
# What a task may leave behind, or has no part in.
LASTING = {
    *("tasks", "purged_totals", "accounts", "account_readings", "account_counts", "tool_costs", "given_notices"),
    *("facts", "chains", "checkpoints", "covered", "events"),
}


def days_ago(days):
    return frozen_clock(datetime.now(UTC) - timedelta(days=days))


def busy_task(server, **opening):
    """With a child, cards of each ending, an unsettled write and a granted run."""
    agent = Api(server.url, server.key)
    run = agent.post("/v1/runs", key=f"open {server.clock.now_ms()} {opening}", tags={"tenant": "north"}, **opening)
    child = agent.open(within=run["id"], process="helper")
    agent.settle(agent.ask(child, max_cost_usd="0.10", key="look"), cost_usd="0.07")
    server.approver.deny(agent.ask(child, "deploy", **RISKY)["card"])
    agent.ask(run, "build", **BUILD | {"max_cost_usd": "0.50", "operation": "build"})
    server.approver.approve(agent.ask(run, "restart", **RISKY)["card"], standing={"for": "10m"})
    agent.ask(run, "deploy", **RISKY | {"arguments": {"patient": "Zebedee"}})
    server.advance(3600)
    server.approver.grant(run["id"], "Once more")
    agent.post(f"/v1/runs/{agent.open(task_id=run['task_id'])['id']}/finish")
    return run


def rows(server):
    tables = SQLModel.metadata.tables
    count = {name: select(func.count()).select_from(table) for name, table in tables.items() if name not in LASTING}
    return server.service.read(lambda db: {name: db.execute(one).scalar() for name, one in count.items()})


def totals(figures):
    kept = {name: part for name, part in figures.items() if name not in ("cost_usd", "actions", "duration_ms")}
    return json.loads(json.dumps(kept), object_hook=lambda one: {k: v for k, v in one.items() if "answer_ms" not in k})


@pytest.mark.both_databases
@pytest.mark.parametrize(("window", "settings"), [("2d", {}), ("30d", KEEP)])
def test_a_payout_is_forgotten_after_its_window_or_with_its_task(serve, window, settings):
    server = serve(policy(max_payout_usd=9, repeated_payout_window=window), settings=settings)
    agent, summaries = Api(server.url, server.key), SQLModel.metadata.tables["history_summaries"]
    payouts = select(func.count()).where(summaries.c.id.startswith("payouts/"))

    def pay(order):
        return agent.ask(agent.open(), "refund", **WRITE, arguments={"order": order}, payout_usd=1)

    for order in ("old", "recent"):
        agent.settle(pay(order))
        server.advance(1.5 * DAY)
    purge_by_settings(server.service)

    assert server.service.read(lambda db: db.execute(payouts).scalar()) == 1
    assert [pay(order)["decision"] for order in ("old", "recent")] == ["allow", "pending"]


@pytest.mark.both_databases
def test_old_tasks_go_whole_and_their_totals_and_the_log_stand(serve):
    with Receiver() as receiver:
        server = serve(POLICY, settings=KEEP | receiver.settings)
        agent, person, empty = Api(server.url, server.key), Api(server.url, server.approver.token), rows(server)
        named, unnamed = busy_task(server, task_id="nightly"), busy_task(server)
        checkpoint(server)
        server.advance(4 * DAY)
        before, accounts = person.get("/v1/report?by=tenant"), person.get("/v1/budgets")
        purge_by_settings(server.service)

    after = person.get("/v1/report?by=tenant")
    assert (after["purged_runs"], after["total"]["cards"]["cards"]) == (4, 6)
    assert [totals(one) for one in (after["total"], *after["groups"])] == [
        totals(one) for one in (before["total"], *before["groups"])
    ]
    assert "tenant" in after["tags"]
    assert person.get("/v1/report?tenant=south")["total"]["runs"] == 0
    assert person.get("/v1/budgets") == accounts
    assert rows(server) | {"deliveries": 0} == empty | {"deliveries": 0}
    assert "4 old runs here have been deleted" in signed_in(server).text("/insights")
    assert "deletion of 6 old runs" in audit(server.environ, "verify").stdout
    for run in (named, unnamed):
        assert agent.refused("/v1/runs", task_id=run["task_id"])["code"] == "task_purged"
        assert Api(server.url, run["token"]).send("GET", f"/v1/runs/{run['id']}").status == 401
    assert agent.open(task_id="another")["status"] == agent.open()["status"] == "running"


def test_a_task_stays_while_any_of_its_runs_is_live_or_was_lately_touched(serve):
    server = serve(policy(max_time="30d"), settings=KEEP)
    agent = Api(server.url, server.key)
    live, late, old = agent.open(), agent.open(), agent.open()
    action = agent.ask(late, max_cost_usd="0.10")
    for run in (late, old):
        agent.post(f"/v1/runs/{run['id']}/finish")
    server.advance(2 * DAY)
    agent.settle(action, cost_usd="0.05")
    server.advance(DAY)
    purge_by_settings(server.service)
    assert {run["id"] for run in agent.get("/v1/runs")["items"]} == {live["id"], late["id"]}


def test_the_command_archives_first_and_deletes_nothing_that_it_could_not(serve, tmp_path):
    server = serve(POLICY, clock=days_ago(10))
    run, shell = busy_task(server), Shell.beside(server)
    (tmp_path / "file").touch()
    assert "cannot archive" in shell.error("db purge --runs-older-than 1w --archive", tmp_path / "file" / "below")
    assert "at least 1d" in shell.run("db purge --runs-older-than 2h").stderr
    assert "Deleted 0 runs" in shell.out("db purge --runs-older-than '730 Days'")
    assert "Deleted 3 runs" in shell.out("db purge --runs-older-than 1w --archive", tmp_path / "archive")

    log, documents = (gzip.decompress(file.read_bytes()).decode() for file in sorted((tmp_path / "archive").iterdir()))
    assert " in 3 chains" in shell.out("audit verify - --public-key", shell.out("audit public-key"), stdin=log)
    lines = [json.loads(line) for line in documents.splitlines()]
    assert [line["type"] for line in lines] == ["run"] * 3 + ["action"] * 5 + ["card"] * 3
    assert (lines[0]["data"]["id"], "Zebedee" in documents) == (run["id"], False)


def pass_days(server, days):
    for _ in range(days):
        work(server, 1)
        checkpoint(server)
        server.advance(DAY)
        purge_runs(server.service, 2 * DAY * 1000, None, "test")


@pytest.mark.both_databases
def test_a_run_that_someone_else_deleted_still_shows_after_its_checkpoint_is_dropped(server):
    victim = work(server, 2)[0]
    checkpoint(server)
    for table, column in [("cards", "run_id"), ("events", "chain"), ("covered", "id"), ("runs", "id")]:
        sql(server, f"DELETE FROM {table} WHERE {column} = ?", victim)
    pass_days(server, 9)
    log = exported(server)
    assert log[1]["number"] > 8
    assert f"all of {victim} is missing" in flaws(log)[0]


def test_a_run_that_was_tampered_with_is_not_purged_into_innocence(server):
    edited, cut, young = work(server, 3)
    server.advance(3 * DAY)
    Api(server.url, server.approver.token).post(f"/v1/runs/{cut}/revoke-token")
    checkpoint(server)
    sql(server, "UPDATE events SET kind = 'card.approved' WHERE chain = ? AND number = 5", edited)
    store_chain(server, cut, rehash([line for line in exported(server) if line.get("number") != 8], cut))
    sql(server, "UPDATE runs SET last_event_ms = 0")
    purged = purge_runs(server.service, 2 * DAY * 1000, None, "test")

    assert (purged.runs, purged.flaws[0]) == (2, f"{edited} is not as it was written")
    sql(server, "UPDATE events SET kind = 'card.denied' WHERE chain = ? AND number = 5", edited)
    assert f"{cut} had been altered before" in flaws(exported(server))[0]
    assert young not in {line.get("chain") for line in exported(server)}


def test_dropping_checkpoints_without_the_secret_shows(server):
    pass_days(server, 5)
    first = exported(server)[1]["number"]
    sql(server, "DELETE FROM checkpoints WHERE number = ?", first)
    assert f"checkpoint {first} is missing" in flaws(exported(server))[0]
    server.advance(5 * DAY)
    assert "is missing" in purge_runs(server.service, 2 * DAY * 1000, None, "test").flaws[0]


@pytest.mark.parametrize("brief", [False, True])
def test_against_a_kept_checkpoint_only_deletions_as_old_as_the_reader_says_pass(serve, tmp_path, brief):
    server = serve(clock=days_ago(9.5))
    for name, days in (("first", 1), ("later", 7)):
        pass_days(server, days)
        (tmp_path / name).write_text(text_of(checkpoint(server, brief=brief)))
    pass_days(server, 1)
    for name in ("first", "later"):
        verify = [server.environ, "verify", "--checkpoint", tmp_path / name]
        assert "say with --keep-runs" in audit(*verify).stdout
        assert "sooner than --keep-runs allows" in audit(*verify, "--keep-runs", "30d").stdout
        assert audit(*verify, "--keep-runs", "2d").exit_code == 0


def test_a_steady_loads_database_stops_growing(serve):
    server, sizes = serve(POLICY, settings={"APPROVALS_KEEP_RUNS": "60h"}), []
    agent = Api(server.url, server.key)
    for day in range(12):
        for number in range(12):
            run = agent.post("/v1/runs", key=f"{day} {number}")
            agent.settle(agent.ask(run, max_cost_usd="0.01", key="look"), cost_usd="0.01")
            agent.post(f"/v1/runs/{run['id']}/finish")
        checkpoint(server)
        server.advance(DAY)
        purge_by_settings(server.service)
        with closing(sqlite3.connect(server.service.store.database.url.database)) as file:
            sizes.append(file.execute("SELECT sum(payload) FROM dbstat").fetchone()[0])
    one_days_load = sizes[1] - sizes[0]
    assert sizes[-1] - sizes[5] < one_days_load / 2, sizes
