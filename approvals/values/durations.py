"""Lengths of time: seconds or `1h 30m` outside, milliseconds inside."""

import math
import re
from decimal import Decimal

SECOND_MS = 1000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
MAX_DURATION_MS = 366 * DAY_MS

_UNIT_MS = {
    name: size
    for size, names in {
        1: "ms millisecond milliseconds",
        SECOND_MS: "s sec secs second seconds",
        MINUTE_MS: "m min mins minute minutes",
        HOUR_MS: "h hr hrs hour hours",
        DAY_MS: "d day days",
        7 * DAY_MS: "w week weeks",
    }.items()
    for name in names.split()
}
_NUMBER = r"(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+"
_PART = re.compile(rf"({_NUMBER}) ?([a-z]++),? ?", re.ASCII)
_SECONDS = re.compile(_NUMBER, re.ASCII)
_HOW = 'must be seconds, or a duration such as "90s", "10m" or "1h 30m"'


def parse_duration(value: object, *, most_ms: int = MAX_DURATION_MS) -> int:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(_HOW)
    text = " ".join((f"{value:f}" if isinstance(value, float) else str(value)).lower().split())
    if text.startswith("-"):
        raise ValueError("must not be negative")
    if not 0 < len(text) <= 64:
        raise ValueError(_HOW)
    if _SECONDS.fullmatch(text):
        text += "s"
    parts = _PART.findall(text)
    if _PART.sub("", text) or any(unit not in _UNIT_MS for _, unit in parts):
        raise ValueError(_HOW)
    total_ms = math.ceil(sum(Decimal(number.replace(",", "")) * _UNIT_MS[unit] for number, unit in parts))
    if total_ms > most_ms:
        raise ValueError(f"must be at most {most_ms // DAY_MS:,} days")
    return total_ms


def show_duration(duration_ms: int) -> str:
    """`1h 30m`: exact, and read back unchanged by `parse_duration`."""
    parts = []
    for unit in ("d", "h", "m", "s", "ms"):
        count, duration_ms = divmod(duration_ms, _UNIT_MS[unit])
        if count:
            parts.append(f"{count}{unit}")
    return " ".join(parts) or "0s"


def rough_duration(duration_ms: float) -> str:
    """The two largest units: `1h 30m`."""
    whole_ms = max(0, int(duration_ms))
    return " ".join(show_duration(whole_ms - whole_ms % SECOND_MS or whole_ms).split()[:2])


def to_seconds(duration_ms: int) -> int | float:
    seconds, rest_ms = divmod(duration_ms, SECOND_MS)
    return duration_ms / SECOND_MS if rest_ms else seconds
