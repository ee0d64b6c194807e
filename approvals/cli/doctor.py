"""`approvals doctor`."""

import os
from dataclasses import asdict

import click

from approvals.cli.checks import examine
from approvals.cli.output import json_option, print_json
from approvals.values.text import counted, visible_line

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command("doctor")
@click.option("--policy", metavar="FILE", help="[default: APPROVALS_POLICY, or the one that was last served]")
@click.option("--strict", is_flag=True, help="Fail on a warning too.")
@json_option
def command(policy: str | None, strict: bool, as_json: bool) -> None:
    """Check the installation. It says how to mend what is wrong.

    Run it as the server's user, with its settings. It changes nothing, and contacts only the database.
    """
    findings = list(examine({**os.environ, "APPROVALS_POLICY": policy} if policy else os.environ))
    faults, warnings = (sum(finding.level == level for finding in findings) for level in ("fault", "warning"))
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        for finding in findings:
            level = click.style(f"{finding.level:<8}", fg=_COLOURS[finding.level])
            click.echo(f"{level} {finding.subject:<11} {visible_line(finding.text)}")
        click.echo(f"\n{counted(faults, 'fault')}, {counted(warnings, 'warning')}.")
    if faults or (strict and warnings):
        raise click.exceptions.Exit(1)
