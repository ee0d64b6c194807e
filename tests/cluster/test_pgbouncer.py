"""Behind a real PgBouncer."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from approvals.cli.checks import examine
from approvals.errors import SetupError
from approvals.server.assembly import Server
from tests.http import Api
from tests.pgbouncer import PGBOUNCER, pgbouncer
from tests.service.jobs import RISKY, Job, together

pytestmark = pytest.mark.skipif(not PGBOUNCER.exists(), reason="PgBouncer is not installed")


def faults(environ):
    return [finding.text for finding in examine(environ) if (finding.level, finding.subject) == ("fault", "database")]


def refusal(environ):
    with pytest.raises(SetupError) as refused:
        Server(environ, port=0)
    return str(refused.value)


def test_in_transaction_mode_it_works_with_a_direct_address_and_says_so_without(serve, postgres, postgres_url):
    with pgbouncer(postgres, "transaction") as port, ThreadPoolExecutor() as background, ExitStack() as parts:
        pooled = postgres_url.replace(f":{postgres.port}/", f":{port}/")
        one = serve(settings={"APPROVALS_DATABASE_URL": pooled, "APPROVALS_DATABASE_DIRECT_URL": postgres_url})
        missing, elsewhere = (
            one.environ | {"APPROVALS_DATABASE_DIRECT_URL": url}
            for url in ("", postgres_url.rpartition("/")[0] + "/postgres")
        )
        refusals = background.submit(
            together, lambda: faults(missing), lambda: refusal(missing), lambda: faults(elsewhere)
        )
        two, job = parts.enter_context(Server(one.environ, port=0, clock=one.clock, scheduler=False)), Job(one)
        other = Api(two.url, job.agent.token)

        answers = together(*[lambda: job.ask(), lambda: other.ask(job.run), job.view] * 15)
        assert [answer.get("decision") for answer in answers] == ["allow", "allow", None] * 15
        waiting = background.submit(other.ask, job.run, wait=60, **RISKY)
        one.approver.approve()
        assert waiting.result(timeout=30)["decision"] == "allow"
        assert (job.view()["used"]["actions"], faults(one.environ)) == (31, [])

        [doctor], server, [wrong] = refusals.result()
        assert "set APPROVALS_DATABASE_DIRECT_URL" in server and server in doctor
        assert "must lead to the same database" in wrong
        one.stop()


def test_in_session_mode_it_needs_no_direct_address(serve, postgres, postgres_url):
    with pgbouncer(postgres, "session") as port:
        server = serve(settings={"APPROVALS_DATABASE_URL": postgres_url.replace(f":{postgres.port}/", f":{port}/")})
        assert (Job(server).gets(), faults(server.environ)) == ("allow", [])
        server.stop()
