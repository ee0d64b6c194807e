"""SSH connections, against a real OpenSSH server. A risky command is only ever judged: nobody approves its card."""

import logging
import os
import signal
from base64 import b64decode
from contextlib import suppress

import psutil
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from approvals.clock import frozen_clock
from approvals.connections.ssh.output import BoundedOutput, masks_for_key
from approvals.service.connections.inputs import NewConnection
from approvals.service.connections.manage import change_connection
from approvals.service.inputs import parse
from approvals.service.permissions.callers import Operator
from approvals.testing import TestServer
from tests.cli.runner import Shell
from tests.commands import approvals
from tests.connections.leaks import all_that_is_kept_or_shown
from tests.connections.ssh_server import key_pair
from tests.http import Api
from tests.policies import policy
from tests.ports import refusing_url
from tests.waiting import eventually

RULES = """
[[profiles.default.tools]]
match = "web1 ssh"
where = { command = "*# briefly" }
timeout = "2s"

[[profiles.default.tools]]
match = "web1 ssh"
where = { command = "*# asks" }
ask = true
"""
FAULTS = {
    "impostor": "wrong_host_key",
    "other-type": "wrong_host_key",
    "locked": "secret_refused",
    "down": "upstream_unreachable",
}


@pytest.fixture(scope="module")
def server(sshd):
    text = policy(RULES, connections=["web1", "live", "judged", "moved", *FAULTS], max_actions=1000)
    with TestServer(text, clock=frozen_clock(), scheduler=False) as server, refusing_url() as nowhere:
        closed_port = int(nowhere.rpartition(":")[2])
        sshd.connect(server, "web1")
        sshd.connect(server, "unlisted")
        sshd.connect(server, "moved")
        sshd.connect(server, "live", environment="production")
        sshd.connect(server, "impostor", host=key_pair())
        sshd.connect(server, "other-type", host=key_pair(ec.generate_private_key(ec.SECP256R1())))
        sshd.connect(server, "locked", user=key_pair())
        # Nothing listens for these two, so no sample command can run.
        sshd.connect(server, "down", port=closed_port)
        sshd.connect(server, "judged", port=closed_port, environment="production")
        yield server


class Job:
    def __init__(self, server):
        self.agent, self.person = Api(server.url, server.key), Api(server.url, server.approver.token)
        self.run = self.agent.open()
        self.path = f"/v1/runs/{self.run['id']}"

    def ssh(self, command, to="web1", *, wait=0, key=None, **fields):
        return self.agent.post(f"{self.path}/ssh?wait={wait}", key, connection=to, command=command, **fields)

    def actions(self):
        return self.agent.get(f"{self.path}/actions")["items"]

    def outcomes(self):
        return [action["outcome"] for action in self.actions()]

    def cancel(self):
        self.person.send("POST", f"{self.path}/cancel", {})


@pytest.fixture
def job(server):
    yield (job := Job(server))
    job.cancel()


def test_a_command_runs_with_no_terminal_input_or_agent_and_its_output_and_status_come_back(job, server):
    line = 'echo "é $SSH_TTY$SSH_AUTH_SOCK$DISPLAY|"; cat; printf "\\377" >&2; exit 3'
    result = job.ssh(line, to=" Web1")["result"]

    assert (result["exit_status"], result["stdout"], result["error"]) == (3, {"text": "é |\n"}, None)
    assert b64decode(result["stderr"]["base64"]) == b"\xff"
    assert job.ssh("true")["result"]["outcome"] == "succeeded"
    seen = [(action["name"], action["outcome"], action["remote_state"]) for action in job.actions()]
    assert seen == [("web1 ssh", "failed", "exit 3"), ("web1 ssh", "succeeded", "exit 0")]
    assert job.agent.refused(f"/v1/actions/{job.actions()[0]['id']}/settle", outcome="not_executed")["status"] == 403


@pytest.mark.parametrize(
    ("command", "reasons"),
    [
        ("uptime; df -h | tail -n 3", None),
        ("systemctl status nginx && journalctl -u nginx -n 50 --no-pager", None),
        ("docker ps > /tmp/seen; grep -c error /var/log/app.log", None),
        ("systemctl restart nginx", ["production_write", "destructive"]),
        ("./migrate.sh", ["production_write"]),
        ("echo on > settings.conf", ["production_write"]),
        ("curl -X POST localhost:8080/flush", ["production_write"]),
        ("cd /srv && rm -rf app", ["production_write", "destructive"]),
        ("echo 'never closed", ["production_write", "destructive"]),
    ],
)
def test_in_production_only_a_command_that_is_known_to_read_goes_unasked(job, command, reasons):
    answer = job.ssh(command, to="judged", justification="To mend it.")

    assert (answer["card"]["reasons"] if "card" in answer else None) == reasons
    assert answer["decision"] == ("pending" if reasons else "allow")


