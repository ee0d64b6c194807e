"""`approvals policy history`."""

from dataclasses import asdict

import click

from approvals.cli.local import open_service
from approvals.cli.output import json_option, moment, print_json, print_table
from approvals.service.permissions.callers import Operator
from approvals.service.queries.policy_history import policy_history, policy_text


@click.command("history")
@click.argument("version", required=False)
@json_option
def history_command(version: str | None, as_json: bool) -> None:
    """List past policies, or print one. The one in force comes first."""
    with open_service() as service:
        if version is not None:
            text = service.read(policy_text, Operator(), version)
            return print_json({"text": text}) if as_json else click.echo(text, nl=False)
        changes = service.read(policy_history, Operator())
    if as_json:
        return print_json([asdict(change) for change in changes])
    rows = [[one.version, moment(one.at_ms), one.server, one.path, one.why] for one in changes]
    return print_table(["VERSION", "IN FORCE FROM", "SERVER", "FILE", "WHY"], rows)
