"""What reading a command finds. `marked` is always the part of the command's text that a card points at."""

from typing import Literal

from msgspec import Struct, field

from approvals.enforcer.shell.rules import Reason


class Finding(Struct, frozen=True):
    reason: Reason
    # In plain words, such as "Discards uncommitted changes".
    says: str


class Place(Struct, frozen=True):
    """A host, a URL or an absolute path."""

    text: str
    access: Literal["read", "write"]
    # Temporary and remote files are outside every scope's concern, though they can still be blocked.
    area: Literal["workspace", "temporary", "remote", "elsewhere"] = "elsewhere"


class Reading(Struct):
    """The values of the first three dictionaries are the marked text."""

    findings: dict[Finding, str] = field(default_factory=dict)
    places: dict[Place, str] = field(default_factory=dict)
    # The environments, contexts, profiles and databases that it may change. The policy says which are production.
    environments: dict[str, str] = field(default_factory=dict)
    # Those of the environments that are only a variable's name, each as it was typed: `$PROD_URL` for `prod_url`.
    variables: dict[str, str] = field(default_factory=dict)
    # The outermost commands in which each finding, place and environment occurs, and the programs that those run.
    found_in: dict[object, set[str]] = field(default_factory=dict)
    programs: dict[str, set[str]] = field(default_factory=dict)
    # Whether all that it runs is known to change nothing, apart from temporary files.
    only_reads: bool = True

    def programs_behind(self, found: object) -> set[str]:
        """An empty name stands for what no program does, such as a bare redirection."""
        return {name for command in self.found_in.get(found, {""}) for name in self.programs.get(command, {""})}
