import json
import subprocess
import sys
from pathlib import Path

import pytest

from approvals.service.auditing.checkpoint import make_checkpoint
from tests.audit.logs import BUILD, audit, by_the_reference_verifier, exported, index_of, sql, text_of, work
from tests.commands import approvals, clean_environment
from tests.docs_examples import blocks
from tests.notifiers.receivers import Receiver
from tests.waiting import eventually


def test_the_manuals_commands_verify_an_export_and_need_no_installation_to_do_it(server, tmp_path):
    work(server)
    *on_the_server, last = blocks("docs/audit.md", "sh")[0].splitlines()
    for line in on_the_server:
        _, _, name, _, file = line.partition("#")[0].split()
        (tmp_path / file).write_text(audit(server.environ, name).stdout)
    environment = clean_environment(tmp_path, PATH=f"{Path(sys.executable).parent}:/usr/bin:/bin")
    printed = subprocess.check_output(["sh", "-c", last], cwd=tmp_path, env=environment, text=True)

    assert printed.startswith("Verified 24 events in 4 chains, and 2 checkpoints.\n")
    assert "covers 24 events" in printed
    assert "Not checked: the runs' figures" in printed
    assert "who signed it" not in printed
    assert sorted(path.name for path in tmp_path.iterdir()) == ["audit.jsonl", "audit.pub", "checkpoint.jsonl"]


def test_the_reference_verifier_agrees_with_ours(server, tmp_path):
    work(server)
    make_checkpoint(server.service)
    done = approvals("audit", "export", "--details", home=tmp_path, **server.environ)
    (tmp_path / "log").write_text(done.stdout, encoding="utf-8")
    key = audit(server.environ, "public-key").stdout.strip()
    assert by_the_reference_verifier(tmp_path / "log", key) == "signed\n"


@pytest.mark.both_databases
def test_the_live_check_passes_and_then_fails_at_an_edited_row(server):
    run_id = work(server)[1]
    sound = audit(server.environ, "verify")
    assert (sound.exit_code, "figures agree" in sound.stdout, "Pass a --checkpoint" in sound.stdout) == (0, True, True)
    sql(server, "UPDATE events SET kind = 'card.approved' WHERE chain = ? AND number = 5", run_id)
    edited = audit(server.environ, "verify")
    assert (edited.exit_code, f"FAILED: event 5 of {run_id} was altered" in edited.stdout) == (1, True)


def test_an_export_as_people_save_it_still_verifies_and_says_that_its_key_is_its_own(server, tmp_path):
    work(server, 1)
    lines = [json.dumps(line, sort_keys=True) + " " for line in exported(server, details=True)]
    (tmp_path / "log").write_bytes(("\ufeff" + "\r\n".join([*lines, "", ""])).encode())
    done = audit({}, "verify", tmp_path / "log")
    assert (done.exit_code, "Not checked: who signed it" in done.stdout) == (0, True)
    typed_key = f" {json.loads(lines[0])['public_key'].upper()}\r\n"
    assert audit({}, "verify", "-", "--public-key", typed_key, stdin="\n".join(lines)).exit_code == 0
    for key, status in [(typed_key, 0), ("0" * 64, 1), (lines[0], 2)]:
        (tmp_path / "audit.pub").write_bytes(f"\ufeff{key}".encode())
        assert audit({}, "verify", tmp_path / "log", "--public-key", tmp_path / "audit.pub").exit_code == status


def test_bad_input_is_refused_with_its_cause_and_stays_text(server, tmp_path):
    lines, empty = exported(server), tmp_path / "empty"
    empty.touch()
    hostile = [*lines[:2], lines[index_of(lines, "admin", 1)] | {"chain": "\x1b[2J"}]
    for arguments, stdin, cause in [
        ([], "", "the file is empty"),
        ([], text_of(lines).encode("utf-16"), "not from a UTF-8 audit export"),
        ([], text_of(lines)[:-20], f"line {len(lines)}: it is cut short"),
        ([], text_of(hostile), "[2J is in its place"),
        (["--public-key", ""], text_of(lines), "must be the 64 hex digits"),
        (["--checkpoint", empty], text_of(lines), "holds no checkpoint"),
        (["--checkpoint", __file__], text_of(lines), "line 1: it is not a checkpoint"),
    ]:
        done = audit({}, "verify", "-", *arguments, stdin=stdin)
        assert done.exit_code != 0
        assert cause in done.output
        assert "\x1b" not in done.output


@pytest.mark.parametrize("name", ["verify", "export", "public-key", "checkpoint"])
def test_on_the_wrong_machine_no_empty_log_is_made_up(tmp_path, name):
    done = audit({"APPROVALS_DATA_DIR": str(tmp_path / "data")}, name)
    assert (done.exit_code, "there is no database" in done.stderr, [*tmp_path.iterdir()]) == (1, True, [])


def test_a_checkpoint_goes_out_once_for_each_change_and_the_saved_webhook_verifies(serve, tmp_path):
    with Receiver() as receiver:
        server = serve(settings=receiver.settings | {"APPROVALS_WEBHOOK_EVENTS": "audit.*"})
        make_checkpoint(server.service)
        make_checkpoint(server.service)
        work(server, 1)
        make_checkpoint(server.service)
        eventually(lambda: 2 in [event["data"]["number"] for event in receiver.events])
        server.stop()
    assert sorted(event["data"]["number"] for event in receiver.events) == [1, 2]
    (tmp_path / "hooks").write_text(json.dumps(receiver.events[0], indent=2) + "\n" + json.dumps(receiver.events[1]))
    assert "Kept checkpoint 2, " in audit(server.environ, "verify", "--checkpoint", tmp_path / "hooks").stdout


def test_no_secret_and_no_argument_reaches_an_export_even_with_details(server, agent):
    secret = "sk-ant-api03-" + "Zx9" * 15
    run = agent.open(task_id="nightly", purpose=secret)
    fields = {"destination": f"https://prod.example.com/?token={secret}", "arguments": {"to": {"whom": "Hildegard"}}}
    server.approver.deny(agent.ask(run, f"call {secret}", **BUILD | fields)["card"], secret)
    agent.post(f"/v1/runs/{run['id']}/finish", note=secret)
    server.approver.grant(run["id"], reason=secret)
    printed = audit(server.environ, "export", "--details").stdout
    assert '"name":"call ' in printed
    assert not [word for word in (secret, "Hildegard", server.key) if word in printed]
