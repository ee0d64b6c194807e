"""`approvals doctor`."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest
from sqlalchemy import create_engine, inspect

from approvals.service.installation.served import remember_server
from approvals.service.notifications.channels import register_channels
from tests.cli.runner import Shell
from tests.ops.probes import IN_PRODUCTION
from tests.policies import policy
from tests.web.visitor import signed_in


def troubles(environ, level="fault"):
    result = Shell(**environ).run("doctor --json")
    findings = json.loads(result.stdout)
    assert result.exit_code == any(one["level"] == "fault" for one in findings)
    return [f"{one['subject']}: {one['text']}" for one in findings if one["level"] == level]


@pytest.fixture
def sound(server):
    signed_in(server)
    return server.environ | IN_PRODUCTION


@pytest.mark.both_databases
def test_a_sound_installation_passes(sound):
    assert "0 faults, 0 warnings." in Shell(**sound).out("doctor --strict")


def test_each_wrong_setting_is_named_and_no_value_is_shown(sound):
    for changed, expected in [
        ({"APPROVALS_DATABSE_URL": "hunter2"}, "Did you mean APPROVALS_DATABASE_URL?"),
        ({"APPROVAL_SLACK_BOT_TOKEN": "hunter2"}, "Did you mean APPROVALS_SLACK_BOT_TOKEN?"),
        ({"approvals_gateway_wait": "hunter2"}, "Did you mean APPROVALS_GATEWAY_WAIT?"),
        ({"APPROVALS_METRICS_TOKEN": "hunter2"}, "APPROVALS_METRICS_TOKEN must have at least 16"),
        ({"APPROVALS_APPRISE_URLS": "discord://hunter2"}, "APPROVALS_APPRISE_URLS has a URL that Apprise cannot"),
        ({"APPROVALS_TRUSTED_PROXIES": "*"}, "APPROVALS_TRUSTED_PROXIES must be addresses"),
        ({"APPROVALS_WEBHOOK_URL": "https://hunter2.example.com"}, "APPROVALS_WEBHOOK_SECRET is required"),
        ({"APPROVALS_PUBLIC_URL": "hunter2"}, "APPROVALS_PUBLIC_URL must be a URL"),
        ({"APPROVALS_SECRET_KEY": "hunter2" * 3}, "another secret"),
        ({"APPROVALS_POLICY": "/missing.toml"}, "/missing.toml: No such file"),
    ]:
        [fault] = troubles(sound | changed)
        assert expected in fault
        assert "hunter2" not in fault


def test_an_address_that_is_unsafe_or_unreachable_is_a_warning(sound):
    for changed, expected in [
        ({"APPROVALS_PUBLIC_URL": ""}, "only on this machine"),
        ({"APPROVALS_PUBLIC_URL": "http://approvals.example.com"}, "in the clear"),
        ({"APPROVALS_TRUSTED_PROXIES": ""}, "Set APPROVALS_TRUSTED_PROXIES"),
    ]:
        [warning] = troubles(sound | changed, "warning")
        assert expected in warning
    assert Shell(**sound | changed).run("doctor --strict").exit_code == 1


def test_the_command_that_it_gives_mends_a_file_that_is_open_to_others(server, sound):
    data = Path(sound["APPROVALS_DATA_DIR"])
    for path in (data, data / "secret.key", data / "approvals.db", server.policy_path):
        path.chmod(0o777)
    faults = troubles(sound)
    assert len(faults) == 4
    for fault in faults:
        subprocess.run(shlex.split(fault.split("`")[1]), check=True)
    assert troubles(sound) == []


def test_it_finds_cards_that_nobody_could_answer_in_the_policy_that_was_served(server):
    server.service.write(remember_server)
    server.add_key("nightly", ["gone"])
    others = policy(approvers=["finance"]).replace("default", "refunds")
    server.policy_path.write_text(policy(others, quorum={"production_write": 2}))
    environ = server.environ | {"APPROVALS_POLICY": ""}
    assert [fault.split(". ")[0] for fault in troubles(environ)] == [
        "admin: No admin has signed in",
        "approvers: default has a quorum of 2, but only 1 can answer",
        "approvers: Nobody can answer the cards of refunds",
        "keys: nightly may open gone, which the policy does not have",
    ]
    Shell(**environ).out("users add ada@example.com --role approver --group finance")
    assert not any(fault.startswith("approvers") for fault in troubles(environ))


def test_a_quorum_that_escalation_meets_is_only_a_warning(server, sound):
    Shell(**sound).out("users set approver@example.com --group ops")
    Shell(**sound).out("users add ada@example.com --role approver --group leads")
    for quorum, level, words in [(2, "warning", "and 2 once escalated"), (3, "fault", "2 can answer once escalated")]:
        server.policy_path.write_text(
            policy(approvers=["ops"], escalate_to=["leads"], escalate_after="1m", quorum={"production_write": quorum})
        )
        [trouble] = [one for one in troubles(sound, level) if one.startswith("approvers")]
        assert words in trouble
        assert bool(troubles(sound)) == (level == "fault")


def test_it_knows_the_servers_channels_without_their_settings(server):
    assert "Only an open page" in Shell(**server.environ).run("doctor").stdout
    server.service.write(register_channels, {"webhook": frozenset({"run.stopped"})})
    printed = Shell(**server.environ).run("doctor").stdout
    assert ("last ran with: webhook." in printed, "Only an open page" in printed) == (True, False)


def test_looking_creates_nothing(tmp_path, postgres_url):
    environ = {"APPROVALS_DATA_DIR": str(tmp_path / "data")}
    assert "there is no database" in troubles(environ)[0]
    assert "start the server once" in troubles(environ | {"APPROVALS_DATABASE_URL": postgres_url})[0]
    assert list(tmp_path.iterdir()) == []
    engine = create_engine(postgres_url)
    assert inspect(engine).get_table_names() == []
    engine.dispose()


def test_a_lost_secret_is_reported_and_not_replaced(server):
    secret = server.service.context.settings.secret_file
    secret.unlink()
    assert "the secret is missing" in troubles(server.environ)[0]
    assert not secret.exists()
