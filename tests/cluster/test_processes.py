"""`approvals serve` with several workers, and commands that change the database under a running server."""

import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import urllib3

from tests.commands import APPROVALS, approvals, clean_environment
from tests.http import Api
from tests.waiting import eventually


@contextmanager
def two_workers(server, home):
    command = [*APPROVALS, "serve", "--port", "0", "--workers", "2"]
    environment = clean_environment(home, **server.environ)
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(url.rpartition(":")[2]))) == 0


def health_while_frozen(process, url):
    """Each freeze is short, since the process may be holding a row that the other needs in order to start."""
    os.kill(process.pid, signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    try:
        return urllib3.PoolManager(timeout=1, retries=False).request("GET", f"{url}/healthz").json()
    except urllib3.exceptions.TimeoutError:
        return None
    finally:
        os.kill(process.pid, signal.SIGCONT)


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_second_worker_serves_and_ends_with_the_first(server, tmp_path, ending):
    with two_workers(server, tmp_path) as (first, url):
        Api(url, server.key).open()
        assert eventually(lambda: health_while_frozen(first, url), seconds=90) == {"status": "ok"}
        first.send_signal(ending)
        assert first.wait() == (0 if ending == signal.SIGTERM else -signal.SIGKILL)
        eventually(lambda: not is_listening(url))


def test_several_workers_on_sqlite_are_refused(tmp_path):
    result = approvals("serve", "--port", "0", "--workers", "2", home=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert "SQLite serves one process" in result.stderr


@pytest.mark.both_databases
def test_halting_a_key_from_the_command_line_wakes_its_waiting_agent(server, agent, tmp_path):
    with ThreadPoolExecutor() as background:
        waiting = background.submit(agent.ask, agent.open(), wait=60, effect="write", environment="production")
        server.approver.next_card()
        assert approvals("keys", "halt", "test-agent", home=tmp_path, **server.environ).returncode == 0
        assert waiting.result(timeout=30)["reason"] == "cancelled"
