"""A large JSON value can stay text on its way through the server: decoding or encoding one stalls every thread."""

from typing import Any

import msgspec

Packed = msgspec.Raw


def packed(value: Any) -> Packed | None:
    return value if value is None or isinstance(value, Packed) else Packed(msgspec.json.encode(value))


def has_named_values(value: Any) -> bool:
    """Whether it is an object that is not empty."""
    if isinstance(value, Packed):
        return len(value) > 2 and memoryview(value)[0] == ord("{")
    return isinstance(value, dict) and bool(value)


def unpacked(value: Any) -> Any:
    return msgspec.json.decode(value) if isinstance(value, Packed) else value
