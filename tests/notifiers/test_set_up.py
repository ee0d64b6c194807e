"""Settings, `approvals slack`, and the manual's examples."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from approvals.notifiers.settings import WEBHOOK_EVENTS

from approvals.errors import SetupError
from approvals.notifiers import check_settings
from approvals.service.installation.served import remember_server
from approvals.service.service import Service
from tests.commands import approvals, clean_environment
from tests.docs_examples import blocks, code_in, table_rows
from tests.fakes.slack.server import SCOPES
from tests.notifiers.channel_setup import WEBHOOK_SECRET, ChannelSetup, slack_settings
from tests.policies import policy

SLACK = {"SLACK_BOT_TOKEN": "xoxb-1", "SLACK_CHANNEL": "C1", "SLACK_APP_TOKEN": "xapp-1"}
WEBHOOK = {"WEBHOOK_URL": "http://127.0.0.1:1/", "WEBHOOK_SECRET": WEBHOOK_SECRET}
SMTP = {"SMTP_HOST": "smtp.example.com", "SMTP_SENDER": "a@example.com"}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (SLACK | {"SLACK_BOT_TOKEN": " "}, "APPROVALS_SLACK_BOT_TOKEN is required"),
        (SLACK | {"SLACK_CHANNEL": ""}, "APPROVALS_SLACK_CHANNEL is required"),
        (SLACK | {"SLACK_APP_TOKEN": ""}, "need APPROVALS_SLACK_APP_TOKEN (Socket Mode) or"),
        (
            SLACK | {"SLACK_BOT_TOKEN": "xapp-hunter2"},
            "APPROVALS_SLACK_BOT_TOKEN must be the token that begins with xoxb-",
        ),
        (WEBHOOK | {"WEBHOOK_SECRET": ""}, "APPROVALS_WEBHOOK_SECRET is required"),
        (WEBHOOK | {"WEBHOOK_SECRET": "hunter2"}, "APPROVALS_WEBHOOK_SECRET must be whsec_"),
        (WEBHOOK | {"WEBHOOK_SECRET": "whsec_c2hvcnQ="}, "at least 24 random bytes"),
        (WEBHOOK | {"WEBHOOK_URL": "ftp://hunter2"}, "APPROVALS_WEBHOOK_URL"),
        (WEBHOOK | {"WEBHOOK_EVENTS": "card.*, run.grunted"}, "run.grunted, which matches none of"),
        (SMTP | {"SMTP_SENDER": "nobody"}, "APPROVALS_SMTP_SENDER must be one email address"),
        (SMTP | {"SMTP_HOST": "smtp.example.com:587"}, "APPROVALS_SMTP_HOST must be a host name"),
        (SMTP | {"SMTP_PASSWORD": "hunter2"}, "set both APPROVALS_SMTP_USERNAME and"),
        (SMTP | {"SMTP_USERNAME": "us", "SMTP_PASSWORD": "hunter2", "SMTP_TLS": "off"}, "in the clear"),
        ({"APPRISE_URLS": "json://127.0.0.1/hunter2, dicsord://1/hunter2"}, "Apprise cannot use (number 2)"),
        ({"APPRISE_URLS": "discord://hunter2"}, "APPROVALS_APPRISE_URLS has a URL that Apprise cannot use (number 1)"),
        ({"APPRISE_URLS": "hunter2"}, "Apprise cannot use (number 1)"),
    ],
)
def test_a_fault_in_the_settings_is_named_and_no_secret_is_quoted(values, message):
    with pytest.raises(SetupError, match=re.escape(message)) as refused:
        check_settings({f"APPROVALS_{name}": value for name, value in values.items()})
    assert "hunter2" not in str(refused.value)


def test_half_filled_settings_stop_the_start(serve):
    with pytest.raises(SetupError, match="APPROVALS_SLACK_BOT_TOKEN is required"):
        serve(settings={"APPROVALS_SLACK_CHANNEL": "C1"})


def test_the_manifest_has_only_the_scopes_that_the_tests_grant_and_can_name_the_server(tmp_path):
    socket = json.loads(approvals("slack", "manifest", home=tmp_path).stdout)
    http = json.loads(
        approvals("slack", "manifest", "--http", home=tmp_path, APPROVALS_PUBLIC_URL="https://a.test/").stdout
    )

    assert socket["oauth_config"]["scopes"] == {"bot": list(SCOPES)}
    assert (socket["settings"]["socket_mode_enabled"], http["settings"]["socket_mode_enabled"]) == (True, False)
    urls = {http["settings"]["interactivity"]["request_url"], http["features"]["slash_commands"][0]["url"]}
    assert urls == {"https://a.test/slack/events"}


def test_check_says_how_to_mend_each_fault(slack, tmp_path):
    slack.workspace.scopes.remove("users:read.email")
    (tmp_path / "policy.toml").write_text(policy(slack_channel=slack.add_channel("payments", joined=False).id))
    faulty = {"APPROVALS_SLACK_APP_TOKEN": "xapp-revoked", "APPROVALS_POLICY": "policy.toml"}
    result = approvals("slack", "check", home=tmp_path, **slack_settings(slack, "socket") | faulty)

    token, scopes, default, payments, app_token = result.stdout.splitlines()
    assert (result.returncode, token[:2], default[:2]) == (1, "ok", "ok")
    assert "Missing users:read.email" in scopes
    assert "/invite @approvals" in payments
    assert "invalid_auth. Copy the token again" in app_token


def test_check_tries_the_channels_of_the_policy_that_was_last_served(slack, tmp_path):
    payments = slack.add_channel("payments", joined=False).id
    (tmp_path / "policy.toml").write_text(policy(slack_channel=payments))
    data = {"APPROVALS_DATA_DIR": str(tmp_path / "data")}
    with Service(data | {"APPROVALS_POLICY": str(tmp_path / "policy.toml")}) as service:
        service.write(remember_server)
    settings = slack_settings(slack, "socket") | data

    result = approvals("slack", "check", home=tmp_path, **settings)
    assert (result.returncode, f"FAULT Channel {payments}" in result.stdout) == (1, True)

    (tmp_path / "data/secret.key").unlink()
    result = approvals("slack", "check", home=tmp_path, **settings)
    assert (result.returncode, "only the default channel" in result.stderr) == (0, True)


def run_in_shell(script, home, **variables):
    environment = clean_environment(home, **variables)
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    return subprocess.run(
        ["bash", "-ec", script], env=environment, cwd=home, capture_output=True, text=True, check=True
    ).stdout


def test_the_manual_s_slack_set_up_passes_its_check_and_leaves_no_message(slack, tmp_path):
    script = blocks("docs/slack.md", "sh")[1]
    for example, real in (("xoxb-…", slack.bot_token), ("xapp-…", slack.app_token), ("C0123456789", slack.channel)):
        script = script.replace(example, real)

    lines = run_in_shell(script, tmp_path, APPROVALS_SLACK_API_URL=slack.api_url).splitlines()
    assert ([line[:2] for line in lines], slack.messages) == (["ok"] * 4, [])


def test_the_manual_s_settings_are_accepted_and_it_lists_every_webhook_event(tmp_path):
    exported = run_in_shell("".join(blocks("docs/notifications.md", "sh")) + "env", tmp_path)

    assert check_settings(dict(line.split("=", 1) for line in exported.splitlines())) == ["webhook", "email", "apprise"]
    listed = code_in(row[0] for row in table_rows("docs/notifications.md", "Webhooks") if len(row) == 2)
    assert listed == set(WEBHOOK_EVENTS)


def test_the_manual_s_receiver_starts_a_granted_job(serve, receiver):
    started = []
    example = {"SECRET": WEBHOOK_SECRET, "start_job": started.append}
    exec(blocks("docs/notifications.md", "python")[0], example)
    setup = ChannelSetup(serve(settings=receiver.settings))
    run = setup.agent.open(task_id="invoice-1042")
    setup.server.advance(600)
    setup.server.approver.grant(run["id"])
    setup.drained("webhook")

    for body, headers in receiver.requests:
        example["receive"](body, headers)
    assert started == ["invoice-1042"]
