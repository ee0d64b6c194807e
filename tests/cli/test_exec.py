import json
import os
import pty
import select
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from approvals.adapters.exec.watch import Watch
from approvals.clock import Clock
from tests.commands import APPROVALS, clean_environment
from tests.docs_examples import blocks
from tests.http import Api
from tests.policies import policy
from tests.waiting import eventually

# It ignores SIGTERM, and so does its child. Both hold standard output, so that closes only once both are gone.
STUBBORN = ["sh", "-c", "trap '' TERM; sleep 300 & echo started; wait"]


class Shell:
    def __init__(self, server, home):
        self.server, self.home = server, home
        self.environment = clean_environment(home, APPROVALS_URL=server.url, APPROVALS_TOKEN=server.key)
        self.environment["PATH"] = f"{home}:{self.environment['PATH']}"
        self.install("approvals", f'exec {shlex.join(APPROVALS)} "$@"')

    def install(self, name, script):
        (self.home / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.home / name).chmod(0o755)

    @contextmanager
    def start(self, *words):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {"env": self.environment, "cwd": self.home, "text": True, "start_new_session": True}
        with subprocess.Popen(words, **pipes, **options) as process:
            try:
                yield process
            finally:
                process.terminate()

    def exec(self, *words, stdin=""):
        return self.line(shlex.join(["approvals", "exec", *words]), stdin)

    def line(self, text, stdin=""):
        with self.start("sh", "-c", text) as process:
            output, errors = process.communicate(stdin)
        return process.returncode, output, errors

    def runs(self):
        return Api(self.server.url, self.server.key).get("/v1/runs")["items"]

    def outcomes(self):
        actions = Api(self.server.url, self.server.key).get(f"/v1/runs/{self.runs()[0]['id']}/actions")["items"]
        return [action["outcome"] for action in actions if action["outcome"]]

    def cancel(self):
        Api(self.server.url, self.server.approver.token).post(f"/v1/runs/{self.runs()[0]['id']}/cancel")


@pytest.fixture
def shell(server, tmp_path):
    return Shell(server, tmp_path)


def test_the_job_gets_its_runs_token_and_no_other_secret(shell, server):
    secrets = {"APPROVALS_USER_TOKEN": server.approver.token, "APPROVALS_SECRET_KEY": "s" * 40}
    copies = {"OPENAI_API_KEY": server.key, "HEADER": f"Bearer {server.approver.token}"}
    shell.environment |= {**secrets, **copies, "APPROVALS_DATABASE_URL": "postgresql://a:b@db/c", "OWN": "kept"}
    job = "import os, json, approvals; print(json.dumps([approvals.Client().run().id, dict(os.environ)]))"
    status, output, _ = shell.exec("--", sys.executable, "-c", job)
    run_id, seen = json.loads(output)
    assert [(run["id"], run["stop_reason"]) for run in shell.runs()] == [(run_id, "completed")]
    settings = sorted(name for name in seen if name.startswith("APPROVALS_"))
    assert settings == ["APPROVALS_TASK_ID", "APPROVALS_TOKEN", "APPROVALS_URL"]
    assert (status, seen["OWN"], seen["OPENAI_API_KEY"]) == (0, "kept", seen["APPROVALS_TOKEN"])
    assert not any(secret in output for secret in (server.key, *secrets.values()))


def test_input_output_and_status_pass_through(shell):
    assert shell.exec("sh", "-c", "cat; echo oh >&2; exit 3", stdin="hello") == (3, "hello", "oh\n")
    assert shell.runs()[0]["stop_reason"] == "unhandled_error"
    assert shell.exec("sh", "-c", "kill -PIPE $$")[0] == 128 + signal.SIGPIPE


@pytest.mark.parametrize(("program", "status"), [("no-such-program", 127), ("/", 126)])
def test_a_command_that_cannot_start_is_named_and_did_nothing(shell, program, status):
    result = shell.exec("--effect", "write", "--", program)
    assert (result[0], f"Cannot run {program}" in result[2], shell.outcomes()) == (status, True, ["not_executed"])


def test_a_retry_meets_the_same_run_and_a_completed_task_is_not_run_again(shell):
    assert shell.exec("--task-id", "a", "false")[0] == 1
    assert shell.exec("--task-id", "a", "echo", "ran")[:2] == (0, "ran\n")
    assert shell.exec("--task-id", "a", "echo", "ran")[:2] == (0, "")
    assert len(shell.runs()) == 1


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP"])
def test_signals_reach_the_job(shell, name):
    job = f"import signal as s; s.signal(s.SIG{name}, lambda *_: exit(7)); print(flush=True); input()"
    with shell.start("approvals", "exec", sys.executable, "-c", job) as process:
        process.stdout.readline()
        process.send_signal(signal.Signals[f"SIG{name}"])
        assert process.wait() == 7


def test_a_cancel_ends_the_whole_group_even_if_it_resists(shell):
    with shell.start("approvals", "exec", "--grace", "0.1", *STUBBORN) as process:
        process.stdout.readline()
        shell.cancel()
        assert "cancelled" in process.communicate()[1]
    assert process.returncode == 125


