from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.connections.http_setup import HttpSetup, serving
from tests.connections.ssh_server import ssh_server


@pytest.fixture(scope="session")
def http_servers():
    with serving() as servers:
        yield servers


@pytest.fixture
def shop(http_servers):
    """A fresh run, on a server that has the HTTP connection `shop`."""
    setup = HttpSetup(*http_servers)
    yield setup
    setup.cancel()


@pytest.fixture
def background():
    threads = ThreadPoolExecutor(16)
    yield threads.submit
    threads.shutdown(wait=False)


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    with ssh_server(tmp_path_factory.mktemp("sshd")) as started:
        yield started
