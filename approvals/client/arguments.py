"""Turns any Python value into JSON that the service accepts.

An approval binds to the arguments, so equal values must give equal JSON in any process, and different ones must not.
"""

import dataclasses
import json
import math
import re
from collections.abc import Iterator, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from hashlib import sha256
from os import PathLike
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any
from uuid import UUID

_UNSENDABLE = re.compile("[\0\ud800-\udfff]")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def jsonable(value: object) -> Any:
    """`value` as plain JSON data. What has no JSON form is described, with a digest of its whole content.

    A dataclass or Pydantic model becomes its fields, an enum its value and a set a sorted list. Decimals, dates, paths,
    UUIDs and NaN become text, a key that is not text reads like `<key 7>`, and bytes are a length and a digest.
    """
    try:
        return _Walk().convert(value)
    except RecursionError:
        raise ValueError("The arguments contain themselves, or are nested too deeply to send.") from None


class _Walk:
    def __init__(self) -> None:
        # Objects link to each other freely, so each is described once. Holding it keeps its id from being reused.
        self._described: dict[int, tuple[object, Any]] = {}

    def convert(self, value: Any) -> Any:
        # Nearly everything is plain text, which the cases below are slow to reach.
        if type(value) is str and value.isprintable():
            return value
        match value:
            case Enum():
                return self.convert(value.value)
            case str():
                return {"escaped": ascii(value)} if _UNSENDABLE.search(value) else value
            case None | int():
                return value if value is None or abs(value) < 2**63 else str(value)
            case float():
                return value if math.isfinite(value) else str(value)
            case Mapping():
                return {self._key(key): self.convert(item) for key, item in value.items()}
            case list() | tuple():
                return [self.convert(item) for item in value]
            case Set():
                return sorted(map(self.convert, value), key=_canonical)
            case Decimal() | UUID() | timedelta():
                return str(value)
            case date() | time():
                return value.isoformat()
            case PathLike():
                return self.convert(value.__fspath__())
            case bytes() | bytearray() | memoryview():
                content = bytes(value)
                return {"bytes": len(content), "sha256": sha256(content).hexdigest()}
        return self._object(value)

    def _key(self, key: object) -> str:
        if type(key) is str and key.isidentifier():
            return key
        # Plain `str(key)` would merge 1 with "1".
        converted = self.convert(key)
        plain = isinstance(converted, str) and converted == key and not converted.startswith("<key ")
        return converted if plain else f"<key {_canonical(converted)}>"

    def _object(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType | BuiltinFunctionType | ModuleType):
            return _ADDRESS.sub("", repr(value))
        if dataclasses.is_dataclass(value):
            return {field.name: self.convert(getattr(value, field.name)) for field in dataclasses.fields(value)}
        if hasattr(type(value), "model_dump"):
            return self.convert(value.model_dump())
        if id(value) not in self._described:
            shown = self.convert(_shown(value))
            self._described[id(value)] = (value, shown)
            digest = sha256(_canonical(self.convert(_state(value))).encode()).hexdigest()
            self._described[id(value)] = (value, {"type": type(value).__name__, "value": shown, "sha256": digest})
        return self._described[id(value)][1]


def _shown(value: object) -> object:
    """What an approver reads: the object's own description, or else its simple public attributes."""
    if type(value).__repr__ is not object.__repr__:
        return _ADDRESS.sub("", repr(value))
    attributes = getattr(value, "__dict__", {}).items()
    return {name: item for name, item in attributes if name[0] != "_" and isinstance(item, str | int | float | Decimal)}


def _state(value: object) -> object:
    """What copying the object would carry over: a repr may leave things out, as an array's does."""
    try:
        parts = value.__reduce_ex__(4)
    except Exception:  # A lock or a connection refuses to be copied, with an error of its own choosing.
        return getattr(value, "__dict__", None)
    return [list(part) if isinstance(part, Iterator) else part for part in parts]


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True)