def test_an_approval_is_one_run_however_often_its_request_is_repeated(job, server, tmp_path, background):
    line = f"echo ran >> {tmp_path}/log; until [ -e {tmp_path}/go ]; do sleep 0.02; done # asks"
    server.approver.approve(job.ssh(line, key="k")["card"], comment="Only this once.")
    first = background(job.ssh, line, key="k")
    eventually((tmp_path / "log").exists)

    assert job.ssh(line, key="k")["reason"] == "held"
    (tmp_path / "go").touch()
    assert (first.result()["result"]["exit_status"], first.result()["comment"]) == (0, "Only this once.")
    assert job.ssh(line, key="k")["reason"] == "already_done"
    assert job.ssh(line)["decision"] == "pending"
    assert (tmp_path / "log").read_text() == "ran\n"


def test_an_approvers_edit_is_what_runs_and_only_once(job, server, tmp_path, background):
    asked, edited = f"echo asked >> {tmp_path}/log # asks", f"echo edited >> {tmp_path}/log"
    card = job.ssh(asked, key="k")["card"]
    copies = [background(job.ssh, asked, key="k", wait=30) for _ in range(3)]
    server.approver.approve(card, arguments={"command": edited})

    (made,) = [copy.result() for copy in copies if copy.result()["decision"] == "allow"]
    assert (made["result"]["command"], made["arguments"]) == (edited, {"command": edited})
    assert job.ssh(asked, key="k")["reason"] == "edited"
    assert (tmp_path / "log").read_text() == "edited\n"


@pytest.mark.parametrize(("name", "code"), FAULTS.items())
def test_a_server_that_is_not_the_pinned_one_or_is_away_runs_nothing(job, server, tmp_path, name, code):
    result = job.ssh(f"touch {tmp_path}/ran", to=name)["result"]

    assert (result["error"], result["exit_status"], job.outcomes()) == (code, None, ["not_executed"])
    assert not (tmp_path / "ran").exists()
    assert result["message"].removesuffix(" Nothing was run.") in Shell.beside(server).error("connections check", name)


def test_what_may_not_be_sent_is_refused_by_its_cause(job, server):
    assert "does not list the connection unlisted" in job.ssh("true", to="unlisted")["message"]
    assert job.agent.refused(f"{job.path}/ssh", connection="absent", command="true")["code"] == "unknown_connection"
    leaking = job.agent.refused(f"{job.path}/ssh", connection="web1", command=f"echo {server.key}")
    assert leaking["code"] == "token_in_request"


