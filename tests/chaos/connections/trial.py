"""Writes through a connection while its servers are broken. It has an installation of its own."""

import asyncio
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

import aiohttp

from approvals.service.connections.inputs import NewConnection
from approvals.service.connections.manage import add_connection
from approvals.service.inputs import parse
from approvals.service.people_and_keys import keys, people
from approvals.service.permissions.callers import Operator
from approvals.service.service import Service
from tests.chaos.cluster import PATIENCE_S, Node, WallClock
from tests.chaos.connections.checker import Allowed, findings, read_allowed
from tests.chaos.connections.load import POLICY, Load, Logs, Shop
from tests.chaos.faults import DAY_MS, Faults
from tests.chaos.journal import Journal
from tests.chaos.replicated import Replicated
from tests.fakes.upstream import authority
from tests.waiting import eventually

AGENTS = 16
WRITES_BETWEEN_FAULTS = 25
_SHOWN = 5


@dataclass
class Trial:
    logs: Logs
    allowed: list[Allowed]
    faults: list[str]
    server_log: str

    def findings(self):
        faults = [line for line in self.server_log.splitlines() if "Traceback" in line]
        return findings(self.logs, self.allowed) | ({"server_faults": faults} if faults else {})


@contextmanager
def trial(database, folder, *, seed, faults, longest_fault_s):
    logs, wall_clock = Logs(), WallClock()
    (folder / "policy.toml").write_text(POLICY)
    authority().cert_pem.write_to_path(folder / "ca.pem")
    environ = {"APPROVALS_DATA_DIR": str(folder / "data"), "APPROVALS_POLICY": str(folder / "policy.toml")}
    with ExitStack() as parts:
        postgres = parts.enter_context(Replicated()) if database == "postgresql" else None
        environ |= {"APPROVALS_DATABASE_URL": postgres.plain_url} if postgres else {}
        tokens = _install(environ, parts.enter_context(Shop(logs, Random(seed))).url)
        served = environ | {"APPROVALS_OUTBOUND_CA_FILE": str(folder / "ca.pem")}
        served |= {"APPROVALS_DATABASE_URL": postgres.url} if postgres else {}
        nodes = [Node(served, wall_clock, folder / "servers.log") for _ in range(2 if postgres else 1)]
        for node in nodes:
            parts.callback(node.kill)
            node.start()
        striker = Faults(environ, Journal(), nodes, wall_clock, postgres, Random(seed), longest_fault_s)
        struck = asyncio.run(_storm(nodes, logs, tokens, seed, striker, faults))
        wall_clock.step(max(wall_clock.offsets_ms) - wall_clock.offsets_ms[-1] + 2 * DAY_MS)
        with suppress(AssertionError):
            eventually(lambda: not findings(logs, read_allowed(environ)).get("wrong_outcomes"))
        yield Trial(logs, read_allowed(environ), struck, (folder / "servers.log").read_text())


def _install(environ, url):
    with Service(environ) as service:
        shop = parse(NewConnection, {"name": "shop", "url": url, "environment": "production"})
        service.write(add_connection, Operator(), shop, "the-key-of-the-shop")
        approver = parse(people.NewUser, {"email": "ann@example.com", "role": "approver"})
        service.write(people.add_user, Operator(), approver)
        key = service.write(keys.create_key, Operator(), parse(keys.NewKey, {"name": "agent"}))
        return key, service.write(people.create_user_token, Operator(), approver.email)


async def _storm(nodes, logs, tokens, seed, striker, faults):
    async def more_writes():
        goal = len(logs.arrivals) + WRITES_BETWEEN_FAULTS
        async with asyncio.timeout(PATIENCE_S):
            while len(logs.arrivals) < goal:
                await asyncio.sleep(0.01)

    struck = []
    async with aiohttp.ClientSession() as http, asyncio.TaskGroup() as background:
        load = Load(http, nodes, logs, *tokens, seed)
        for work in [load.approver, *[load.agent] * AGENTS]:
            background.create_task(work())
        for _ in range(faults):
            await more_writes()
            struck.append(await asyncio.to_thread(striker.strike))
        await more_writes()
        load.calm.set()
    return struck


def run_connection_trial(database, **size):
    """It returns what `run_trial` does."""
    folder = Path(tempfile.mkdtemp(prefix="approvals-chaos-"))
    with trial(database, folder, **size) as done:
        found = done.findings()
    counts = {"faults": len(done.faults), "writes that the API received": len(done.logs.arrivals)}
    counts |= {"allowed by a card": sum(bool(action.shown) for action in done.allowed)}
    counts |= sorted(Counter(str(action.outcome) for action in done.allowed).items())
    lines = ["\n    ".join([f"  FAILED {check} ({len(each)}):", *each[:_SHOWN]]) for check, each in found.items()]
    if not found:
        shutil.rmtree(folder)
    report = [
        f"{database} through a connection, seed {size['seed']}, in {folder}",
        *(lines or ["  Every check passed."]),
    ]
    return database, {f"connection: {name}": count for name, count in counts.items()}, "\n".join(report), not found
