"""Replacing the installation's secret."""

from pathlib import Path

import pytest

from approvals.audit.signing import Signer
from approvals.errors import SetupError
from approvals.keyring import Keyring
from approvals.service.auditing.rows import all_checkpoints
from approvals.service.connections.opening import open_connection
from approvals.service.installation.secret_files import read_or_create_secret
from tests.audit.logs import by_the_reference_verifier, checkpoint, exported, flaws, sql, text_of, work
from tests.cli.runner import Shell
from tests.http import Api
from tests.ops.probes import RISKY
from tests.web.visitor import Visitor, link_for, signed_in

FIRST, SECOND = "the-first-secret-of-all", "the-second-secret-of-all"
BUILD = {"effect": "write", "destination": "builds.example.com", "operation": "build-7", "arguments": {"n": 7}}


def secret_file(server):
    return Path(server.environ["APPROVALS_DATA_DIR"], "secret.key")


@pytest.mark.both_databases
def test_work_carries_on_through_two_rotations_under_a_running_server(server, agent):
    shell = Shell.beside(server)
    shell.out("connections add shop --url api.shop.example", stdin="the-shops-key")
    run = agent.open(task_id="nightly")
    agent.settle(agent.ask(run, "build", **BUILD), reference="b-1")
    card = agent.ask(run, "deploy", **RISKY)["card"]
    secrets = {secret_file(server).read_text()}
    for _ in range(2):
        shell.out("secret rotate")
        secrets.add(secret_file(server).read_text())
        assert agent.open(task_id="nightly")["id"] == run["id"]
    server.approver.approve(card)
    server.stop()
    server.start()

    assert agent.ask(run, "deploy", **RISKY)["decision"] == "allow"
    assert agent.ask(run, "build", **BUILD)["reference"] == "b-1"
    assert server.service.read(open_connection, "shop").secret == "the-shops-key"
    assert "Every event decrypts" in shell.out("audit verify")
    listed = shell.out("secret list")
    assert (len(secrets), listed.count("\n"), listed.count("in force")) == (3, 4, 1)
    assert not any(secret.strip() in listed for secret in secrets)


def test_what_the_old_secret_could_have_made_no_longer_admits_anyone(server, agent):
    used, unused = agent.open(task_id="a"), agent.open(task_id="b")
    Api(server.url, used["token"]).ask(used)
    visitor, link, stranger = signed_in(server), link_for(server), Visitor(server)
    old_form = {"csrf_token": stranger.csrf_token(), "email": "a@example.com", "password": "wrong"}
    Shell.beside(server).out("secret rotate")

    for run in (used, unused):
        refusal = Api(server.url, run["token"]).refused(f"/v1/runs/{run['id']}/finish")
        assert (refusal["code"], "secret was rotated" in refusal["detail"]) == ("invalid_token", True)
    assert not visitor.signed_in
    assert visitor.post(link, follow=False).status_code != 303
    assert "out of date" in stranger.http.post(f"{server.url}/sign-in", old_form).text
    assert signed_in(server).signed_in
    assert Api(server.url, agent.open(task_id="a")["token"]).ask(used, "other")["decision"] == "allow"


def test_the_log_verifies_across_the_change_with_the_new_key_alone(server, tmp_path):
    shell = Shell.beside(server)
    work(server, 1)
    old_key, old_kept, old_log = shell.out("audit public-key").strip(), checkpoint(server), exported(server)
    shell.out("secret rotate")
    work(server, 1)
    new_key, new_kept, log = shell.out("audit public-key").strip(), checkpoint(server), exported(server, details=True)

    assert flaws(old_log, old_key, old_kept) == flaws(log, new_key, old_kept) == flaws(log, None, new_kept) == []
    for refusal in (flaws(log, old_key), flaws(log, None, old_kept)):
        assert f"{new_key}, which it says replaced yours" in refusal[0]
    assert flaws([log[0] | {"former_keys": [[new_key, 0, ""], *log[0]["former_keys"]]}, *log[1:]], new_key)
    (tmp_path / "log").write_text(text_of(log), encoding="utf-8")
    assert by_the_reference_verifier(tmp_path / "log", new_key) == "signed\n"