def test_killing_exec_and_its_group_ends_the_job_even_if_it_resists(shell):
    job = "trap 'echo asked' TERM; sleep 0.2; echo started; for n in 1 2 3; do sleep 10 & wait; done; echo survived"
    with shell.start("approvals", "exec", "--grace", "1", "sh", "-c", job) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGKILL)
        assert process.stdout.read() == "asked\n"


def test_revoking_the_token_ends_the_job(shell, server, person):
    run = server.client().run()
    shell.environment["APPROVALS_TOKEN"] = run.token
    with shell.start("approvals", "exec", "--grace", "0.1", *STUBBORN) as process:
        process.stdout.readline()
        person.post(f"/v1/runs/{run.id}/revoke-token")
        assert "no longer accepts" in process.communicate()[1]


def test_a_job_that_meets_a_limit_has_time_to_wind_down(server):
    run = server.client().run()
    with Watch(run) as watch:
        server.client().attach(run.id).finish("needs_help")
        eventually(lambda: watch.reason == "needs_help")
        assert not watch.overdue()


def test_the_deadline_ends_the_job_while_the_service_is_down(shell, server):
    with shell.start("approvals", "exec", "--grace", "0.1", "--max-time", "1s", *STUBBORN) as process:
        process.stdout.readline()
        server.stop()
        assert "deadline" in process.communicate()[1]
    assert process.returncode == 124


def test_what_a_job_leaves_in_the_background_is_ended(shell):
    assert shell.exec("--grace", "0.1", "sh", "-c", "sleep 300 &") == (0, "", "")


def test_nothing_starts_without_a_run(shell):
    shell.environment["APPROVALS_TOKEN"] = "wrong"
    assert shell.exec("echo", "ran")[:2] == (125, "")


def test_the_manuals_job_is_offered_a_grant_at_its_deadline_and_cron_picks_it_up(serve, tmp_path):
    shell = Shell(serve(clock=Clock()), tmp_path)
    nightly, from_cron, _ = blocks("docs/exec.md", "sh")
    shell.install("date", "echo monday")
    shell.install("report", "echo $APPROVALS_TASK_ID; test -e ready || exec sleep 300")
    assert shell.line(from_cron) == (0, "", "")
    assert shell.runs() == []
    with shell.start("sh", "-c", nightly) as process:
        process.stdout.readline()
        shell.server.advance(300)
        assert process.wait() == 124
    (stopped,) = shell.runs()
    assert (stopped["stop_reason"], stopped["needs_grant"]) == ("time_limit", True)
    assert shell.line(from_cron) == (0, "", "")
    assert shell.line(nightly)[:2] == (125, "")
    Api(shell.server.url, shell.server.approver.token).post(f"/v1/runs/{stopped['id']}/decline", reason="Not today")
    assert "Not today" in shell.line(nightly)[2]
    shell.install("date", "echo tuesday")
    shell.server.approver.grant(stopped["id"])
    for task_id in ("backup-monday", "report-sunday"):
        other = shell.server.client().run(task_id=task_id)
        other.finish("needs_help")
        shell.server.advance(1)
        shell.server.approver.grant(other.id)
    (tmp_path / "ready").touch()
    assert [shell.line(from_cron) for _ in range(2)] == [(0, "report-monday\n", ""), (0, "report-sunday\n", "")]
    assert shell.exec("--if-granted", "--task-id", "report-monday", "./report") == (0, "", "")
    assert shell.exec("--if-granted", "--task-id", "backup-monday", "./report") == (0, "backup-monday\n", "")
    assert [run["stop_reason"] for run in shell.runs() if run["parent_id"]] == ["completed"] * 3


@pytest.mark.parametrize(
    ("answer", "status", "output"), [(True, 0, "db1.prod.example.com no token\n"), ("No", 125, "")]
)
def test_the_manuals_command_runs_only_once_approved(shell, server, answer, status, output):
    shell.install("ssh", 'echo "$1 ${APPROVALS_TOKEN:-no token}"')
    with server.approver.answering(lambda card: answer) as cards:
        result = shell.line(blocks("docs/exec.md", "sh")[2])
    (card,) = cards
    assert (result[:2], card["reasons"], card["url"] in result[2]) == (
        (status, output),
        ["production_write", "destructive"],
        True,
    )
    assert card["action"]["arguments"]["command"] == "ssh db1.prod.example.com systemctl restart app"


def test_an_edited_command_runs_instead_unless_it_needs_a_shell_or_is_another_program(shell, server):
    endings = {'echo "new words"': (0, "new words\n"), "echo new | cat": (125, ""), "printf new": (125, "")}
    for command, ending in endings.items():
        with shell.start(*APPROVALS, "exec", "--destination", "elsewhere.test", "--", "echo", "old") as process:
            server.approver.approve(arguments={"command": command}, comment="Safer")
            output, errors = process.communicate()
        assert ((process.returncode, output), command in errors, "Safer" in errors) == (ending, True, True)


