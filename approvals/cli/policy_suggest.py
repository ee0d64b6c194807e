"""`approvals policy suggest`."""

import click

from approvals.cli.output import note
from approvals.cli.policy_replay import report_lines, run_replay
from approvals.cli.remote import fetch
from approvals.cli.window import days_option, window_options
from approvals.values.text import counted


@click.command("suggest")
@days_option
@window_options
@click.option("--take", metavar="IDS", multiple=True, help="Make these suggestions too, by the ids in a draft.")
@click.option("--skip", metavar="IDS", multiple=True, help="Leave these out, though they only tighten.")
@click.option("--replay/--no-replay", default=True, help="Replay a draft that changes anything.  [default: replay]")
def suggest_command(take: tuple[str, ...], skip: tuple[str, ...], replay: bool, **options: str | None) -> None:
    """Redraft the policy from recorded runs. It needs an admin's APPROVALS_USER_TOKEN.

    What only tightens is changed in place, and what would loosen anything waits for --take. Nothing is applied.
    """
    suggestion = fetch("/v1/policy/suggestion", options | {"take": ",".join(take), "skip": ",".join(skip)})
    click.echo(suggestion["toml"].encode(), nl=False)
    note(f"Drafted from {counted(suggestion['runs'], 'ended run')}, with the reasons at the end. Nothing was applied.")
    if replay and any(change["taken"] for change in suggestion["changes"]):
        click.echo("\n".join(["", *report_lines(*run_replay(suggestion["toml"], options))]), err=True)