@pytest.mark.parametrize(("replaces", "found"), [(False, "signed with another key"), (True, "signed again")])
def test_a_checkpoint_that_the_old_secret_signs_afterwards_is_refused(server, replaces, found):
    work(server, 1)
    checkpoint(server)
    leaked = Signer(Keyring(secret_file(server).read_text().strip()))
    signed = server.service.read(lambda db: [None, *all_checkpoints(db)])
    Shell.beside(server).out("secret rotate")
    forged = leaked.checkpoint(signed[-2 if replaces else -1], 1, [])
    sql(server, "DELETE FROM checkpoints WHERE number >= ?", forged.number)
    row = (forged.number, forged.at_ms, forged.previous, forged.heads_hash, forged.signature, "[]")
    sql(server, "INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?)", *row)
    assert found in flaws(exported(server))[0]


@pytest.mark.both_databases
def test_a_server_without_the_next_secret_does_nothing_until_it_has_it(serve):
    server = serve(settings={"APPROVALS_SECRET_KEY": FIRST})
    agent = Api(server.url, server.key)
    run = agent.open(task_id="nightly")
    assert "APPROVALS_NEXT_SECRET_KEY" in Shell.beside(server).error("secret rotate")
    Shell.beside(server, APPROVALS_NEXT_SECRET_KEY=SECOND).out("secret rotate")

    refusal = agent.send("POST", "/v1/runs", {"task_id": "nightly"})
    assert (refusal.status, refusal.json()["code"]) == (503, "secret_rotated")
    assert agent.send("GET", "/readyz").status == 503
    server.stop()
    with pytest.raises(SetupError, match="has been rotated"):
        server.start()
    server.environ["APPROVALS_NEXT_SECRET_KEY"] = SECOND
    server.start()
    assert agent.open(task_id="nightly")["id"] == run["id"]
    back = Shell.beside(server, APPROVALS_SECRET_KEY=SECOND, APPROVALS_NEXT_SECRET_KEY=FIRST)
    assert "in use before" in back.error("secret rotate")


@pytest.mark.parametrize("had_committed", [False, True])
def test_an_interrupted_rotation_is_finished_by_the_next(server, agent, had_committed):
    shell, file = Shell.beside(server), secret_file(server)
    run, old = agent.open(task_id="nightly"), file.read_text()
    new = read_or_create_secret(file.with_name("secret.key.next"))
    if had_committed:
        shell.out("secret rotate")
        file.rename(file.with_name("secret.key.next"))
        file.write_text(old)
    assert agent.open(task_id="nightly")["id"] == run["id"]
    shell.out("secret rotate")
    assert (file.read_text().strip(), shell.out("secret list").count("\n")) == (new, 3)
    assert not file.with_name("secret.key.next").exists()


def test_events_that_a_clock_dated_after_the_rotation_still_decrypt(server):
    server.advance(3 * 24 * 3600)
    work(server, 1)
    shell = Shell.beside(server)
    shell.out("secret rotate")
    assert "Every event decrypts" in shell.out("audit verify")


def test_a_backup_of_a_rotated_installation_restores_and_holds_no_old_secret(server, tmp_path):
    work(server, 1)
    shell, old = Shell.beside(server), secret_file(server).read_bytes().strip()
    shell.out("secret rotate")
    shell.out("db backup", tmp_path / "backup")
    restored = Shell(APPROVALS_DATA_DIR=str(tmp_path / "new"))
    restored.out("db restore", tmp_path / "backup")
    assert "Every event decrypts" in restored.out("audit verify")
    assert old not in (tmp_path / "backup").read_bytes()


@pytest.mark.parametrize(("content", "said"), [(None, "secret is missing"), (b"\xff\xfe\x00", "is not text")])
def test_a_missing_or_damaged_secret_file_is_named_and_left_as_it_is(server, content, said):
    server.stop()
    file = secret_file(server)
    file.write_bytes(content) if content else file.unlink()
    assert said in Shell.beside(server).error("keys list")
    assert (file.read_bytes() if file.exists() else None) == content
