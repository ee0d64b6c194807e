import re
import shlex
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import urllib3

from approvals.resources import DEFAULT_POLICY
from tests.cli.runner import Shell, started
from tests.commands import approvals
from tests.http import Api
from tests.policies import policy
from tests.waiting import eventually

FEW_OPEN_FILES = ("sh", "-c", 'ulimit -Sn 64 && exec "$@"', "sh")


def test_serve_needs_no_set_up_and_other_commands_learn_its_address_and_policy(tmp_path):
    (tmp_path / "mine.toml").write_text(policy().replace("default", "mine"))
    shell = Shell(APPROVALS_DATA_DIR=str(tmp_path / "data"))
    with started("serve", "--port", 0, "--policy", "mine.toml", home=tmp_path, **shell.variables) as server:
        url = server.expect(r"http://\S+")
        setup_link = server.expect(r"http://\S+/setup/\S+")
        assert urllib3.request("GET", setup_link).status == 200

        created = shell.run("keys create bot --profile mine")
        assert created.stderr == ""
        assert Api(url, created.stdout.strip()).open(profile="mine")["status"] == "running"
        shell.out("users add ada@example.com --role approver")
        assert shell.out("users invite ada@example.com").startswith(f"{url}/invitation/")
        elsewhere = Shell(**shell.variables, APPROVALS_PUBLIC_URL="https://approvals.example.com")
        assert elsewhere.out("users invite ada@example.com").startswith("https://approvals.example.com/invitation/")

        server.send_signal(signal.SIGINT)
        assert (server.wait(), server.stdout.read()) == (0, "")


def test_serve_outgrows_a_low_limit_on_open_files_and_answers_its_waiters_on_sigterm(tmp_path):
    shell = Shell(APPROVALS_DATA_DIR=str(tmp_path / "data"))
    key = shell.out("keys create bot").strip()
    with (
        started("serve", "--port", 0, home=tmp_path, before=FEW_OPEN_FILES, **shell.variables) as server,
        ExitStack() as idle,
        ThreadPoolExecutor(1) as background,
    ):
        url = server.expect(r"http://\S+")
        for _ in range(100):
            idle.enter_context(socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))))
        agent = Api(url, key)
        run = agent.open()
        waiter = background.submit(agent.ask, run, max_cost_usd="99", wait=60)
        eventually(lambda: agent.get(f"/v1/runs/{run['id']}/actions")["items"])

        server.terminate()
        assert waiter.result()["decision"] == "pending"
        assert server.wait() == 0
    assert not (tmp_path / "data/approvals.db-wal").exists()


def test_a_port_that_is_taken_is_a_one_line_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = approvals("serve", "--port", taken.getsockname()[1], home=tmp_path)
    assert result.returncode == 1
    assert re.fullmatch(r"Error: cannot listen on 127.0.0.1 port \d+: Address already in use.*\n", result.stderr)


def test_a_blank_host_is_refused_and_not_taken_for_every_interface(tmp_path):
    assert "--host must be" in Shell(APPROVALS_DATA_DIR=str(tmp_path)).error("serve --port 0 --host ' '")


def test_serve_never_drops_the_last_policy_for_the_shipped_one_unless_told_to(tmp_path):
    (mine := tmp_path / "my policy.toml").write_text(policy())
    data = {"APPROVALS_DATA_DIR": str(tmp_path / "data")}

    def policy_served(*options):
        with started("serve", "--port", 0, *options, home=tmp_path, **data) as server:
            return server.expect(r"Policy: (.*)")

    policy_served("--policy", mine.name)
    refused = approvals("serve", "--port", 0, home=tmp_path, **data)
    keep, change = map(shlex.split, re.findall(r"`(.*?)`", refused.stderr))
    assert (refused.returncode, keep) == (1, ["--policy", str(mine)])
    assert refused.stderr.removeprefix("Error: ").strip() in Shell(**data).run("doctor").stdout
    assert "would refuse" not in Shell(**data).run("doctor", *keep).stdout

    assert policy_served(*change) == policy_served() == str(DEFAULT_POLICY)
    assert "would refuse" not in Shell(**data).run("doctor").stdout
