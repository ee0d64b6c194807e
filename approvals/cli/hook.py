"""`approvals hook`: the hook for Claude Code, which runs a tool unless its hook refuses in time."""

import os
import sys
from pathlib import Path

import click

from approvals import ApiError, Client, Unavailable
from approvals.adapters.claude_code import answering, settings
from approvals.adapters.claude_code.hook import check_profile
from approvals.cli.agent_options import Seconds, profile_option

_url = click.option("--url", help="The service's address, if not APPROVALS_URL.")
_wait = click.option("--wait", type=Seconds(), default="5m", show_default=True, help="How long to wait for a person.")
_settings = click.option(
    "--settings",
    "path",
    type=click.Path(dir_okay=False, path_type=Path),
    default=lambda: Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json",
    help="The settings file, if not ~/.claude/settings.json.",
)


@click.group(invoke_without_command=True)
@_url
@profile_option
@_wait
@click.option("--standby", is_flag=True, hidden=True)
@click.pass_context
def command(context: click.Context, url: str | None, profile: str, wait: float, standby: bool) -> None:
    """Put Claude Code under a budget. Start with `approvals hook install`.

    Without a subcommand, it answers the hook event on standard input.
    """
    if context.invoked_subcommand is None:
        if sys.stdin.isatty():
            raise click.UsageError("Claude Code runs this command. To set that up, run `approvals hook install`.")
        (answering.stand_by if standby else answering.answer_own_event)(answering.Options(url, profile, wait))
    elif any(context.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE for name in context.params):
        raise click.UsageError(f"Put the options after `{context.invoked_subcommand}`.")


@command.command()
@_settings
@_url
@profile_option
@_wait
@click.option("--gateway", is_flag=True, help="Send model calls through the service, so that the budget covers them.")
def install(path: Path, url: str | None, profile: str, wait: float, gateway: bool) -> None:
    """Add the hook to Claude Code's settings. The rest of them stay as they are."""
    url = Client(url, token="unused").url
    unchecked = _try_profile(url, profile)
    changed = settings.install(path, url, profile.strip().lower(), wait, gateway=gateway)
    click.echo(f"{'Installed the hook in' if changed else 'The hook is already in'} {path}.")
    click.echo(f"Start Claude Code with APPROVALS_TOKEN set to an agent key of {url}.")
    if not settings.is_metered(path):
        click.echo("Model spend is not metered. To meter it, add --gateway.")
    elif not gateway:
        click.echo("Model calls still go through the gateway. To end that, uninstall the hook and install it again.")
    if unchecked:
        click.echo(f"The profile was not checked. {unchecked}", err=True)
    if os.environ.get("APPROVALS_USER_TOKEN"):
        click.echo("Unset APPROVALS_USER_TOKEN first: with it, Claude Code could approve its own cards.", err=True)


def _try_profile(url: str, profile: str) -> str | None:
    """Returns why the profile could not be checked, if so. Settings are often written before the key exists."""
    if not os.environ.get("APPROVALS_TOKEN", "").strip():
        return "APPROVALS_TOKEN is not set."
    try:
        check_profile(Client(url, timeout=2, retry_for=0), profile)
    except (Unavailable, ApiError) as error:
        return str(error)
    return None


@command.command()
@_settings
def uninstall(path: Path) -> None:
    """Remove the hook. It takes out of Claude Code's settings only what `install` put in."""
    click.echo(f"{'Removed the hook from' if settings.uninstall(path) else 'The hook is not in'} {path}.")
