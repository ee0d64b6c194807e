"""The options that choose which runs a report or a suggestion is drawn from."""

from collections.abc import Callable
from typing import TypeVar

import click

F = TypeVar("F", bound=Callable[..., None])

_OPTIONS = [
    click.option("--days", metavar="N", help="How many days to cover.  [default: 30]"),
    click.option("--since", metavar="WHEN", help="A date or a time, in UTC unless it names a zone."),
    click.option("--until", metavar="WHEN", help="A date, which is included, or a time.  [default: today]"),
    click.option("--profile", metavar="NAME", help="Only this profile."),
]


def window_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
