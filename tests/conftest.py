"""Fixtures for every test: real servers on real databases, with a clock that the test moves."""

import gc
import os
import signal
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from approvals.cli.process import collect_garbage_seldom
from approvals.clock import frozen_clock
from approvals.testing import TestServer
from tests.http import Api
from tests.policies import policy
from tests.postgres import Postgres
from tests.shortcuts import migrated, take_shortcuts
from tests.typescript.node import compile_into

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The frameworks are millions of objects. Going through them again stalls every server in the process."""
    gc.disable()
    try:
        return (yield)
    finally:
        collect_garbage_seldom()
        gc.enable()


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def _signals_reach_children():
    """`&` and `nohup` ignore signals that tests send. A child inherits an ignored signal, but not a handler."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def _shortcuts():
    with pytest.MonkeyPatch.context() as patch:
        take_shortcuts(patch)
        yield


@pytest.fixture(autouse=True)
def _no_real_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("APPROVALS_", "OPENAI_", "ANTHROPIC_", "SLACK_", "LANGSMITH_", "LANGCHAIN_")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def postgres():
    if not Postgres.available():
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    url = postgres.create_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture(scope="session")
def postgres_template(postgres):
    return migrated(postgres.create_database())


@pytest.fixture
def migrated_postgres_url(postgres, postgres_template):
    url = postgres.create_database(postgres_template)
    yield url
    postgres.drop_database(url)


@pytest.fixture(scope="session")
def compiled_typescript(tmp_path_factory):
    return compile_into(tmp_path_factory.mktemp("typescript"))


@pytest.fixture
def database(request):
    """The settings that choose a database: SQLite, unless the test is marked `both_databases`.

    It is empty, unless the test uses `serve`, whose servers would only migrate it.
    """
    if getattr(request, "param", None) != "postgresql":
        return {}
    url = request.getfixturevalue("migrated_postgres_url" if "serve" in request.fixturenames else "postgres_url")
    return {"APPROVALS_DATABASE_URL": url}


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_databases") and "database" in metafunc.fixturenames:
        metafunc.parametrize("database", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def serve(database):
    """Starts servers. By default the clock stands still and no scheduler runs: `server.advance` does both jobs."""
    with ExitStack() as servers:

        def start(policy_text=None, *, settings=None, clock=None, scheduler=False):
            server = TestServer(
                policy_text or policy(),
                settings=database | (settings or {}),
                clock=clock or frozen_clock(),
                scheduler=scheduler,
            )
            return servers.enter_context(server)

        yield start


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def agent(server):
    return Api(server.url, server.key)


@pytest.fixture
def person(server):
    return Api(server.url, server.approver.token)
