"""Which runs a report, a list or a suggestion is drawn from: the options, and the dates in words."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

import click

from approvals.service.queries.run_filters import TAG_PREFIX
from approvals.values.tags import COMMON_TAGS, split_tag

F = TypeVar("F", bound=Callable[..., None])


def _options(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def add(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def _tags(_context: click.Context, _option: click.Parameter, typed: tuple[str, ...]) -> dict[str, str]:
    try:
        tags = {TAG_PREFIX + name: value for name, value in map(split_tag, typed)}
    except ValueError as fault:
        raise click.BadParameter(str(fault)) from None
    if len(tags) < len(typed):
        raise click.BadParameter("names one tag twice, and a run has only one value of each")
    return tags


def window_words(since: datetime, until: datetime) -> str:
    return f"from {since:%Y-%m-%d %H:%M} until {until:%Y-%m-%d %H:%M} UTC"


days_option = click.option("--days", metavar="N", help="How many days to cover.  [default: 30]")
window_options = _options(
    click.option("--period", metavar="NAME", help="this-week, last-week, this-month or last-month, in UTC."),
    click.option("--since", metavar="WHEN", help="A date or a time, in UTC unless it names a zone."),
    click.option("--until", metavar="WHEN", help="A date, which is included, or a time."),
    click.option("--profile", metavar="NAME", help="Only this profile's runs."),
)
# `tags` holds query parameters.
tag_options = _options(
    click.option("--tag", "tags", metavar="NAME=VALUE", multiple=True, callback=_tags, help="Only runs with this tag."),
    *(click.option(f"--{tag.replace('_', '-')}", metavar="NAME", help=f"As --tag {tag}=NAME.") for tag in COMMON_TAGS),
    click.option("--untagged", metavar="NAMES", help="Only runs that lack these tags, separated by commas."),
    click.option("--key", metavar="NAME", help="Only this key's runs."),
    click.option("--owner", metavar="EMAIL", help="Only the runs of keys that this person owned."),
    click.option("--shadow/--no-shadow", default=None, help="Only shadow runs, or only enforced ones."),
)
