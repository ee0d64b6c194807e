"""`approvals slack`."""

import os

import click

from approvals.cli.output import print_json
from approvals.errors import SetupError
from approvals.notifiers import check_slack, slack_manifest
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
    policy = PolicyFile(load_settings(Settings, os.environ).policy).in_force.policy
    faults = check_slack(os.environ, policy)
    for subject, fault in faults.items():
        click.echo(visible_line(f"FAULT {subject}: {fault}" if fault else f"ok    {subject}"))
    if any(faults.values()):
        raise SystemExit(1)
