"""A table's rows as plain records with the table's own fields, and the SQL that moves them.

An ORM session takes several times as long as a whole decision, so rows never become SQLModel instances.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import compress
from typing import Any

import msgspec
from sqlalchemy import Boolean, Table

from approvals.store.tables import all_tables
from approvals.store.tables.columns import JsonText

Row = Sequence[Any]

_encode_json = msgspec.json.Encoder().encode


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
            model.__name__, [(name, Any, _default(field)) for name, field in zip(self.columns, fields, strict=True)]
        )
        self._json = [index for index, column in enumerate(table.columns) if isinstance(column.type, JsonText)]
        self._decoders: list[tuple[int, Callable[[Any], Any]]] = [
            *((index, msgspec.json.Decoder(fields[index].annotation).decode) for index in self._json),
            *((index, bool) for index, column in enumerate(table.columns) if isinstance(column.type, Boolean)),
        ]

    def decode(self, row: Row) -> Any:
        values = list(row)
        for index, decode in self._decoders:
            if values[index] is not None:
                values[index] = decode(values[index])
        return self.record(*values)

    def encode(self, record: Any) -> Row:
        values = list(msgspec.structs.astuple(record))
        for index in self._json:
            if values[index] is not None:
                values[index] = _encode_json(values[index]).decode()
        return tuple(values)


def _default(field: Any) -> Any:
    if field.default_factory:
        return msgspec.field(default_factory=field.default_factory)
    return None if field.is_required() else field.default


shape_of: Callable[[Any], Shape] = cache(Shape)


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
