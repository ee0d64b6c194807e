"""`approvals slack`."""

import os
from pathlib import Path

import click

from approvals.cli.output import note, print_json
from approvals.errors import SetupError, Unavailable
from approvals.notifiers import check_slack, slack_manifest
from approvals.service.installation.ownership import has_database, open_as_it_is
from approvals.service.installation.served import last_served
from approvals.service.policy_file import PolicyFile
from approvals.settings import Settings, load_settings
from approvals.values.text import visible_line


@click.group("slack")
def command() -> None:
    """Set up and test the Slack app."""


@command.command()
@click.option("--http", is_flag=True, help="Have Slack post to APPROVALS_PUBLIC_URL instead of using Socket Mode.")
def manifest(http: bool) -> None:
    """Print the app's manifest. Paste it into Slack."""
    public_url = load_settings(Settings, os.environ).public_url if http else None
    if public_url and not public_url.startswith("https://"):
        raise SetupError("Slack posts only to HTTPS: set APPROVALS_PUBLIC_URL to the server's https:// address")
    print_json(slack_manifest(public_url))


@command.command()
def check() -> None:
    """Test the tokens, scopes and channels. It posts a message in each channel, and deletes it."""
    policy = PolicyFile(_policy_path()).in_force.policy
    faults = check_slack(os.environ, policy)
    for subject, fault in faults.items():
        click.echo(visible_line(f"FAULT {subject}: {fault}" if fault else f"ok    {subject}"))
    if any(faults.values()):
        raise SystemExit(1)


def _policy_path() -> Path:
    """The server may have been given its policy with --policy, which this shell's settings do not show."""
    settings = load_settings(Settings, os.environ)
    if "policy" in settings.model_fields_set or not has_database(settings):
        return settings.policy
    try:
        with open_as_it_is(os.environ) as store, store.reading() as db:
            served = last_served(db)
    except (SetupError, Unavailable) as error:
        note(f"Note: only the default channel is checked. To check a policy's too, set APPROVALS_POLICY. {error}")
        return settings.policy
    return served.policy_path if served else settings.policy
