"""Two servers that share one PostgreSQL database and nothing else."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import psycopg
import pytest
from sqlalchemy import make_url

from approvals.errors import SetupError
from approvals.server.assembly import Server
from approvals.service.runs.deadline import expire_overdue
from approvals.service.service import Service
from tests.cli.runner import started
from tests.http import Api
from tests.policies import policy
from tests.waiting import eventually

pytestmark = pytest.mark.parametrize("database", ["postgresql"], indirect=True)

DEPLOY = {"effect": "write", "environment": "production"}


@pytest.fixture
def second(server):
    with Server(server.environ, port=0, clock=server.clock, scheduler=False) as other:
        yield other


@pytest.fixture
def agents(server, second):
    return [Api(url, server.key) for url in (server.url, second.url)]


@pytest.fixture
def people(server, second):
    return [Api(url, server.approver.token) for url in (server.url, second.url)]


@pytest.fixture
def sql(database):
    url = make_url(database["APPROVALS_DATABASE_URL"]).set(drivername="postgresql")
    with psycopg.connect(url.render_as_string(hide_password=False), autocommit=True) as connection:
        yield connection


def at_once(work, count):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, range(count)))


def test_a_limit_holds_across_servers(agents):
    run = agents[0].open()
    decisions = at_once(lambda n: agents[n % 2].ask(run, max_cost_usd="1.20", arguments=n), 30)
    assert Counter(decision["decision"] for decision in decisions)["allow"] == 10
    assert agents[1].run(run)["spend"]["reserved_usd"] == "12.00"


def test_one_task_opened_on_both_at_once_has_one_run(agents):
    for task in range(10):
        runs = at_once(lambda n, task=task: agents[n % 2].open(task_id=f"task-{task}"), 4)
        assert len({run["id"] for run in runs}) == 1


def test_one_request_repeated_on_both_at_once_counts_once(agents):
    runs = at_once(lambda n: agents[n % 2].open(key="open"), 6)
    decisions = at_once(lambda n: agents[n % 2].ask(runs[0], key="ask", max_cost_usd="1"), 6)
    assert len({run["id"] for run in runs}) == len({decision["action_id"] for decision in decisions}) == 1
    assert agents[0].run(runs[0])["used"]["actions"] == 1


def test_one_approval_claimed_on_both_at_once_allows_once(server, agents):
    run = agents[0].open()
    server.approver.approve(agents[0].ask(run, **DEPLOY)["card"])
    decisions = at_once(lambda n: agents[n % 2].ask(run, **DEPLOY), 10)
    assert Counter(decision["decision"] for decision in decisions) == {"allow": 1, "pending": 9}


def test_opposite_answers_on_two_servers_have_one_winner(agents, people):
    for _ in range(15):
        run = agents[0].open()
        path = f"/v1/cards/{agents[0].ask(run, key='k', **DEPLOY)['card']['id']}"
        approval, denial = at_once(lambda n, path=path: people[n].send("POST", f"{path}/{('approve', 'deny')[n]}"), 2)
        assert sorted([approval.status, denial.status]) == [200, 409]
        assert agents[1].ask(run, key="k", **DEPLOY)["decision"] == ("allow" if approval.status == 200 else "deny")


def test_the_daily_backstop_holds_across_servers_and_runs(serve):
    server = serve(policy(daily_cost_usd="10"))
    with Server(server.environ, port=0, clock=server.clock, scheduler=False) as other:
        agents = [Api(url, server.key) for url in (server.url, other.url)]
        decisions = at_once(lambda n: agents[n % 2].ask(agents[n % 2].open(), max_cost_usd="1"), 24)
    assert Counter(decision.get("reason") for decision in decisions) == {None: 10, "daily_limit": 14}


@pytest.mark.parametrize("connection_is_lost", [False, True])
def test_an_approval_on_one_server_wakes_an_agent_on_the_other(server, agents, sql, connection_is_lost):
    run = agents[1].open()
    with ThreadPoolExecutor() as background:
        waiting = background.submit(agents[1].ask, run, wait=60, **DEPLOY)
        card = server.approver.next_card()
        if connection_is_lost:
            listeners = "datname = current_database() AND (query LIKE 'LISTEN%' OR query = 'SELECT 1')"
            ended = sql.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {listeners}")
            assert ended.fetchall()
        server.approver.approve(card)
        assert waiting.result(timeout=30)["decision"] == "allow"


def test_sweeps_on_both_servers_expire_each_card_once(server, second, agents, sql):
    for _ in range(20):
        agents[0].ask(agents[0].open(), **DEPLOY)
    server.clock.advance(600)
    at_once(lambda n: expire_overdue((server.service, second.service)[n % 2]), 4)
    expiries = sql.execute("SELECT count(*) FROM events WHERE kind = 'card.expired' GROUP BY chain").fetchall()
    assert expiries == [(1,)] * 20


def test_servers_that_start_together_on_an_empty_database_all_come_up(database, tmp_path, sql):
    environ = database | {"APPROVALS_DATA_DIR": str(tmp_path)}
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with ExitStack() as running:
        # Not threads: Flask compiles its routes with `ast`, which is not safe across threads in Python 3.11.
        start = partial(started, "serve", "--port", 0, home=tmp_path, **environ)
        # An uncommitted table holds all three at their first step, so that they really race.
        with sql.transaction(force_rollback=True):
            sql.execute("CREATE TABLE alembic_version ()")
            servers = [running.enter_context(start()) for _ in range(3)]
            eventually(lambda: sql.execute(waiting).fetchone() == (3,))
        urls = [server.expect(r"Serving on (\S+)") for server in servers]
        assert [Api(url, "").get("/healthz")["status"] for url in urls] == ["ok"] * 3


def test_a_server_with_another_secret_is_refused(server, database, tmp_path):
    with pytest.raises(SetupError, match="another secret"):
        Service(database | {"APPROVALS_DATA_DIR": str(tmp_path), "APPROVALS_SECRET_KEY": "not-the-secret-in-force"})


def test_the_time_is_the_databases_whatever_the_machines_clock_says(database, tmp_path, sql, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: 10**15)
    with Service(database | {"APPROVALS_DATA_DIR": str(tmp_path)}) as service:
        (database_now,) = sql.execute("SELECT now()").fetchone()
        assert service.clock.now_ms() / 1000 == pytest.approx(database_now.timestamp(), abs=60)
