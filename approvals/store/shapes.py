"""A table's rows as plain records with the table's own fields, and the SQL that moves them.

An ORM session takes several times as long as a whole decision, so rows never become SQLModel instances.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import compress
from types import FunctionType
from typing import Any

import msgspec
from sqlalchemy import Boolean, Integer, LargeBinary, Table

from approvals.store.tables import all_tables
from approvals.store.tables.columns import PACKED_ABOVE, JsonText, PackedJsonText
from approvals.values.packed_json import Packed

Row = Sequence[Any]

_encode_json = msgspec.json.Encoder().encode


class UnreadableRow(Exception):
    """Stored JSON is not what this release expects. Guessing at it could turn a stored amount into zero."""


class Shape:
    def __init__(self, model: Any) -> None:
        table: Table = model.__table__
        self.name = table.name
        self.columns = [column.name for column in table.columns]
        self.keyed = self.columns[0] == "id"
        # Parents are inserted before the rows that refer to them.
        self.rank = all_tables().sorted_tables.index(table)
        fields = [model.model_fields[name] for name in self.columns]
        self.record = msgspec.defstruct(
            model.__name__,
            [(name, Any, _default(field)) for name, field in zip(self.columns, fields, strict=True)],
            namespace=_methods(model),
        )
        self._json = [index for index, column in enumerate(table.columns) if isinstance(column.type, JsonText)]
        self._decoders = [(index, msgspec.json.Decoder(fields[index].annotation).decode) for index in self._json]
        self._packed = {index for index in self._json if isinstance(table.columns[index].type, PackedJsonText)}
        self._flags = [index for index, column in enumerate(table.columns) if isinstance(column.type, Boolean)]

    def decode(self, row: Row, *, is_checked: bool = False) -> tuple[Any, Row]:
        """The record, and its row as `encode` would give it. A row `is_checked` if it came from either of these."""
        values = list(row)
        for index in self._flags:
            values[index] = bool(values[index])
        try:
            for index, decode in self._decoders:
                if (text := values[index]) is None:
                    continue
                if len(text) > PACKED_ABOVE and index in self._packed:
                    values[index] = Packed(text.encode())
                else:
                    values[index] = value = decode(text)
                    # An unknown field is dropped and a missing one filled in, so either shows on writing it back.
                    if not is_checked and (written := _encode_json(value).decode()) != text:
                        _require_same_fields(msgspec.json.decode(text), msgspec.json.decode(written))
                        row = (*row[:index], written, *row[index + 1 :])
        except msgspec.DecodeError as fault:
            raise UnreadableRow(f"{self.name}.{self.columns[index]} of {row[0]} cannot be read: {fault}") from None
        return self.record(*values), row

    def encode(self, record: Any) -> Row:
        values = list(msgspec.structs.astuple(record))
        for index in self._json:
            if values[index] is not None:
                values[index] = _encode_json(values[index]).decode()
        return tuple(values)


def _require_same_fields(stored: Any, expected: Any, path: str = "") -> None:
    if isinstance(stored, dict) and isinstance(expected, dict):
        odd = sorted(stored.keys() ^ expected.keys())
        if faults := [f"the field {path}{name} is {'unknown' if name in stored else 'missing'}" for name in odd]:
            raise msgspec.ValidationError("; ".join(faults))
        for name in stored:
            _require_same_fields(stored[name], expected[name], f"{path}{name}.")
    elif isinstance(stored, list) and isinstance(expected, list):
        for one, other in zip(stored, expected, strict=True):
            _require_same_fields(one, other, path)


def _methods(model: Any) -> dict[str, Any]:
    """Type checkers take a record for its table, so it must have the table's methods too."""
    members = vars(model).items()
    return {
        name: member for name, member in members if isinstance(member, FunctionType | property) and name[:2] != "__"
    }


def _default(field: Any) -> Any:
    if field.default_factory:
        return msgspec.field(default_factory=field.default_factory)
    return None if field.is_required() else field.default


shape_of: Callable[[Any], Shape] = cache(Shape)


@cache
def postgres_types(shape: Shape) -> tuple[str, ...]:
    """What each column's values are sent as."""
    names = {Boolean: "bool", Integer: "int8", LargeBinary: "bytea"}
    columns = all_tables().tables[shape.name].columns
    return tuple(next((names[kind] for kind in names if isinstance(one.type, kind)), "text") for one in columns)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _marks(mark: str, count: int, first: int = 1) -> list[str]:
    return [mark.format(number) for number in range(first, first + count)]


@lru_cache(maxsize=2048)
def select_sql(shape: Shape, mark: str, count: int, suffix: str) -> str:
    return f"SELECT {_listed(shape.columns)} FROM {shape.name} WHERE id IN ({', '.join(_marks(mark, count))}){suffix}"


@lru_cache(maxsize=2048)
def insert_sql(shape: Shape, mark: str, count: int) -> str:
    width = len(shape.columns)
    rows = (f"({', '.join(_marks(mark, width, 1 + row * width))})" for row in range(count))
    return f"INSERT INTO {shape.name} ({_listed(shape.columns)}) VALUES {', '.join(rows)}"


@lru_cache(maxsize=2048)
def update_sql(shape: Shape, mark: str, changed: tuple[bool, ...]) -> str:
    *marks, id_mark = _marks(mark, sum(changed) + 1)
    names = compress(shape.columns, changed)
    assignments = ", ".join(f'"{name}" = {value}' for name, value in zip(names, marks, strict=True))
    return f"UPDATE {shape.name} SET {assignments} WHERE id = {id_mark}"
