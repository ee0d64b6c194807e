"""Writing to a terminal, where an agent's text must never act as an escape sequence."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

import click

from approvals.clock import to_datetime
from approvals.values.durations import show_duration
from approvals.values.text import visible_line

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    click.echo("\n".join(table_lines(header, rows)))


def table_lines(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        yield "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()


def print_facts(facts: Mapping[str, object]) -> None:
    """Labels and values in two columns. A list takes a line for each item, and what is empty is left out."""
    width = max(map(len, facts)) + 1
    for label, value in facts.items():
        lines = value if isinstance(value, list) else [value] if value else []
        for number, line in enumerate(lines):
            click.echo(f"{'' if number else label + ':':<{width}}  {visible_line(str(line))}")


def note(text: str) -> None:
    """On standard error, so that standard output can be piped."""
    click.echo(visible_line(text), err=True)


def moment(moment_ms: int | None) -> str | None:
    return None if moment_ms is None else f"{to_datetime(moment_ms):%Y-%m-%dT%H:%M:%SZ}"


def whole_seconds(duration_ms: float) -> str:
    return show_duration(max(0, round(duration_ms / 1000)) * 1000)


def _cell(value: object) -> str:
    text = ", ".join(value) if isinstance(value, list) else "" if value is None else str(value)
    return visible_line(text) or "-"
