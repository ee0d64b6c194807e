"""A transaction on a throwaway database, for one thread. Rows stay in memory for as long as they can."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar, cast

from sqlalchemy import Executable, Result, create_engine
from sqlalchemy.sql.util import find_tables
from sqlmodel.sql.expression import SelectOfScalar

from approvals.clock import frozen_clock
from approvals.store import ids
from approvals.store.database import SQLITE
from approvals.store.shapes import Shape, shape_of
from approvals.store.tables import all_tables
from approvals.store.tables.accounts import AccountReading, AccountRun
from approvals.store.tables.cards import Card, CardArguments
from approvals.store.tables.runs import Action, HistorySummary, Run, Task
from approvals.store.tables.tallies import Tally
from approvals.store.transaction import Reader, Transaction

C = TypeVar("C")
T = TypeVar("T")
P = ParamSpec("P")

MOST_ROWS_IN_MEMORY = 40_000
_TIDY_AFTER_ROWS = 5000
_MOST_ROWS_COMPARED = 200

# The tables whose rows belong to one task, and how an id names that task.
_TASK_OF: dict[Any, Callable[[str], str]] = {
    **dict.fromkeys((Run, Action, Card, CardArguments, Tally), ids.task_stem),
    HistorySummary: lambda row_id: ids.task_stem("_" + row_id),
}
# No decision reads these.
_DISCARDED = frozenset((Task, AccountRun, AccountReading))


class _AllLocked(set[str]):
    def __contains__(self, row_id: object) -> bool:
        return True


class Scratch(Transaction[C]):
    """Its owner sets `now_ms`, and calls `tidy` whenever it holds no record."""

    def __init__(self, context: C) -> None:
        # With no name, SQLite makes a private file that is gone when the connection or the process ends.
        engine = create_engine("sqlite://", creator=lambda: sqlite3.connect(""))
        connection = engine.connect()
        all_tables().create_all(connection)
        super().__init__(connection, SQLITE, frozen_clock(), context)
        self._locked = defaultdict(_AllLocked)
        self._ended: set[str] = set()
        # The live tasks that have rows which are only on disk.
        self._spilled: set[str] = set()
        self._added_lately = 0
        self._is_crowded = False

    def close(self) -> None:
        super().close()
        self._connection.close()
        self._connection.engine.dispose()

    def get(self, table: type[T], row_id: str) -> T | None:
        record: T | None = self._records[shape_of(table)].get(row_id)
        if record is None and (table not in _TASK_OF or (self._spilled and _TASK_OF[table](row_id) in self._spilled)):
            return Reader.get(self, table, row_id)
        return record

    get_for_update = get_for_adding = get

    def lock(self, table: type[Any], row_ids: Iterable[str]) -> None:
        pass

    def add(self, table: Callable[P, T], *args: P.args, **fields: P.kwargs) -> T:
        shape = shape_of(table)
        record: Any = shape.record(*args, **fields)
        if table not in _DISCARDED:
            self._added[shape].append(record)
            self._records[shape][record.id] = record
            self._added_lately += 1
        added: T = record
        return added

    def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> Result[*tuple[Any, ...]]:
        """Only the tables that it names are written first."""
        names = {table.name for table in find_tables(cast(Any, statement), include_crud=True)}
        shapes = [shape for shape in {*self._stored, *self._added} if shape.name in names]
        if any(shape_of(table) in shapes for table in _TASK_OF):
            self._drop_ended()
        self._flush_only(shapes)
        self._is_crowded |= any(len(self._stored[shape]) > _MOST_ROWS_COMPARED for shape in shapes)
        return Reader.execute(self, statement, values)

    def all_from(self, table: type[T], statement: SelectOfScalar[T], values: Mapping[str, Any]) -> list[T]:
        return self._records_of(shape_of(table), self.execute(statement, values))

    def _flush_only(self, shapes: list[Shape]) -> None:
        stored, added = self._stored, self._added
        self._stored = {shape: stored[shape] for shape in shapes}
        self._added = {shape: added.pop(shape) for shape in shapes if shape in added}
        self.flush()
        self._stored, self._added = stored, added

    def tick(self, not_before_ms: int = 0) -> None:
        pass

    def catch_up(self, moment_ms: int) -> None:
        pass

    def wake(self, topic: str) -> None:
        pass

    def end_task(self, stem: str) -> None:
        """Its rows will not be asked for again."""
        self._ended.add(stem)
        self._spilled.discard(stem)

    def tidy(self) -> None:
        """A query compares its tables' rows in memory with the disk, so if they were many they go."""
        if self._is_crowded or self._added_lately > _TIDY_AFTER_ROWS:
            self._drop_ended()
            if self._is_crowded or sum(map(len, self._records.values())) > MOST_ROWS_IN_MEMORY:
                self.flush()
                for table, task_of in _TASK_OF.items():
                    self._spilled.update(map(task_of, self._records[shape_of(table)]))
                self.forget()
            self._added_lately, self._is_crowded = 0, False

    def _drop_ended(self) -> None:
        for table, task_of in _TASK_OF.items() if self._ended else ():
            shape = shape_of(table)
            records, stored = self._records[shape], self._stored[shape]
            ended = [row_id for row_id in records if task_of(row_id) in self._ended]
            # What is on disk may be out of date, and a query across tasks would find it.
            written = [(row_id,) for row_id in ended if stored.pop(row_id, None)]
            self._cursor.executemany(f"DELETE FROM {shape.name} WHERE id = ?", written)
            for row_id in ended:
                del records[row_id]
            if added := [record for record in self._added.pop(shape, ()) if record.id in records]:
                self._added[shape] = added
        self._ended.clear()