@pytest.mark.parametrize("error", ["timeout", "cancelled", "upstream_broke_off"])
def test_a_command_that_is_cut_in_the_middle_is_unknown(job, sshd, tmp_path, background, error):
    line = f"echo begun; touch ~/marker; echo $$ > {tmp_path}/pid; exec sleep 20" + " # briefly" * (error == "timeout")
    signals_before = (sshd.home / "log").read_text().count("session_signal_req")
    running = background(job.ssh, line)
    pid = int(eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))
    if error == "cancelled":
        job.cancel()
    elif error == "upstream_broke_off":
        psutil.Process(pid).parent().kill()  # This one session of the test's own sshd.
        os.kill(pid, signal.SIGTERM)

    result = running.result()["result"]
    assert (result["error"], job.outcomes()) == (error, ["unknown"])
    assert "may have taken effect" in result["message"]
    if os.geteuid() == 0 and error != "upstream_broke_off":
        # OpenSSH hears the request to end it, but signals no session of root's.
        eventually(lambda: (sshd.home / "log").read_text().count("session_signal_req") > signals_before)
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
    eventually(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie", 10)
    if error == "timeout":
        assert result["stdout"]["text"].startswith("begun")
        assert job.ssh(line)["card"]["reasons"] == ["ambiguous_retry"]


def test_a_failed_write_to_production_may_be_partly_done(job, server, tmp_path):
    line = f"touch ~/marker; ls {tmp_path}/absent"
    server.approver.approve(job.ssh(line, to="live")["card"])

    assert job.ssh(line, to="live")["result"]["outcome"] == "unknown"


def test_a_new_environment_counts_from_the_next_command(job, server, sshd):
    assert job.ssh("./absent.sh", to="moved")["result"]["exit_status"] == 127
    fields = {"name": "moved", "ssh": sshd.address(), "host_key": sshd.host.public, "environment": "production"}
    server.service.write(change_connection, Operator(), parse(NewConnection, fields), None)

    assert job.ssh("./absent.sh", to="moved")["card"]["reasons"] == ["production_write"]


def test_a_long_command_is_read_to_its_end_and_sent_whole(job):
    line = f"printf %s {'x' * 30_000} | wc -c"

    assert job.ssh(line)["result"]["stdout"]["text"] == "30000\n"
    assert job.ssh(f"{line}; ./migrate.sh", to="judged")["card"]["reasons"] == ["production_write"]


def test_long_output_loses_its_middle_and_the_command_still_finishes(job):
    result = job.ssh("seq 1 600000")["result"]

    text, left_out = result["stdout"]["text"], result["stdout"]["left_out"]
    assert (result["exit_status"], text[:4], text[-7:], left_out) == (0, "1\n2\n", "600000\n", 4_088_895 - 2**20)
    assert f"[{left_out:,} bytes left out]" in text


def test_no_cut_in_the_output_leaves_a_piece_of_the_key_or_of_a_character():
    key = key_pair().private
    line, masks = key.splitlines()[3], masks_for_key(key)
    for size in range(0, 2400, 7):
        output = BoundedOutput(200)
        for piece in ("é" * (size % 50), line, "-" * size, line, "é" * (size % 47)):
            output.add(piece.encode())
        shown = output.shown(masks, is_whole=True)
        assert (line[:4] in shown.text, line[-4:] in shown.text, shown.base64) == (False, False, None)


def test_the_private_key_is_masked_in_an_echo_and_is_nowhere_in_clear(job, server, sshd, caplog):
    caplog.set_level(logging.DEBUG)
    (sshd.home / "left-behind").write_text(sshd.user.private)
    answer = job.ssh("cat ~/left-behind; sed -n 4p ~/left-behind >&2")
    checked = Shell.beside(server).out("connections check web1")

    assert ("*" * 64 in answer["result"]["stdout"]["text"], "Signed in to" in checked) == (True, True)
    everything = str(answer) + checked + all_that_is_kept_or_shown(server, "web1") + caplog.text
    assert [line for line in sshd.user.private.splitlines()[1:-2] if line in everything] == []
    events = Shell.beside(server).out("audit export --details").splitlines()
    assert any("action.allowed" in event and '"connection":"web1"' in event.replace("\\", "") for event in events)


def test_more_commands_at_once_than_sshd_lets_sign_in_all_run(job, background):
    answers = [background(job.ssh, f"echo {number}") for number in range(16)]

    assert [answer.result()["result"]["stdout"]["text"] for answer in answers] == [f"{n}\n" for n in range(16)]


class TestTheCommand:
    @pytest.fixture
    def ssh(self, server, tmp_path):
        variables = {"APPROVALS_URL": server.url, "APPROVALS_TOKEN": server.key}
        return lambda *words, **options: approvals("ssh", *words, home=tmp_path, **variables, **options)

    def test_it_passes_on_output_and_status_and_keeps_each_word_one_argument(self, ssh):
        done = ssh("web1", "--", "sh", "-c", 'printf "%s|" "$@"; echo oh >&2; exit 7', "-", "a b", "$HOME")

        assert (done.returncode, done.stdout, done.stderr) == (7, "a b|$HOME|", "oh\n")

    def test_a_task_may_run_one_command_again_and_skips_only_a_named_operation(self, server, sshd):
        shell = Shell(APPROVALS_URL=server.url, APPROVALS_TOKEN=server.key)
        for more in ("", "", "--operation once", "--operation once"):
            shell.out(f"ssh -n --task-id chores --wait 0 {more} web1 --", "echo ran >> ~/chores")

        assert (sshd.home / "chores").read_text() == "ran\n" * 3

    def test_what_it_does_not_run_has_a_status_and_a_cause(self, server, tmp_path):
        shell = Shell(APPROVALS_URL=server.url, APPROVALS_TOKEN=server.key)
        causes = {"impostor": "not the pinned one", "absent": "no connection named", "judged": "nobody answered"}
        for name, cause in causes.items():
            done = shell.run(f"ssh -n --wait 0 {name} -- ./migrate.sh")
            assert (done.exit_code, cause in done.stderr) == (125, True), done.stderr

    def test_it_does_not_drop_input_unseen(self, ssh, tmp_path):
        done = ssh("web1", "--", f"cat > {tmp_path}/settings", stdin="port = 80")

        assert (done.returncode, "input is not passed on" in done.stderr) == (2, True)
        assert not (tmp_path / "settings").exists()

    def test_it_waits_for_a_person_and_says_what_they_changed(self, ssh, server, background):
        waiting = background(ssh, "web1", "--", "echo mine # asks")
        server.approver.approve(arguments={"command": "echo theirs"}, comment="This is enough.")

        done = waiting.result()
        assert (done.returncode, done.stdout) == (0, "theirs\n")
        assert "changed the command to `echo theirs`" in done.stderr and "This is enough." in done.stderr
