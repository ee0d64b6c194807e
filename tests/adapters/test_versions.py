"""Each adapter is started beside package metadata that claims another version of its framework."""

import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from approvals.adapters.versions import require_extra
from tests.commands import approvals, clean_environment

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = {extra: [*map(Requirement, stated)] for extra, stated in PROJECT["optional-dependencies"].items()}
del EXTRAS["dev"]


def pretend_installed(folder, name, version, *requirements):
    record = folder / f"{name.replace('-', '_')}-{version}.dist-info"
    record.mkdir()
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {needed}" for needed in requirements)]
    (record / "METADATA").write_text("\n".join(lines))


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"mcp"}))
def test_an_adapter_refuses_an_old_framework_before_importing_it(extra, tmp_path):
    needed = EXTRAS[extra][0]
    pretend_installed(tmp_path, needed.name, "0.0.1")
    for module, owners in metadata.packages_distributions().items():
        if needed.name in owners:
            (tmp_path / f"{module}.py").write_text("raise AttributeError('an old framework')")
    command = [sys.executable, "-c", f"import approvals.adapters.{extra.replace('-', '_')}"]
    done = subprocess.run(command, env=clean_environment(tmp_path), cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.splitlines()[-1] == (
        f"ImportError: The {extra} adapter cannot start: {needed.name} 0.0.1 is not supported. "
        f'Run: pip install "{needed}"'
    )


def test_the_mcp_proxy_refuses_in_one_line(tmp_path):
    pretend_installed(tmp_path, "mcp", "1.26.0")
    done = approvals("mcp", "--", "some-server", home=tmp_path)
    assert done.returncode == 1
    assert re.fullmatch(r'Error: .* mcp 1\.26\.0 is not supported\. Run: pip install "mcp\S+"\n', done.stderr)


@pytest.mark.parametrize(
    ("version", "problem"),
    [("2.61.9", "not supported"), ("3.0", "not supported"), ("3.0rc1", "not supported"), (None, "not installed")],
)
def test_a_version_outside_the_packages_own_range_is_refused(version, problem, tmp_path, monkeypatch):
    pretend_installed(tmp_path, PROJECT["name"], "1", "some-framework>=2.62,<3; extra == 'some'")
    if version:
        pretend_installed(tmp_path, "some-framework", version)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match=f'{problem}. Run: pip install "some-framework<3,>=2.62"'):
        require_extra("some")


@pytest.mark.parametrize("version", ["2.62", "2.100.0", "2.70.dev1+local"])
def test_a_version_in_range_starts_whatever_else_is_missing(version, tmp_path, monkeypatch):
    others = ["absent; extra == 'other'", "absent; python_version > '3'", "absent"]
    pretend_installed(tmp_path, PROJECT["name"], "1", "some-framework>=2.62,<3; extra == 'some'", *others)
    pretend_installed(tmp_path, "some-framework", version)
    monkeypatch.syspath_prepend(tmp_path)
    require_extra("some")
