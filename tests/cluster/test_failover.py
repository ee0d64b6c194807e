"""A PostgreSQL that is frozen, cut off, read-only or without its replica: callers get a 503, and then service again."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import text

from approvals.store.database import Database
from tests.cli.runner import started
from tests.http import Api
from tests.ops.probes import get
from tests.ports import refusing_url
from tests.postgres import Postgres
from tests.service.jobs import Job, together
from tests.tcp_proxy import TcpProxy
from tests.waiting import eventually
from tests.web.visitor import signed_in

pytestmark = pytest.mark.usefixtures("postgres")

PROMISED_S = 10
UNSAID = "has not said whether this was saved"


def ask(job, key=None):
    return job.agent.send("POST", f"{job.path}/actions", {"name": "look", "effect": "read", "max_cost_usd": 1}, key=key)


def allowed_again(job, key):
    reply = eventually(lambda: (response := ask(job, key)).status == 200 and response.json())
    assert reply["decision"] == "allow"
    return reply["run"]["used"]["actions"]


def in_time(*calls):
    """It counts in short waits, so that a machine that stands still for a while uses up only one."""
    with ThreadPoolExecutor(1) as pool:
        results = pool.submit(together, *calls)
        assert any(wait([results], 0.1).done for _ in range(PROMISED_S * 10))
        return results.result()


@pytest.fixture
def proxy():
    with closing(TcpProxy()) as network:
        yield network


def through(proxy, postgres, url):
    return url.replace(f":{postgres.port}/", f":{proxy.forward(postgres.port)}/")


def test_a_frozen_database_refuses_everyone_in_time_reserves_nothing_and_lets_a_server_stop(serve, tmp_path):
    with Postgres() as own:
        server = serve(settings={"APPROVALS_DATABASE_URL": own.create_database() + "?connect_timeout=60"})
        job, visitor = Job(server), signed_in(server)
        with started("serve", "--port", 0, home=tmp_path, **server.environ) as other:
            assert get(other.expect(r"Serving on (\S+)") + "/readyz").status == 200
            with own.frozen():
                other.terminate()
                # Several times as many as there are threads for them.
                callers = [
                    lambda: ask(job).status,
                    lambda: job.person.send("GET", "/v1/runs").status,
                    lambda: visitor.get("/").status_code,
                    lambda: Api(server.url, "apk_unknown").send("GET", "/v1/key").status,
                    lambda: get(f"{server.url}/readyz").status,
                ]
                assert in_time(other.wait, *callers * 30) == [0, *[503] * 150]
            assert "Traceback" not in other.stdout.read()
        assert allowed_again(job, "after") == 1
        server.stop()


def test_a_commit_whose_answer_is_lost_is_said_to_be_unknown_and_its_repeat_counts_once(
    serve, postgres, postgres_url, proxy
):
    cut_off = serve(settings={"APPROVALS_DATABASE_URL": through(proxy, postgres, postgres_url)})
    job = Job(cut_off)
    job.do()

    def long_report():
        return cut_off.service.read(lambda db: db.execute(text("SELECT 'whole', pg_sleep(5)")).scalar())

    proxy.cut_after = b"COMMIT\0"
    with ThreadPoolExecutor() as background:
        report = background.submit(long_report)
        [lost] = in_time(lambda: ask(job, "k"))
        assert (lost.status, UNSAID in lost.json()["detail"]) == (503, True)
        assert job.spend("reserved") == ["1.00"]
        assert allowed_again(job, "k") == 2
        assert report.result() == "whole"


def test_a_commit_that_no_replica_has_confirmed_is_never_answered_as_saved(serve):
    def waiting_for_the_replica():
        return own.sql("SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'")

    def wait_for_replicas(names):
        own.sql(f"ALTER SYSTEM SET synchronous_standby_names = '{names}'")
        own.sql("SELECT pg_reload_conf(), pg_sleep(0.2)")

    with Postgres(client_min_messages="error") as own, ThreadPoolExecutor() as background:
        server = serve(settings={"APPROVALS_DATABASE_URL": own.create_database()})
        job = Job(server)
        job.do()
        wait_for_replicas("absent")

        # Cancelled, the commit shows on this primary alone. Its repeat finds it there, and must wait all the same.
        cancelled = background.submit(ask, job, "k")
        own.sql(f"SELECT pg_cancel_backend({eventually(waiting_for_the_replica)[0][0]})")
        eventually(lambda: job.spend("reserved") == ["1.00"])
        for response in (cancelled.result(), *in_time(lambda: ask(job, "k"))):
            assert (response.status, UNSAID in response.json()["detail"]) == (503, True)

        assert [job.agent.send("POST", "/v1/runs", {}).status for _ in range(3)] == [503] * 3
        assert (get(f"{server.url}/readyz").status, len(waiting_for_the_replica())) == (503, 1)
        wait_for_replicas("")
        assert allowed_again(job, "k") == 2
        server.stop()


def test_connections_left_on_a_read_only_database_are_an_outage_that_ends_by_itself(serve, postgres, postgres_url):
    job, name = Job(serve(settings={"APPROVALS_DATABASE_URL": postgres_url})), postgres_url.rpartition("/")[2]
    postgres.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    postgres.sql(f"SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE datname = '{name}'")
    assert [ask(job).status for _ in range(3)] == [503] * 3
    assert eventually(lambda: job.agent.send("GET", job.path).status == 200)

    postgres.sql(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    assert allowed_again(job, "k") == 1


def test_of_several_hosts_the_one_that_takes_writes_is_used(serve, postgres, postgres_url):
    with Postgres(follows=postgres) as replica, refusing_url() as away:
        hosts = f"{away.removeprefix('http://')},127.0.0.1:{replica.port},127.0.0.1:{postgres.port}"
        url = f"postgresql://postgres:p%40ss,word@{hosts}/{postgres_url.rpartition('/')[2]}?application_name=mine"
        assert allowed_again(Job(serve(settings={"APPROVALS_DATABASE_URL": url})), "k") == 1
        assert postgres.sql("SELECT 1 FROM pg_stat_activity WHERE application_name LIKE 'approvals-% mine'")


def test_the_urls_own_connect_timeout_is_waited_for(postgres, postgres_url, proxy):
    def connects(query):
        try:
            Database(slow + query).connector.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    slow, proxy.connect_delay_s = through(proxy, postgres, postgres_url), 3.5
    assert together(lambda: connects(""), lambda: connects("?connect_timeout=20")) == [False, True]
