"""While the database is down, locked or full, nothing is allowed; afterwards the server recovers by itself."""

import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import event

from approvals.errors import SetupError
from approvals.server.assembly import Server
from tests.http import Api
from tests.ops.probes import get
from tests.postgres import Postgres
from tests.waiting import eventually


def ask(agent, run, **fields):
    return agent.send("POST", f"/v1/runs/{run['id']}/actions", {"name": "look_up", "effect": "read"} | fields)


def assert_unavailable(response):
    assert (response.status, response.json()["code"]) == (503, "database_unavailable")
    assert response.headers["retry-after"]


def test_a_locked_sqlite_file_allows_nothing_until_it_is_freed(server, agent):
    run = agent.open()
    with closing(sqlite3.connect(server.service.store.database.url.database)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert_unavailable(ask(agent, run))
    assert ask(agent, run).json()["run"]["used"]["actions"] == 1


def test_a_full_sqlite_file_loses_no_answered_write_and_recovers(server, agent):
    run = agent.open()
    engine = server.service.store.database.engine

    def stop_growing(connection, _record):
        connection.execute("PRAGMA max_page_count=1")

    event.listen(engine, "connect", stop_growing)
    engine.dispose()
    assert ask(agent, run).status in (200, 503)
    used = agent.run(run)["used"]["actions"]
    assert_unavailable(ask(agent, run, effect="write", environment="production", arguments="large " * 50_000))
    event.remove(engine, "connect", stop_growing)
    engine.dispose()

    assert server.approver.cards() == []
    assert ask(agent, run).json()["run"]["used"]["actions"] == used + 1


@pytest.mark.usefixtures("postgres")
def test_a_postgresql_crash_allows_nothing_and_is_recovered_from(serve):
    with Postgres() as own:
        server = serve(settings={"APPROVALS_DATABASE_URL": own.create_database()})
        agent = Api(server.url, server.key)
        run = agent.open()
        assert ask(agent, run).status == 200
        own.stop(immediate=True)
        assert_unavailable(ask(agent, run))
        assert_unavailable(agent.send("GET", f"/v1/runs/{run['id']}"))
        own.start()
        reply = eventually(lambda: (response := ask(agent, run)).status == 200 and response.json())
        assert reply["run"]["used"]["actions"] == 2
        server.stop()


def test_on_a_full_disk_an_overdue_run_is_still_listed_and_the_server_is_not_ready(server, agent):
    run, engine = agent.open(), server.service.store.database.engine
    with closing(sqlite3.connect(engine.url.database)) as other:
        # Small writes still fit, as they do in the last free pages of a full disk.
        other.execute("CREATE TABLE filler (bytes)")
        other.execute(
            "CREATE TRIGGER fill BEFORE INSERT ON events BEGIN INSERT INTO filler VALUES (zeroblob(1e6)); END"
        )

    def stop_growing(connection, _record):
        connection.execute("PRAGMA max_page_count=1")

    event.listen(engine, "connect", stop_growing)
    engine.dispose()
    server.clock.advance(601)
    listed = agent.get("/v1/runs")["items"]
    assert [(each["id"], each["status"], each["remaining_ms"]) for each in listed] == [(run["id"], "running", 0)]
    assert get(f"{server.url}/readyz").status == get(f"{server.url}/readyz").status == 503
    assert_unavailable(ask(agent, run))

    event.remove(engine, "connect", stop_growing)
    engine.dispose()
    assert get(f"{server.url}/readyz").status == 200
    assert eventually(lambda: agent.run(run)["stop_reason"]) == "time_limit"


def test_a_second_server_on_one_sqlite_file_is_refused(server):
    with pytest.raises(SetupError, match="another server is using"):
        Server(server.environ, port=0)