def test_a_write_that_times_out_is_unknown_and_its_repeat_waits_for_a_person(shell, server):
    words = ["--task-id", "a", "--destination", "db.example.com", "--timeout", "0.1", "--wait", "0", "sleep", "300"]
    assert [shell.exec(*words)[0], shell.exec(*words)[0]] == [124, 125]
    assert server.approver.approve()["reasons"] == ["ambiguous_retry"]
    assert shell.exec(*words)[0] == 124
    assert shell.outcomes() == ["unknown"] * 2


@pytest.mark.parametrize("in_a_later_run", [False, True])
def test_a_repeat_with_no_operation_goes_to_a_person_and_is_never_skipped(shell, server, in_a_later_run):
    words = ["--task-id", "a", "--destination", "db.example.com", "--wait", "0", "echo", "ran"]
    assert shell.exec(*words)[:2] == (0, "ran\n")
    if in_a_later_run:
        shell.cancel()
        server.approver.grant(shell.runs()[0]["id"])
    assert shell.exec(*words)[:2] == (125, "")
    assert server.approver.approve()["reasons"] == ["repeated_side_effect"]
    assert shell.exec(*words)[:2] == (0, "ran\n")
    assert shell.exec(*words)[:2] == (125, "")


def test_the_policys_timeout_cannot_be_raised(serve, tmp_path):
    shell = Shell(serve(policy(tool_timeout=0.1)), tmp_path)
    assert shell.exec("--effect", "read", "--timeout", "1h", "sleep", "300")[0] == 124
    assert shell.outcomes() == ["failed"]


def test_commands_inside_a_job_share_its_run_and_skip_what_is_done(shell):
    step = "approvals exec --effect write --operation migrate echo migrated"
    assert shell.exec("sh", "-c", f"{step} && {step}")[:2] == (0, "migrated\n")
    assert (len(shell.runs()), shell.outcomes()) == (1, ["succeeded"])


def test_giving_up_on_a_waiting_command_withdraws_its_card(shell, server):
    with shell.start("approvals", "exec", "--task-id", "a", "--environment", "prod", "echo", "ran") as process:
        server.approver.next_card()
        process.terminate()
        assert process.communicate()[0] == ""
    assert [card["status"] for card in server.approver.cards(None)] == ["cancelled"]


def test_the_job_reads_the_terminal_and_obeys_ctrl_z_and_ctrl_c(shell):
    terminal, far_end = pty.openpty()
    login = "import os; os.login_tty(0); os.execlp('bash', 'bash', '--norc', '--noediting', '-i')"
    shell.install("job", 'echo ready; while read -r word; do echo "heard $word"; done')

    def type_until(keys, expected):
        os.write(terminal, keys)
        shown = b""
        while expected not in shown:
            assert select.select([terminal], [], [], 60)[0], shown
            shown += os.read(terminal, 4096)

    with subprocess.Popen([sys.executable, "-c", login], stdin=far_end, env=shell.environment):
        try:
            type_until(b"approvals exec job\n", b"ready")
            type_until(b"one\n", b"heard one")
            type_until(b"\x1a", b"Stopped")
            type_until(b"fg; echo status $?\ntwo\n", b"heard two")
            type_until(b"\x03", b"status 130")
            type_until(b"approvals exec job | cat\n", b"ready")
            type_until(b"three\n", b"heard three")
        finally:
            os.close(terminal)
            os.close(far_end)


def test_a_job_with_a_limit_inside_a_job_is_a_child_that_stops_alone(shell, server):
    step = "approvals exec --effect read echo"
    inner = f"approvals exec --max-actions 1 -- sh -c '{step} one; {step} two'"
    assert shell.exec("sh", "-c", f"{inner}; {step} three")[:2] == (0, "one\nthree\n")
    [run] = shell.runs()
    [child] = Api(server.url, server.key).get(f"/v1/runs?within={run['id']}")["items"]
    assert (child["process"], child["stop_reason"], run["used"]["actions"]) == ("sh", "action_limit", 2)


@pytest.mark.parametrize(("task", "card"), [((), "cancelled"), (("--task-id", "a"), "pending")])
def test_only_a_card_that_stays_open_is_to_be_asked_about_again(shell, server, task, card):
    status, _, errors = shell.exec(*task, "--wait", "0s", "--environment", "prod", "echo", "ran")
    assert (status, [found["status"] for found in server.approver.cards(None)]) == (125, [card])
    assert ("Ask again" in errors, "--task-id" in errors) == (bool(task), not task)


def test_a_command_does_not_reach_a_blocked_file_through_a_link(serve, tmp_path):
    shell = Shell(serve(policy(blocked=["/*/.env"])), tmp_path)
    (tmp_path / ".env").write_text("the secret")
    (tmp_path / "settings").symlink_to(".env")
    status, output, errors = shell.exec("--effect", "read", "cat", "settings")
    assert (status, output, "forbids" in errors) == (125, "", True)
