"""`audit verify`, as a whole process, on two exports of a log that real traffic wrote, and on the live log.

The rate is of the command's own function, called here, which leaves out the time that Python takes to start.
"""

import re
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from approvals.audit.files import read_export
from approvals.audit.verify import verify
from tests.bench.agents import guarded_calls
from tests.bench.figures import Figure, at_least, at_most, ratio
from tests.bench.plan import Plan
from tests.bench.servers import Installation, Server
from tests.bench.wire import expect
from tests.commands import APPROVALS, clean_environment


class Check(NamedTuple):
    events: int
    seconds: float
    megabytes: float


async def measure(plan: Plan) -> list[Figure]:
    async with plan.server() as server:
        exports = [await _export(server, calls) for calls in plan.size((2000, 20_000), (0, 2000))]
    sides = [partial(_verify, server.site, *file) for file in ([exports[0]], [exports[1]], [])]
    short, long, live, rates = await plan.interleave(*sides, partial(_rate, exports[1]))
    expect(long[0].events >= 2 * server.site.told.actions, True, "each guarded call leaves at least two events")
    memory = [[check.megabytes for check in checks] for checks in (long, short)]
    events = f"{long[0].events:,} events"
    return [
        Figure("`audit verify FILE`, apart from starting", rates, "events a second", at_least(50_000)),
        Figure(f"`audit verify FILE` on {events}, the whole process", [check.seconds for check in long], "s"),
        Figure(f"Its memory on {events}", memory[0], "MB"),
        ratio(f"That against its memory on {short[0].events:,}", *memory, at_most(1.1)),
        Figure(f"`audit verify` on the live {events}, decrypting and summing", [each.seconds for each in live], "s"),
    ]


async def _export(server: Server, calls: int) -> Path:
    site = server.site
    while site.told.actions < calls:
        await guarded_calls(server, 64, 0.5)
    path = site.home / f"{calls}.jsonl"
    with path.open("wb") as file:
        environment = clean_environment(site.home, **site.environ)
        subprocess.run([*APPROVALS, "audit", "export"], env=environment, stdout=file, check=True)
    return path


async def _rate(export: Path) -> float:
    began = time.perf_counter()
    with export.open(encoding="utf-8-sig", errors="replace") as file:
        verdict = verify(read_export(file), None, ())
    expect(verdict.flaws, [])
    return verdict.events / (time.perf_counter() - began)


async def _verify(site: Installation, *file: Path) -> Check:
    command, environment = [*APPROVALS, "audit", "verify", *file], clean_environment(site.home, **site.environ)
    began, memory = time.perf_counter(), 0
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        while process.status() != psutil.STATUS_ZOMBIE:
            memory = max(memory, process.memory_info().rss)
            time.sleep(0.005)
        seconds, said = time.perf_counter() - began, process.communicate()[0]
    expect(process.returncode, 0, said)
    return Check(int(re.match(r"Verified ([\d,]+)", said)[1].replace(",", "")), seconds, memory / 1e6)
