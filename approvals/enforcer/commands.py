"""Puts what the shell reader says of an action's commands in the policy's terms."""

from collections.abc import Iterable, Sequence, Sized
from itertools import islice
from typing import Any

from msgspec import Struct, field

from approvals.enforcer.arguments.places import MAX_PLACES
from approvals.enforcer.links import Links
from approvals.enforcer.policy.model import Policy, Profile
from approvals.enforcer.requests import ActionRequest, ShellContext
from approvals.enforcer.shell.reader import read_command
from approvals.enforcer.shell.reading import Finding, Place
from approvals.enforcer.shell.state import UNKNOWN_DIRECTORY
from approvals.values.destinations import UNREADABLE, Destination, parse_destination
from approvals.values.links import is_under

_NO_COMMAND = Finding("destructive", "Cannot be checked, because it has no command as text or as a list of words")


class Commands(Struct):
    """What an action's commands do. The dictionaries' values are the part of a command that says so."""

    findings: dict[Finding, str] = field(default_factory=dict)
    production_environments: dict[str, str] = field(default_factory=dict)
    # The hosts that they write to, and the files outside the profile's `write`.
    writes: dict[Destination, str] = field(default_factory=dict)
    reads_outside_scope: dict[Destination, str] = field(default_factory=dict)
    # Every file and host that they read or write, under each of its spellings. Of very many, only a blocked one.
    touched: list[Destination] = field(default_factory=list)
    # How each environment that is only a variable's name was typed.
    variables: dict[str, str] = field(default_factory=dict)
    # Each program with its subcommand, and those of them that are behind a finding, an environment or a place above.
    programs: set[str] = field(default_factory=set)
    asking_programs: set[str] = field(default_factory=set)
    # They run on a connection's host, which has no workspace, and may change something there.
    change_their_host: bool = False

    @property
    def are_too_many(self) -> bool:
        asked_about: list[Sized] = [self.findings, self.production_environments, self.writes, self.reads_outside_scope]
        return max(map(len, asked_about)) > MAX_PLACES

    @property
    def are_ordinary(self) -> bool:
        """They change nothing but files that the profile lets them change."""
        return not (self.findings or self.production_environments or self.writes or self.change_their_host)


class CommandReader:
    def __init__(self, policy: Policy, profile: Profile, request: ActionRequest, links: Links | None) -> None:
        self._policy, self._profile, self._links = policy, profile, links
        self._context = request.shell or ShellContext()
        self._is_remote = bool(request.connection and request.shell)
        self._found = Commands()

    def read(self, arguments: Sequence[Any]) -> Commands:
        for argument in arguments:
            command = _as_command(argument)
            if command is None:
                self._found.findings[_NO_COMMAND] = ""
                self._found.asking_programs.add("")
                continue
            table, context = self._policy.shell_table, self._context
            reading = read_command(table, command, context.directory, context.home, remote=self._is_remote)
            self._found.change_their_host |= self._is_remote and not reading.only_reads
            self._found.findings |= reading.findings
            self._found.variables |= reading.variables
            environments = list(filter(self._policy.is_production_environment, reading.environments))
            self._found.production_environments |= {name: reading.environments[name] for name in environments}
            places = [place for place, marked in reading.places.items() if self._place(place, marked)]
            self._found.programs.update(*reading.programs.values())
            self._found.asking_programs.update(
                *map(reading.programs_behind, (*reading.findings, *environments, *places))
            )
        # Every verdict scans `touched`, and a command can name a hundred thousand places.
        if len(self._found.touched) > MAX_PLACES:
            self._found.touched = list(islice(filter(self._profile.blocked.touch, self._found.touched), 1))
        return self._found

    def _place(self, place: Place, marked: str) -> bool:
        """Whether it could be a reason to ask."""
        found, writes, guarded = self._found, place.access == "write", []
        scope = self._profile.write if writes else self._profile.read
        try:
            typed = real = parse_destination(place.text)
        except ValueError:
            typed = real = UNREADABLE
        found.touched.append(typed)
        if self._links and place.area != "remote":
            real, spellings = self._links.as_in_scope(typed, scope), self._links.all_spellings([typed])
            found.touched += spellings
            if writes:
                guarded = guarded_files(self._policy, spellings)
                found.findings |= dict.fromkeys(guarded, marked)
        if writes and real.host:
            found.writes.setdefault(real, marked)
        elif not (scope.admit(real) or self._needs_no_scope(place, real, scope.patterns)):
            (found.writes if writes else found.reads_outside_scope).setdefault(real, marked)
        return bool(guarded) or real in (found.writes if writes else found.reads_outside_scope)

    def _needs_no_scope(self, place: Place, real: Destination, patterns: Sequence[str]) -> bool:
        if place.area == "temporary":
            return bool(self._policy.shell_table.is_temporary(f"{real.text}/"))
        if place.area != "workspace":
            return place.area == "remote"
        # A scope that names no folder is about hosts, and leaves a command its own working directory.
        directory = self._context.directory
        if directory is None or place.text.startswith(UNKNOWN_DIRECTORY):
            return True
        if any(pattern.startswith("/") for pattern in patterns):
            return False
        if self._links is None:
            return True
        folders = self._links.all_spellings([Destination(directory, "file")])
        return any(is_under(real.text, folder.text) for folder in folders)


def _as_command(argument: Any) -> str | list[str] | None:
    """A list is one command's words, or several command lines if its first item has a space."""
    if not isinstance(argument, list):
        return argument if isinstance(argument, str) else None
    if not argument or not all(isinstance(word, str | int | float) for word in argument):
        return None
    words = [str(word) for word in argument]
    return "\n".join(words) if " " in words[0] else words


def guarded_files(policy: Policy, destinations: Iterable[Destination]) -> list[Finding]:
    """What it means to write these, for the files that the table guards, such as the agent's own settings."""
    guards = (policy.shell_table.path(place.paths[0]) for place in destinations if place.scheme == "file")
    return [Finding(*guard.asks) for guard in guards if guard and guard.asks]
