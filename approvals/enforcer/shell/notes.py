"""Turns what each call does, and what it is pointed at, into the findings, places and environments of a reading."""

import re
from collections.abc import Sequence
from typing import Literal, TypeVar

from approvals.enforcer.shell.call import Call
from approvals.enforcer.shell.files import area_of, is_stream, loss_from_removing
from approvals.enforcer.shell.hosts import find_host, is_remote_path
from approvals.enforcer.shell.lookup import Table
from approvals.enforcer.shell.reading import Finding, Place, Reading
from approvals.enforcer.shell.rules import Level, Verdict
from approvals.enforcer.shell.state import Shell
from approvals.enforcer.shell.syntax import SimpleCommand, UnreadableError

MAX_PLACES = 2000
_NAME = re.compile(r"[\w.-]+")
# What stands for a command's unknown output looks like a variable too, but ends in a star.
_VARIABLE = re.compile(r"\$(\w+)(?![\w*])")
Key = TypeVar("Key")


class Notes:
    def __init__(self, table: Table, workspace: str, text: str) -> None:
        self._table, self._workspace = table, workspace
        self.reading = Reading()
        # The whole text, and then each command that is being read, from the outermost in.
        self.open_commands = [SimpleCommand(text)]
        # How far the call that is being read reaches, with all that it runs.
        self.level = Level.READ

    def judge(self, call: Call, verdicts: list[Verdict], addresses: list[str]) -> None:
        self.reading.programs.setdefault(self._outermost, set()).add(call.title)
        self.level = max([self.level, *(verdict.level for verdict in verdicts)])
        changes = self.level >= Level.UNKNOWN
        others = [find_host(address) for address in addresses if not self.is_local(address)]
        for host, destination in others:
            # A host in a variable of unknown value cannot be held to a scope. Its name may still say production.
            if "$" not in host:
                self._note(self.reading.places, Place(destination, "write" if changes else "read"))
        if not changes:
            return
        names = call.get("environment") + call.get("database")
        names += call.get("environment_if_writing") if self.level == Level.WRITE else []
        names = [_without_login(name) for name in names]
        is_spared = not others and self._is_harmless_target(call, names, on_loopback=bool(addresses))
        if self.level == Level.WRITE and not is_spared:
            names += call.mentions()
        for name in names + [host for host, _ in others if "$" in host]:
            for word in _NAME.findall(name):
                self._note(self.reading.environments, word.lower())
        for variable in _VARIABLE.findall(" ".join([*names, *(address[:2048] for address in addresses)])):
            self.reading.variables.setdefault(variable.lower(), f"${variable}")
        if is_spared:
            self.level = Level.ROUTINE
            return
        asks = [verdict.asks for verdict in verdicts if verdict.asks]
        shared = call.first("shared")
        if not asks and shared and shared.shared and any(verdict.level == Level.WRITE for verdict in verdicts):
            asks = [("publishes", shared.shared)]
        is_hidden = any("$" in host and not self._table.is_throwaway(host) for host, _ in others)
        if not asks and is_hidden and self.level == Level.WRITE and not call.has("database"):
            asks = [("publishes", "Writes to a host that only a variable names")]
        for reason, says in asks:
            self.find(Finding(reason, says))

    def _is_harmless_target(self, call: Call, names: list[str], *, on_loopback: bool) -> bool:
        # A database on loopback may be the only copy, or a tunnel to production, so its name must say otherwise.
        if call.has("database"):
            return any(map(self._table.is_throwaway, names))
        heeds_environment = call.first("shared") is not None or call.is_judged_by_words
        return on_loopback or (heeds_environment and any(map(self._table.is_local_environment, names)))

    def is_local(self, address: str) -> bool:
        return bool(self._table.is_local_host(find_host(address)[0].strip("[]")))

    def touch(self, shell: Shell, paths: Sequence[str], access: Literal["read", "write"]) -> None:
        for path in map(shell.resolve, paths):
            if is_stream(path):
                continue
            area = area_of(self._table, shell, self._workspace, path)
            # `.env*` matches `.env` too.
            for spelling in {path, path.rstrip("*")}:
                self._note(self.reading.places, Place(spelling, access, "remote" if shell.remote else area))
            if access == "write" and area != "temporary":
                self.level = max(self.level, Level.ROUTINE)
                guard = self._table.path(path)
                if guard and guard.asks:
                    self.find(Finding(*guard.asks))

    def remove(self, shell: Shell, paths: Sequence[str], *, tree: bool) -> None:
        for path in paths:
            typed = path.partition(":")[2] if is_remote_path(path) else path
            if loss := loss_from_removing(self._table, shell, self._workspace, typed, tree=tree):
                self.find(Finding("destructive", loss))

    def find(self, finding: Finding, *, with_pipeline: bool = False) -> None:
        self.level = Level.WRITE
        self._note(self.reading.findings, finding, with_pipeline=with_pipeline)

    @property
    def _outermost(self) -> str:
        return self.open_commands[:2][-1].text

    def _note(self, notes: dict[Key, str], key: Key, *, with_pipeline: bool = False) -> None:
        self.reading.found_in.setdefault(key, set()).add(self._outermost)
        if key in notes:
            return
        if len(notes) >= MAX_PLACES:
            raise UnreadableError(f"it names more than {MAX_PLACES:,} files, hosts or environments")
        # Unquoting may have changed an inner command's text, and then the command around it is marked.
        texts = [(with_pipeline and command.pipeline) or command.text for command in self.open_commands]
        outermost = texts[min(1, len(texts) - 1)]
        notes[key] = next((text for text in reversed(texts[2:]) if text in outermost[:20_000]), outermost)


def _without_login(name: str) -> str:
    return name[:2048].rpartition("@")[2] if "://" in name else name[:256]
