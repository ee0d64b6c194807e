from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.connections.http_setup import HttpSetup, serving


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
