"""`policy replay`, as a whole command, on tickets that real agents worked. One in ten had a card.

The policy on trial has a lower limit and a new rule. Memory and processor time are those of the replay's own process.
"""

import asyncio
import json
import subprocess
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
from sqlalchemy import delete

from approvals.service.service import Service
from approvals.store.tables.replays import KeptRequest
from tests.bench import workload
from tests.bench.agents import Agent, approve
from tests.bench.figures import Figure, at_most, ratio, under
from tests.bench.plan import Plan
from tests.bench.servers import POLICY, Server, install
from tests.bench.wire import Connection, expect
from tests.commands import APPROVALS, clean_environment

_AGENTS = 64
_NEW_RULE = '\n[[profiles.default.tools]]\nmatch = "refund"\nask_above_usd = "4.50"\n'


class Timing(NamedTuple):
    actions: int
    seconds: float
    cpu_seconds: float
    megabytes: float


async def measure(plan: Plan) -> list[Figure]:
    home = plan.folder()
    in_force, trial = home / "policy.toml", home / "trial.toml"
    text = POLICY.read_text().replace("[profiles.default]\n", '[profiles.default]\nkeep_requests = "7d"\n')
    in_force.write_text(text)
    trial.write_text(text.replace("max_model_calls = 30", "max_model_calls = 18") + _NEW_RULE)
    async with plan.server(install(home, in_force)) as server:
        await work_tickets(server, plan.size(25_000, 1000))
        quarter = datetime.now(UTC).isoformat(timespec="milliseconds")
        await work_tickets(server, plan.size(100_000, 4000))
        kept = await _figures(plan, server, trial, quarter, "with `keep_requests`")
        # The store is then what it would have been by default, and the agents need not work it all again.
        with Service(server.site.environ) as service:
            service.write(lambda tx: tx.execute(delete(KeptRequest)).close())
        return await _figures(plan, server, trial, quarter, "by default") + kept


async def _figures(plan: Plan, server: Server, trial: Path, quarter: str, label: str) -> list[Figure]:
    short = await _replay(server, trial, "--until", quarter)
    [long] = await plan.interleave(partial(_replay, server, trial))
    expect(long[0].actions, server.site.told.actions, "the actions replayed")
    seconds, memory = [each.seconds for each in long], [each.megabytes for each in long]
    return [
        Figure(f"`policy replay` of {long[0].actions:,} actions, {label}", seconds, "s", under(20)),
        Figure("Its processor time", [each.cpu_seconds for each in long], "s"),
        Figure("Its memory", memory, "MB"),
        ratio(f"That against its memory on {short.actions:,}", memory, [short.megabytes] * len(long), at_most(1.2)),
    ]


async def work_tickets(server: Server, actions: int) -> None:
    """Until the server has allowed that many in all."""

    async def work() -> None:
        with await Agent.of(server) as agent:
            while server.site.told.actions < actions:
                ticket = workload.ticket(agent.rng)
                await agent.open(**ticket.opening)
                for step in ticket.steps:
                    await agent.guarded(step)
                if agent.rng.random() < 0.1:
                    held = await agent.file()
                    with await Connection.to(server.port, server.site.person) as person:
                        await approve(person, held)
                    await agent.settle(held.step, await agent.wait(held))
                await agent.finish()

    await asyncio.gather(*(work() for _ in range(_AGENTS)))


async def _replay(server: Server, trial: Path, *options: str) -> Timing:
    environment = clean_environment(server.site.home, APPROVALS_URL=server.url, APPROVALS_USER_TOKEN=server.site.person)
    command, output = [*APPROVALS, "policy", "replay", trial, "--json", *options], trial.with_suffix(".json")
    began, memory, cpu_seconds = time.perf_counter(), 0, 0.0
    with output.open("w") as file, subprocess.Popen(command, env=environment, stdout=file) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for child in server.process.children():
                    memory = max(memory, child.memory_info().rss)
                    cpu_seconds = sum(child.cpu_times()[:2])
            await asyncio.sleep(0.1)
    seconds = time.perf_counter() - began
    expect(process.returncode, 0)
    report = json.loads(output.read_text())
    expect(report["cards_gained"]["actions"] > 0, True, "the new rule asks")
    return Timing(report["actions"], seconds, cpu_seconds, memory / 1e6)
