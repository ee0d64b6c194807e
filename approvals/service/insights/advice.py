"""One piece of advice on a profile, and writing agents' words into TOML so that they stay text."""

import glob
import hashlib
import re
from dataclasses import dataclass, field

from approvals.values.text import visible_line

Value = int | str | list[str]


@dataclass(frozen=True)
class Advice:
    """`keys` change the profile and `rule` adds a tool rule. Unless it only `tightens`, a person must take it."""

    why: str
    keys: dict[str, Value] = field(default_factory=dict)
    rule: dict[str, Value] = field(default_factory=dict)
    tightens: bool = False

    @property
    def settings(self) -> str:
        return ", ".join(f"{key} = {toml_value(value)}" for key, value in (self.keys | self.rule).items())

    def id_in(self, profile: str) -> str:
        """A hash of the change itself, so that `--take ID` applies exactly the change that a person read."""
        return hashlib.sha256(f"{profile} {self.settings}".encode()).hexdigest()[:8]


def only_tool(name: str) -> str:
    """A pattern that matches this name and no other, even if an agent has called its tool `*`."""
    return glob.escape(name)


def toml_value(value: Value) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    return str(value) if isinstance(value, int) else '"' + "".join(map(_escaped, value)) + '"'


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    if visible_line(character) == character:
        return character
    code = ord(character)
    return f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}"
