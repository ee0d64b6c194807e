"""Servers in processes of their own: the real `approvals serve`, and those that it is compared with."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from approvals.service.inputs import parse
from approvals.service.people_and_keys import keys, people
from approvals.service.permissions.callers import Operator
from approvals.service.service import Service
from tests.commands import APPROVALS, clean_environment

ROOT = Path(__file__).parents[2]
POLICY = Path(__file__).with_name("policy.toml")
APPROVER = "bench@example.com"
_PATIENCE_S = 120
# Every action also counts in its tenant's share of a monthly budget.
TENANT_BUDGET = '[budgets.tenants]\nper = "tenant"\nperiod = "month"\nmax_cost_usd = "10000000"\n'


@dataclass
class ReportedTotals:
    """What the server has told its agents, summed by them."""

    runs: int = 0
    actions: int = 0
    cost: int = 0

    def add(self, runs: int = 0, actions: int = 0, cost: int = 0) -> None:
        self.runs += runs
        self.actions += actions
        self.cost += cost


@dataclass
class Installation:
    """Scratch data with an agent key and an admin's token."""

    home: Path
    environ: dict[str, str]
    key: str
    person: str
    told: ReportedTotals = field(default_factory=ReportedTotals)


@dataclass
class Listener:
    port: int
    process: psutil.Process

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def cpu_seconds(self) -> float:
        times = self.process.cpu_times()
        return times.user + times.system


@dataclass
class Server(Listener):
    site: Installation


def install(home: Path, policy: Path = POLICY, **settings: str) -> Installation:
    environ = {"APPROVALS_DATA_DIR": str(home / "data"), "APPROVALS_POLICY": str(policy), **settings}
    with Service(environ) as service:
        key = parse(keys.NewKey, {"name": "bench", "profiles": list(service.context.policy.profiles)})
        service.write(people.add_user, Operator(), parse(people.NewUser, {"email": APPROVER, "role": "admin"}))
        person = service.write(people.create_user_token, Operator(), APPROVER)
        return Installation(home, environ, service.write(keys.create_key, Operator(), key), person)


def install_with(more_policy: str, home: Path, **settings: str) -> Installation:
    (home / "policy.toml").write_text(POLICY.read_text() + more_policy)
    return install(home, home / "policy.toml", **settings)


@contextmanager
def serve(site: Installation) -> Iterator[Server]:
    port = free_port()
    with listening([*APPROVALS, "serve", "--port", str(port)], port, site.home, **site.environ) as listener:
        yield Server(port, listener.process, site)


@contextmanager
def listening(command: list, port: int, home: Path, **variables: str) -> Iterator[Listener]:
    log = home / f"{port}.log"
    with (
        log.open("w") as output,
        subprocess.Popen(
            command, cwd=home, env=clean_environment(home, **variables), stdout=output, stderr=output
        ) as process,
    ):
        try:
            deadline = time.monotonic() + _PATIENCE_S
            while not _accepts(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError("the server did not start")
                time.sleep(0.005)
            yield Listener(port, psutil.Process(process.pid))
        except Exception as error:
            error.add_note(f"The end of the log of {' '.join(map(str, command))}:\n{log.read_text()[-2000:]}")
            raise
        finally:
            _kill(process)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _kill(process: subprocess.Popen) -> None:
    if process.poll() is None:
        for worker in psutil.Process(process.pid).children(recursive=True):
            worker.kill()
        process.kill()


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
