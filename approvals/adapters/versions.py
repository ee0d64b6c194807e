"""An adapter starts only on the versions that its extra allows. On others, calls could pass it unseen."""

from collections.abc import Iterable
from importlib import metadata

from packaging.requirements import Requirement

from approvals.distributions import installed


def require_extra(extra: str) -> None:
    """Call it before importing the framework, whose own import error would not say what to install."""
    require(f"The {extra} adapter", _requirements(extra))


def require(subject: str, requirements: Iterable[Requirement]) -> None:
    unmet = {needed: found for needed in requirements if (found := _unsuitable(needed))}
    if unmet:
        wanted = " ".join(f'"{needed.name}{needed.specifier}"' for needed in unmet)
        reasons = "; ".join(unmet.values())
        raise ImportError(f"{subject} cannot start: {reasons}. Run: pip install {wanted}")


def _requirements(extra: str) -> list[Requirement]:
    stated = map(Requirement, installed()[0].requires or ())
    return [
        needed
        for needed in stated
        if needed.marker and needed.marker.evaluate({"extra": extra}) and not needed.marker.evaluate({"extra": ""})
    ]


def _unsuitable(needed: Requirement) -> str | None:
    try:
        version = metadata.version(needed.name)
    except metadata.PackageNotFoundError:
        return f"{needed.name} is not installed"
    if needed.specifier.contains(version, prereleases=True):
        return None
    return f"{needed.name} {version} is not supported"
