"""The `approvals` command. A subcommand's module is loaded only when it runs, so help and hooks start at once."""

import gc
import importlib
import sys
from types import ModuleType
from typing import Any

import click

from approvals.client.errors import ApprovalsError
from approvals.errors import Refusal, SetupError

# Each subcommand is the object `command` in the module of the same name.
COMMANDS = {
    "serve": "Run the server.",
    "demo": "Try it out: a real server on scratch data, with a sample agent.",
    "cards": "List, show, approve and deny cards.",
    "standing": "List and revoke standing approvals, and what is remembered.",
    "runs": "List, show, cancel and grant runs.",
    "budgets": "List, show and top up shared budgets.",
    "report": "Show where the budget goes.",
    "keys": "Manage agent keys.",
    "connections": "Manage the credentials that the server uses for agents.",
    "users": "Manage people and their tokens.",
    "policy": "Check, explain and draft policies.",
    "slack": "Set up and test the Slack app.",
    "exec": "Run a job, or a single command, under a budget.",
    "ssh": "Run one command through an SSH connection.",
    "mcp": "Put a budget in front of an MCP server.",
    "hook": "Put Claude Code under a budget.",
    "audit": "Export and verify the audit log.",
    "secret": "Replace the installation's secret.",
    "db": "Back up, restore, move and purge the stored data.",
    "doctor": "Check the installation, and say how to mend what is wrong.",
}
# These run beside an agent, so the client-only distribution has them too.
AGENT_COMMANDS = {"exec", "ssh", "mcp", "hook"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        if cmd_name not in AGENT_COMMANDS:
            _require_server(cmd_name)
        command: click.Command = _load(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (ApprovalsError, Refusal, SetupError) as error:
            raise click.ClickException(str(error)) from None
        except UnicodeEncodeError as error:
            unreadable = error.object[error.start : error.end]
            raise click.ClickException(f"{unreadable!a} is not valid {error.encoding} text") from None


def _load(name: str) -> ModuleType:
    """What an import makes lasts as long as the process. Looking for garbage in it takes a third of a start."""
    if name in sys.modules or not gc.isenabled():
        return importlib.import_module(name)
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def _require_server(name: str) -> None:
    from approvals.distributions import require_server  # Too slow to load on every call of a hook.

    try:
        require_server(f"`approvals {name}`")
    except ImportError as error:
        raise click.ClickException(str(error)) from None


def _version(ctx: click.Context, option: click.Parameter, asked: bool) -> None:
    if asked:
        from approvals.distributions import installed

        click.echo(f"{ctx.info_name}, version {installed()[0].version}")
        ctx.exit()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version", is_flag=True, is_eager=True, expose_value=False, callback=_version, help="Show the version and exit."
)
def main() -> None:
    """A finite budget for every AI-agent run, with a person asked only about the exceptions."""
