"""What the commands that run an agent have in common."""

import signal
import sys

import click

from approvals import Client
from approvals.values.durations import SECOND_MS, parse_duration
from approvals.values.text import visible_line

# Exit statuses, as timeout(1) uses them.
OUT_OF_TIME, REFUSED = 124, 125

profile_option = click.option("--profile", default="default", show_default=True, help="The profile to open a run of.")
purpose_option = click.option("--purpose", help="What approvers are told that the run is for.")
task_option = click.option("--task-id", help="Names the work, so that starting again meets the same budget.")


class Seconds(click.ParamType[float]):
    name = "duration"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_duration(value) / SECOND_MS
        except ValueError as fault:
            self.fail(str(fault), param, ctx)


def say(message: str) -> None:
    click.echo(f"approvals: {visible_line(message)}", err=True)


def command_client() -> Client:
    """The client for `exec` and `ssh`, which gives up soon in an outage and prints the link of each card."""
    return Client(retry_for=3, persist_for=10, on_pending=lambda card: say(f"Waiting for {card['url']}"))


def exit_on_sigterm() -> None:
    """By default SIGTERM ends the process at once, and a card that it waits on would not be withdrawn."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
