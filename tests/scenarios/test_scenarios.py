"""One set of scenarios, on every client, against a real server."""

import pytest

from approvals import AsyncClient, Client
from approvals.testing import TestServer
from tests.client.conftest import Awaited, background, loop  # noqa: F401
from tests.scenarios.python_driver import PythonDriver
from tests.scenarios.runner import FOLDER, POLICY, load, play
from tests.typescript.node import NodeScript

SCENARIOS = load(*sorted(FOLDER.glob("*.yaml")))
ABORTS = load(FOLDER.parent / "typescript/aborts.yaml")


@pytest.fixture(scope="session")
def scenario_server():
    with TestServer(POLICY, scheduler=False) as server:
        yield server


@pytest.fixture(scope="session")
def node(compiled_typescript):
    with NodeScript(compiled_typescript, "driver.js") as driver:
        yield driver


@pytest.fixture(params=["Client", "AsyncClient", "TypeScript"])
def driver(request):
    fixture = request.getfixturevalue
    if request.param == "TypeScript":
        return fixture("node")
    if request.param == "Client":
        return PythonDriver(Client, fixture("background"))
    its_loop = fixture("loop")
    return PythonDriver(lambda **options: Awaited(AsyncClient(**options), its_loop), fixture("background"))


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, driver, scenario_server):
    play(SCENARIOS[name], driver, scenario_server)


@pytest.mark.parametrize("name", ABORTS)
def test_abort_signal(name, node, scenario_server):
    play(ABORTS[name], node, scenario_server)
