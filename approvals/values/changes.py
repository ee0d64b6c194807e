"""Changes to a JSON object. An object among them is merged name by name, and any other value replaces the old one."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from approvals.values.money import NANOS_PER_USD, format_usd, parse_usd

# The names and positions that lead to a value.
Path = tuple[str | int, ...]

_NUMBER = re.compile(r"[+-]?(?:(?:[1-9]\d{0,2}(?:,\d{3}){1,4}|\d{1,18})(?:\.\d{0,18})?|\.\d{1,18})", re.ASCII)
_IN_DOLLARS = re.compile(r"\$|usd", re.IGNORECASE)
_DEEPEST = 32
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}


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
    text = _IN_DOLLARS.sub("", value[:64]).strip() if isinstance(value, str) else f"{Decimal(str(value)):f}"
    return Decimal(text.replace(",", "")) if _NUMBER.fullmatch(text) else None


def with_typed(old: Any, typed: Any, is_in_cents: Callable[[Path, Any], bool], path: Path = ()) -> Any:
    """`old` with what a person typed in its place, keeping its type. A name may be dotted, as in `lines.0.amount`."""
    if isinstance(old, dict | list) and isinstance(typed, str):
        typed = _from_json(typed, path)
    if isinstance(old, dict | list) and isinstance(typed, dict):
        new = old.copy()
        for name, value in typed.items():
            key, rest = _find(old, name, path)
            new[key] = with_typed(new[key], {rest: value} if rest else value, is_in_cents, (*path, key))  # type: ignore[index]
        return new
    if isinstance(old, dict):
        raise ChangeFault(path, "must be an object, with the values to change")
    if typed is None or old is None:
        return typed
    if isinstance(old, list):
        if not isinstance(typed, list):
            raise ChangeFault(path, "must be a list")
        return typed
    if isinstance(typed, dict | list):
        raise ChangeFault(path, "must be a single value")
    if isinstance(old, bool):
        if (truth := _TRUTHS.get(str(typed).strip().lower())) is None:
            raise ChangeFault(path, "must be true or false")
        return truth
    if isinstance(old, str):
        return _as_text(old, typed, is_in_cents(path, old), path)
    number = _as_number(typed, is_in_cents(path, old), path)
    return int(number) if isinstance(old, int) and number == number.to_integral_value() else float(number)


def _find(old: dict[str, Any] | list[Any], name: str, path: Path) -> tuple[str | int, str]:
    """A misspelt name is refused: adding it would leave the value that was meant as it is."""
    keys: dict[str, str | int] = {str(key): key for key in (old if isinstance(old, dict) else range(len(old)))}
    first, _, rest = (name, "", "") if name in keys else name.partition(".")
    if first not in keys:
        raise ChangeFault((*path, name), "is not among the action's arguments")
    return keys[first], rest


def _from_json(text: str, path: Path) -> Any:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        depth = max((len(inner) for inner, _, _ in pairs(value, value)), default=0)
    except (ValueError, RecursionError):
        raise ChangeFault(path, 'must be written as JSON, such as ["a", "b"]') from None
    if depth > _DEEPEST:
        raise ChangeFault(path, f"must be nested at most {_DEEPEST} levels deep")
    return value


def _as_number(typed: Any, in_cents: bool, path: Path) -> Decimal:
    number = number_in(typed)
    if number is None:
        is_ambiguous = "," in str(typed)
        raise ChangeFault(
            path, "must be a number" + ", with a point before any decimals, such as 1,200.50" * is_ambiguous
        )
    if in_cents and _IN_DOLLARS.search(str(typed)):
        number *= 100
    elif in_cents and isinstance(typed, str) and "." in typed:
        raise ChangeFault(path, "is in cents: write 1250, or $12.50")
    if in_cents and number != number.to_integral_value():
        raise ChangeFault(path, "must be a whole number of cents")
    return number


def _as_text(old: str, typed: Any, in_cents: bool, path: Path) -> str:
    """Where the text is an amount, the new one is written as the old one was: `$50` becomes `50.00` beside `300.00`."""
    text = typed if isinstance(typed, str) else json.dumps(typed)
    if text == old or number_in(old) is None:
        return text
    if in_cents:
        return str(int(_as_number(typed, True, path)))
    with suppress(ValueError):
        nanos = parse_usd(text)
        if _IN_DOLLARS.search(text) or "," in text or re.fullmatch(r"\$?[\d,]+\.\d\d", old):
            is_whole = "." not in old and not nanos % NANOS_PER_USD
            return "$" * old.startswith("$") + (str(nanos // NANOS_PER_USD) if is_whole else format_usd(nanos))
    return text
