"""The command that `make bench` runs."""

import asyncio
import gc
import importlib
import json
import tempfile
import time
import traceback
from pathlib import Path

import click
import uvloop

from approvals.cli.process import raise_open_files_limit
from tests.bench import chart, machine
from tests.bench.figures import HEADER, Figure
from tests.bench.peers import running
from tests.bench.plan import Plan
from tests.bench.scenarios import NAMES
from tests.bench.servers import ROOT

_SCENARIO_LIMIT_S = 600
_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command(epilog=f"Scenarios: {', '.join(NAMES)}.")
@click.argument("names", nargs=-1, type=click.Choice(NAMES), metavar="[SCENARIO]...")
@click.option("--quick", is_flag=True, help="One short round at small sizes. Its figures are only a guide.")
@click.option("--json", "json_file", type=_FILE, help="Also write every sample here.")
@click.option("--chart", "chart_file", type=_FILE, help="Also draw us against the peers here, as SVG.")
@click.option("--peers", "environment", type=Path, default=ROOT / ".venv-peers", help="The peers' environment.")
def main(
    names: tuple[str, ...], quick: bool, json_file: Path | None, chart_file: Path | None, environment: Path
) -> None:
    """Measure the named scenarios, or all, and print a Markdown table. Data goes under TMPDIR: keep that on a disk.

    A missed target is reported. Only a wrong answer or a crash fails the command.
    """
    for file in (json_file, chart_file):
        if file and not file.parent.is_dir():
            raise click.UsageError(f"there is no folder {file.parent}")
    raise_open_files_limit()
    installed = running.installed(environment)
    conditions = [machine.describe(), running.describe(installed)] + ["A quick run, at small sizes."] * quick
    click.echo(" ".join(conditions) + f"\n\n{HEADER}")
    results, flushes = {}, []
    for name in (name for name in NAMES if name in names or not names):
        with tempfile.TemporaryDirectory(prefix="approvals-bench-") as scratch:
            flushes.append(machine.fsync_ms(Path(scratch)))
            results[name] = _run(name, Plan(Path(scratch), installed, quick))
            flushes.append(machine.fsync_ms(Path(scratch)))
    disk = Figure("The disk: one append and fsync, before and after each scenario", flushes, "ms")
    click.echo(disk.row())
    if json_file:
        scenarios = {name: found and [figure.document() for figure in found] for name, found in results.items()}
        document = {"conditions": conditions, "fsync": disk.document(), "scenarios": scenarios}
        json_file.write_text(json.dumps(document, indent=1) + "\n")
    if chart_file:
        chart_file.write_text(chart.draw([figure for found in results.values() for figure in found or ()]))
    if failed := [name for name, figures in results.items() if figures is None]:
        raise click.ClickException(f"these scenarios failed: {', '.join(failed)}")


def _run(name: str, plan: Plan) -> list[Figure] | None:
    began = time.monotonic()
    try:
        scenario = importlib.import_module(f"tests.bench.scenarios.{name}")
        gc.collect()
        gc.freeze()  # Or the collector's walks over all that is imported would be timed too.
        figures = uvloop.run(asyncio.wait_for(scenario.measure(plan), _SCENARIO_LIMIT_S))
    except Exception:
        traceback.print_exc()
        click.echo(f"| {name} | | | **failed** |")
        return None
    click.echo("\n".join(figure.row() for figure in figures))
    click.echo(f"({name} took {time.monotonic() - began:.0f} s)", err=True)
    return figures


main(prog_name="python -m tests.bench")
