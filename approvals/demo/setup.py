"""The demo's server: scratch data, none of the user's settings, and a clock that can start in the past."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from approvals import Client
from approvals.client.fields import Json
from approvals.clock import Clock
from approvals.demo.background_agents import SCRIPTED_APPROVER, BackgroundAgents
from approvals.demo.shop import Shop
from approvals.demo.workloads import WORKLOADS
from approvals.server.assembly import Server
from approvals.service.connections.inputs import NewConnection
from approvals.service.connections.manage import add_connection
from approvals.service.inputs import parse
from approvals.service.people_and_keys import keys, links, people
from approvals.service.permissions.callers import Operator
from approvals.service.service import Service
from approvals.values.durations import DAY_MS

VISITOR = "you@example.com"
HISTORY_DAYS = 28
POLICY = Path(__file__).with_name("policy.toml")


class DemoSetup:
    def __init__(self, folder: Path, host: str, port: int, days_ago: int) -> None:
        self.policy_path = Path(shutil.copy(POLICY, folder))
        self._behind_ms = days_ago * DAY_MS
        self._clock = Clock(lambda: time.time_ns() - self._behind_ms * 1_000_000)
        environ = {"APPROVALS_DATA_DIR": str(folder / "data"), "APPROVALS_POLICY": str(self.policy_path)}
        self.server = Server(environ, host=host, port=port, clock=self._clock)

    def fill_the_past(self, count: int, on_done: Callable[[], object]) -> None:
        """Leaves the clock in the present."""
        agents = {work.profile: self.agent(f"sample-{work.profile}", work.profile) for work in WORKLOADS}
        approver = Client(self.server.url, self.add_person(SCRIPTED_APPROVER, "approver"))
        BackgroundAgents(agents, approver).live(count, self._clock, time.time_ns() // 1_000_000, on_done)
        self._behind_ms = 0

    def agent(self, name: str, profile: str, on_pending: Callable[[Json], object] | None = None, **tags: str) -> Client:
        new = keys.NewKey(name=name, profiles=[profile], tags=tags)
        token = self.server.service.write(keys.create_key, Operator(), new)
        return Client(self.server.url, token, on_pending=on_pending)

    def add_person(self, email: str, role: str) -> str:
        """Returns their API token."""
        self.server.service.write(people.add_user, Operator(), parse(people.NewUser, {"email": email, "role": role}))
        return self.server.service.write(people.create_user_token, Operator(), email)

    def sign_in_link(self, email: str) -> str:
        return self.server.service.write(links.sign_in_link, Operator(), email)


def connect_shop(service: Service, shop: Shop) -> None:
    service.write(add_connection, Operator(), parse(NewConnection, {"name": "shop", "url": shop.url}), shop.key)


@contextmanager
def open_demo(host: str, port: int, days_ago: int) -> Iterator[DemoSetup]:
    with tempfile.TemporaryDirectory(prefix="approvals-demo-") as folder:
        demo_setup = DemoSetup(Path(folder), host, port, days_ago)
        with demo_setup.server:
            yield demo_setup
