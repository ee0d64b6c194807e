"""Whole processes, the interpreter's own start included."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from time import perf_counter

from tests.bench.figures import Figure, at_most, median_ms
from tests.bench.plan import Plan
from tests.bench.servers import free_port, listening
from tests.bench.wire import Connection, expect
from tests.commands import APPROVALS, clean_environment


async def measure(plan: Plan) -> list[Figure]:
    home, count = plan.folder(), plan.size(5, 1)
    await _serve(home)
    bare, package, usage, first, again = await plan.interleave(
        partial(_command, home, count, sys.executable, "-c", "pass"),
        partial(_command, home, count, sys.executable, "-c", "from approvals import Client"),
        partial(_command, home, count, *APPROVALS, "--help"),
        lambda: _serve(plan.folder()),
        partial(_serve, home),
    )
    return [
        Figure("Python doing nothing", bare, "ms"),
        Figure("`from approvals import Client`", package, "ms", at_most(200)),
        Figure("`approvals --help`", usage, "ms", at_most(300)),
        Figure("`approvals serve` until ready, creating its database", first, "s", at_most(2)),
        Figure("`approvals serve` until ready, on an existing one", again, "s", at_most(2)),
    ]


async def _command(home: Path, count: int, *command: str) -> float:
    times = []
    for _ in range(count):
        began = perf_counter()
        subprocess.run(command, cwd=home, env=clean_environment(home), stdout=subprocess.DEVNULL, check=True)
        times.append(perf_counter() - began)
    return median_ms(times)


async def _serve(home: Path) -> float:
    port, began = free_port(), perf_counter()
    with (
        listening([*APPROVALS, "serve", "--port", str(port)], port, home, APPROVALS_DATA_DIR=str(home / "data")),
        await Connection.to(port) as connection,
    ):
        reply = await connection.send("GET", "/readyz")
    expect(reply.status, 200, reply.body)
    return reply.ended_at - began
