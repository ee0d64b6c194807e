"""Reading what a person typed in place of an argument, as a value of that argument's type."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from approvals.values.changes import IN_DOLLARS, ChangeFault, Path, number_in, pairs
from approvals.values.money import NANOS_PER_USD, format_usd, parse_usd

_DEEPEST = 32
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}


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
    if in_cents and IN_DOLLARS.search(str(typed)):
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
        if IN_DOLLARS.search(text) or "," in text or re.fullmatch(r"\$?[\d,]+\.\d\d", old):
            is_whole = "." not in old and not nanos % NANOS_PER_USD
            return "$" * old.startswith("$") + (str(nanos // NANOS_PER_USD) if is_whole else format_usd(nanos))
    return text
