"""Stopping a server that is in use."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from urllib3.exceptions import HTTPError

from approvals.service.auditing.check import check_log
from tests.cli.runner import started
from tests.http import Api
from tests.ops.probes import RISKY, get
from tests.policies import policy
from tests.waiting import eventually


@pytest.mark.both_databases
def test_sigterm_under_load_answers_every_write_that_it_made_and_every_waiter(serve, tmp_path):
    server = serve(policy(max_actions=1_000_000))
    server.stop()
    allowed = []
    with started("serve", "--port", 0, home=tmp_path, **server.environ) as process, ThreadPoolExecutor(8) as agents:
        url = process.expect(r"Serving on (\S+)")
        agent = Api(url, server.key)
        run = agent.open()

        def work():
            with suppress(HTTPError):
                while True:
                    allowed.append(agent.ask(run)["action_id"])

        waiter = agents.submit(agent.ask, run, "deploy", wait=60, **RISKY)
        eventually(lambda: Api(url, server.approver.token).get("/v1/cards")["items"])
        workers = [agents.submit(work) for _ in range(6)]
        eventually(lambda: len(allowed) > 100)
        process.terminate()
        assert waiter.result(timeout=30)["decision"] == "pending"
        assert (process.wait(), [worker.result() for worker in workers]) == (0, [None] * 6)
        assert "ERROR" not in process.stdout.read()

    server.start()
    agent = Api(server.url, server.key)
    assert agent.run(run)["used"]["actions"] == len(set(allowed))
    server.approver.approve()
    assert agent.ask(run, "deploy", **RISKY)["decision"] == "allow"
    assert server.service.read(check_log).flaws == []


def test_during_the_delay_it_is_not_ready_but_still_decides(server, tmp_path):
    server.stop()
    with started("serve", "--port", 0, home=tmp_path, **server.environ, APPROVALS_SHUTDOWN_DELAY="10m") as process:
        url = process.expect(r"Serving on (\S+)")
        assert get(f"{url}/readyz").status == 200
        process.terminate()
        eventually(lambda: get(f"{url}/readyz").json().get("code") == "shutting_down")
        agent = Api(url, server.key)
        assert agent.ask(agent.open())["decision"] == "allow"


def test_a_request_that_never_ends_cannot_keep_the_server_from_stopping(serve):
    server = serve(settings={"APPROVALS_SHUTDOWN_GRACE": "1s"})
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as slow:
        head = f"POST /v1/runs HTTP/1.1\r\nAuthorization: Bearer {server.key}\r\nExpect: 100-continue\r\n"
        slow.sendall(f"{head}Host: x\r\nContent-Length: 9\r\n\r\n".encode())
        assert b"100 Continue" in slow.recv(1000)
        server.stop()
        assert b" 503 " in slow.recv(1000)
    server.start()
    assert Api(server.url, server.key).get("/v1/runs")["items"] == []
