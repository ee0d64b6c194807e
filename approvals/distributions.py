"""The package is installed as the whole product, as its client-only part, or as both, which then share their files."""

from importlib import metadata
from importlib.util import find_spec

WHOLE = "agent-budget-approvals"
CLIENT = "agent-budget-approvals-client"


def installed() -> list[metadata.Distribution]:
    """The whole product comes first."""
    return [found for name in (WHOLE, CLIENT) for found in metadata.distributions(name=name)]


def require_server(what: str) -> None:
    """Call it before importing the server, whose own import error would not say what to install."""
    if find_spec("approvals.server") is None:
        raise ImportError(
            f"{what} needs the whole product, and this is only its client. "
            "In a checkout of the same version, run: pip install ."
        )
    if len({found.version for found in installed()}) > 1:
        raise ImportError(
            f"{what} cannot start: {WHOLE} and {CLIENT} are installed at different versions, and share their files. "
            f"Run `pip uninstall {WHOLE} {CLIENT}`, and then `pip install .` in a checkout."
        )
