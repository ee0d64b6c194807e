"""What the client-only distribution lists, against what its code imports. `.ci/check-package` installs it."""

import ast
import subprocess
import sys

import grimp
import pytest

from approvals.cli import AGENT_COMMANDS, COMMANDS
from approvals.distributions import CLIENT
from tests.adapters.test_versions import pretend_installed
from tests.commands import approvals, clean_environment
from tests.docs_examples import ROOT

# The build hook imports hatchling, which only a build has, so its lists are read and not run.
LISTS = {
    node.targets[0].id: ast.literal_eval(node.value)
    for node in ast.parse((ROOT / "clients/python/hatch_build.py").read_text()).body
    if isinstance(node, ast.Assign)
}
FILES = [file for pattern in LISTS["FILES"] for file in (ROOT / "approvals").glob(pattern) if file.suffix == ".py"]
SHIPPED = {".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__") for file in FILES}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("approvals", include_external_packages=True, cache_dir=None)


def test_it_has_every_file_that_it_imports_and_no_library_of_the_server(graph):
    assert all(any((ROOT / "approvals").glob(pattern)) for pattern in LISTS["FILES"])
    modules = SHIPPED - {"approvals.testing"}
    needed = {name for module in modules for name in graph.find_modules_directly_imported_by(module)}
    needed |= {module.rpartition(".")[0] or module for module in modules}
    assert {name for name in needed if name.startswith("approvals")} <= SHIPPED

    libraries = {name.replace("-", "_") for name in (*LISTS["LIBRARIES"], *LISTS["LARGE_LIBRARIES"])}
    core = {module for module in modules if not module.startswith("approvals.adapters")}
    imported = {name for module in core for name in graph.find_modules_directly_imported_by(module)}
    # OpenTelemetry is used only where the agent has it already.
    assert imported - SHIPPED - sys.stdlib_module_names - libraries <= {"opentelemetry"}


def test_it_has_every_command_that_needs_neither_the_server_nor_a_person(graph):
    elsewhere = {"approvals.settings", "approvals.service.service", "approvals.enforcer.policy", "approvals.cli.remote"}
    for_agents = {name for name in COMMANDS if not graph.find_upstream_modules(f"approvals.cli.{name}") & elsewhere}
    assert for_agents == AGENT_COMMANDS == {name for name in COMMANDS if f"approvals.cli.{name}" in SHIPPED}


def test_a_client_of_another_version_over_the_whole_product_stops_only_the_server(tmp_path):
    pretend_installed(tmp_path, CLIENT, "0.0.1")
    code = [sys.executable, "-c", "import approvals.testing"]
    testing = subprocess.run(code, env=clean_environment(tmp_path), cwd=tmp_path, capture_output=True, text=True)
    for done in (approvals("keys", "list", home=tmp_path), testing):
        assert (done.returncode, "installed at different versions" in done.stderr) == (1, True)
    assert approvals("exec", "--help", home=tmp_path).returncode == 0
