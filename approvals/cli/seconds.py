"""A length of time as an option's value."""

import click

from approvals.enforcer.durations import SECOND_MS, parse_duration


class Seconds(click.ParamType[float]):
    name = "duration"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_duration(value) / SECOND_MS
        except ValueError as fault:
            self.fail(str(fault), param, ctx)
