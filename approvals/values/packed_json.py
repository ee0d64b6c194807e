"""A large JSON value can stay text on its way through the server: decoding or encoding one stalls every thread."""

from typing import Any

import msgspec

Packed = msgspec.Raw


def packed(value: Any) -> Packed | None:
    return value if value is None or isinstance(value, Packed) else Packed(msgspec.json.encode(value))


def unpacked(value: Any) -> Any:
    return msgspec.json.decode(value) if isinstance(value, Packed) else value
