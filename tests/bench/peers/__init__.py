"""The peers, which run in an environment of their own, with no inherited variables. `make bench` installs it."""

import subprocess
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tests.bench.plan import Plan

_PACKAGES = ["agentbarrier", "inferrail", "langgraph", "langgraph-checkpoint-sqlite"]


def installed(environment: Path) -> Path | None:
    return environment.absolute() if len(_versions(environment)) == len(_PACKAGES) else None


def describe(environment: Path | None) -> str:
    if environment is None:
        return "The peers are not installed, so no ratio to them is given: `make bench` installs them."
    return f"Peers: {', '.join(_versions(environment))}."


async def rate_of(driver: str, plan: "Plan", callers: int) -> float | None:
    """Operations a second of a peer that runs in process, on a new and warmed-up store."""
    if plan.peers is None:
        return None
    command = [plan.peers / "bin/python", "-m", f"{__name__}.{driver}", str(callers), str(plan.seconds)]
    home = plan.folder()
    variables = {"HOME": str(home), "PYTHONPATH": str(Path(__file__).parents[3]), "LANGSMITH_TRACING": "false"}
    return float(
        subprocess.run(command, cwd=home, env=variables, stdout=subprocess.PIPE, check=True, timeout=120).stdout
    )


def _versions(environment: Path) -> list[str]:
    found = metadata.distributions(path=[str(path) for path in environment.glob("lib/*/site-packages")])
    return sorted(f"{package.name} {package.version}" for package in found if package.name in _PACKAGES)
