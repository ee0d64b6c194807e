"""Builds the client-only distribution out of the whole product's source files and version ranges."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

# Under `approvals/`. A test fails if these import a file or a library that is not listed here.
FILES = [
    "__init__.py",
    "__main__.py",
    "adapters/**/*.py",
    "cli/__init__.py",
    "cli/agent_options.py",
    "cli/exec.py",
    "cli/hook.py",
    "cli/mcp.py",
    "cli/ssh.py",
    "client/**/*.py",
    "distributions.py",
    "enforcer/__init__.py",
    "enforcer/codes.py",
    "errors.py",
    "mcp_results.py",
    "model_calls/*.py",
    "py.typed",
    "testing.py",  # Only to say what to install.
    "values/__init__.py",
    "values/changes.py",
    "values/durations.py",
    "values/http_methods.py",
    "values/links.py",
    "values/money.py",
    "values/text.py",
]
LIBRARIES = ["click", "httptools", "packaging"]
# It is larger than all the rest, so it comes only with the extras that use it. It knows context windows.
LARGE_LIBRARIES = {"genai-prices": ["langchain", "openai-agents", "pydantic-ai", "httpx", "httpx2"]}
_IN_SDIST = "product"


def _product(root: str) -> Path:
    """An sdist carries its own copy of what it needs from the checkout."""
    copy = Path(root, _IN_SDIST)
    return copy if copy.is_dir() else Path(root).parents[1]


class Metadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        project = tomllib.loads((_product(self.root) / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        ranges = {Requirement(line).name: line for line in project["dependencies"]}
        extras = {name: lines for name, lines in project["optional-dependencies"].items() if name != "dev"}
        for library, users in LARGE_LIBRARIES.items():
            for extra in users:
                extras[extra].append(ranges[library])
        metadata["version"], metadata["requires-python"] = project["version"], project["requires-python"]
        metadata["dependencies"], metadata["optional-dependencies"] = [ranges[name] for name in LIBRARIES], extras


class Files(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        product, is_sdist = _product(self.root), self.target_name == "sdist"
        files = [file for pattern in FILES for file in (product / "approvals").glob(pattern)]
        for file in [*files, product / "pyproject.toml"] if is_sdist else files:
            build_data["force_include"][str(file)] = str(Path(_IN_SDIST if is_sdist else "", file.relative_to(product)))
