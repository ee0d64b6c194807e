"""Changes to a JSON object. An object among them is merged name by name, and any other value replaces the old one."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

# The names and positions that lead to a value.
Path = tuple[str | int, ...]

_NUMBER = re.compile(r"[+-]?(?:(?:[1-9]\d{0,2}(?:,\d{3}){1,4}|\d{1,18})(?:\.\d{0,18})?|\.\d{1,18})", re.ASCII)
IN_DOLLARS = re.compile(r"\$|usd", re.IGNORECASE)


class ChangeFault(ValueError):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(fault)
        self.path = path


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def merged(value: Any, changes: Any) -> Any:
    if not (isinstance(value, dict) and isinstance(changes, dict)):
        return changes
    return value | {name: merged(value.get(name), change) for name, change in changes.items()}


def is_same(one: Any, other: Any) -> bool:
    """As in JSON, 50 is 50.0 and 1 is not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(is_same(one[name], other[name]) for name in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(is_same, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def changes_between(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """The two have the same names, at every depth outside a list."""
    return {
        name: changes_between(old, new) if isinstance(old, dict) and isinstance(new, dict) else new
        for name, old in before.items()
        if not is_same(old, new := after[name])
    }


def pairs(before: Any, after: Any, path: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    """Each value beside the one in its place. A list whose length has changed is one value."""
    if isinstance(before, dict) and isinstance(after, dict) and before.keys() == after.keys():
        for name in before:
            yield from pairs(before[name], after[name], (*path, name))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            yield from pairs(old, new, (*path, index))
    else:
        yield path, before, after


def number_in(value: Any) -> Decimal | None:
    """For a number, or a text that holds only a number or an amount."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    text = IN_DOLLARS.sub("", value[:64]).strip() if isinstance(value, str) else f"{Decimal(str(value)):f}"
    return Decimal(text.replace(",", "")) if _NUMBER.fullmatch(text) else None
