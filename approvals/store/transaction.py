"""Reading rows, and changing them as one unit of work."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress
from operator import ne
from typing import Any, Generic, NoReturn, ParamSpec, TypeVar

import msgspec
from sqlalchemy import Connection, Executable, Result
from sqlmodel.sql.expression import SelectOfScalar

from approvals.clock import Clock
from approvals.store.database import Dialect
from approvals.store.shapes import Row, Shape, insert_sql, select_sql, shape_of, update_sql

C = TypeVar("C")
T = TypeVar("T")
P = ParamSpec("P")

_IDS_PER_QUERY = 500
_snapshot = msgspec.json.Encoder().encode


class Contended(Exception):
    """Another server holds one of these rows, or has changed it. To wait with other locks in hand could deadlock."""

    def __init__(self, rows: Sequence[tuple[type[Any], str]]) -> None:
        self.rows = rows


class NotLocked(Exception):
    """A verb changed a row that it had not locked, which could undo another server's change."""


class _JobWrites:
    """What one job of a batch has written. A change to a record shows against its state when the job first got it."""

    def __init__(self, outer: "_JobWrites | None" = None) -> None:
        self.wrote = False
        self._outer = outer
        self._first_seen: dict[int, tuple[Any, bytes]] = {}

    def watch(self, record: Any) -> None:
        if id(record) not in self._first_seen:
            state = _snapshot(record)
            self._first_seen[id(record)] = (record, state)
            if self._outer and (earlier := self._outer._first_seen.get(id(record))):
                self._outer.wrote |= earlier[1] != state

    def accept(self, inner: "_JobWrites") -> None:
        """What the inner block changed no longer counts."""
        self._first_seen.update((key, (record, _snapshot(record))) for key, (record, _) in inner._first_seen.items())

    def any(self) -> bool:
        return self.wrote or any(_snapshot(record) != state for record, state in self._first_seen.values())


class Reader(Generic[C]):
    """One consistent view of the store, at one moment. `context` is whatever the store's owner gave it."""

    def __init__(self, connection: Connection, dialect: Dialect, clock: Clock, context: C) -> None:
        self.context = context
        self.now_ms = clock.now_ms()
        self._connection = connection
        self._driver = connection.connection.dbapi_connection
        self._cursor = dialect.cursor(self._driver)
        self._dialect = dialect
        self._clock = clock
        # Each row is one record for the whole transaction; None notes an id that has no row.
        self._records: dict[Shape, dict[str, Any]] = defaultdict(dict)
        self._stored: dict[Shape, dict[str, Row]] = defaultdict(dict)

    def close(self) -> None:
        """Left to the collector, a SQLite cursor resets its statement under whichever thread is then running it."""
        self._cursor.close()

    def get(self, table: type[T], row_id: str) -> T | None:
        """A row by its id, unlocked. It must not be changed."""
        shape = shape_of(table)
        records = self._records[shape]
        if row_id not in records:
            self._fetch(shape, [row_id])
        record: T | None = records[row_id]
        return record

    def get_for_update(self, table: type[T], row_id: str) -> T | None:
        """In a write, the row is locked and changes to its attributes are saved. In a read this is `get`."""
        return self.get(table, row_id)

    def require(self, table: type[T], row_id: str) -> T:
        """As `get`, for a row that another row refers to."""
        return self.get(table, row_id) or _missing(table, row_id)

    def require_for_update(self, table: type[T], row_id: str) -> T:
        return self.get_for_update(table, row_id) or _missing(table, row_id)

    def load(self, table: type[Any], row_ids: Iterable[str]) -> None:
        """Fetches many rows at once, so that `get` needs no query for them."""
        shape = shape_of(table)
        self._fetch(shape, [row_id for row_id in row_ids if row_id not in self._records[shape]])

    def all(self, statement: SelectOfScalar[T]) -> list[T]:
        """The rows of a `select(Table)`, unlocked."""
        return self._records_of(shape_of(statement.column_descriptions[0]["entity"]), self.execute(statement))

    def _records_of(self, shape: Shape, result: Iterable[Row]) -> list[Any]:
        records, rows = self._records[shape], [tuple(row) for row in result]
        if not shape.keyed:
            return [shape.decode(row)[0] for row in rows]
        for row in rows:
            if records.get(row[0]) is None:
                self._keep(shape, row)
        return [records[row[0]] for row in rows]

    def first(self, statement: SelectOfScalar[T]) -> T | None:
        return next(iter(self.all(statement.limit(1))), None)

    def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> Result[*tuple[Any, ...]]:
        """Any other statement. JSON columns come back as text."""
        return self._connection.execute(statement, values)

    def forget(self) -> None:
        """Lets go of the rows read so far, for a long read. Changes that have not been flushed are lost."""
        self._records.clear()
        self._stored.clear()

    def _fetch(self, shape: Shape, row_ids: Sequence[str]) -> None:
        self._take(shape, row_ids, self._select(shape, row_ids))

    def _select(self, shape: Shape, row_ids: Sequence[str]) -> list[Row]:
        # PostgreSQL cannot hold a NUL, so an id with one has no row there either.
        row_ids = [row_id for row_id in row_ids if "\0" not in row_id]
        rows = []
        for start in range(0, len(row_ids), _IDS_PER_QUERY):
            some = row_ids[start : start + _IDS_PER_QUERY]
            rows += self._cursor.execute(select_sql(shape, self._dialect.mark, len(some), ""), some).fetchall()
        return rows

    def _take(self, shape: Shape, row_ids: Sequence[str], rows: list[Row]) -> None:
        records = self._records[shape]
        earlier = {row_id: record for row_id in row_ids if (record := records.get(row_id))}
        records.update(dict.fromkeys(row_ids))
        for row in rows:
            self._keep(shape, row)
        # Whoever holds the record from before it was locked sees, and changes, the fresh one.
        for row_id, record in earlier.items():
            if fresh := records[row_id]:
                for name in shape.columns:
                    setattr(record, name, getattr(fresh, name))
                records[row_id] = record
            else:
                del self._stored[shape][row_id]

    def _keep(self, shape: Shape, row: Row) -> None:
        self._records[shape][row[0]], self._stored[shape][row[0]] = shape.decode(row)


class Transaction(Reader[C]):
    """Changes are gathered in memory, and written in as few statements as they allow.

    As it stands it has one lock on every row, as SQLite does. `PostgresTransaction` locks the rows themselves.
    """

    def __init__(self, connection: Connection, dialect: Dialect, clock: Clock, context: C) -> None:
        super().__init__(connection, dialect, clock, context)
        self.topics: set[str] = set()
        self._added: dict[Shape, list[Any]] = defaultdict(list)
        self._locked: dict[Shape, set[str]] = defaultdict(set)
        self._job = _JobWrites()

    def get(self, table: type[T], row_id: str) -> T | None:
        shape = shape_of(table)
        record: T | None = self._records[shape].get(row_id) or super().get(table, row_id)
        if record is not None and row_id in self._locked[shape]:
            self._job.watch(record)
        return record

    def all_from(self, table: type[T], statement: SelectOfScalar[T], values: Mapping[str, Any]) -> list[T]:
        """As `all`, for a statement that is built once and reads no other table. Other changes are not written yet."""
        if self._locked[shape := shape_of(table)]:
            self.flush()
        return self._records_of(shape, self._rows_from(statement, values))

    def _rows_from(self, statement: SelectOfScalar[Any], values: Mapping[str, Any]) -> Iterable[Row]:
        return super().execute(statement, values)

    def _records_of(self, shape: Shape, result: Iterable[Row]) -> list[Any]:
        records = super()._records_of(shape, result)
        for record in records:
            self._job.watch(record)
        return records

    def get_for_update(self, table: type[T], row_id: str) -> T | None:
        shape = shape_of(table)
        if row_id not in self._locked[shape]:
            self.lock(table, (row_id,))
        record: T | None = self._records[shape][row_id]
        if record is not None:
            self._job.watch(record)
        return record

    def get_for_adding(self, table: type[T], row_id: str) -> T | None:
        """As `get_for_update`, for a row that all servers share. They may go on adding to its sums until the commit."""
        return self.get_for_update(table, row_id)

    def require_for_adding(self, table: type[T], row_id: str) -> T:
        return self.get_for_adding(table, row_id) or _missing(table, row_id)

    def is_adding_to(self, table: type[Any], row_id: str) -> bool:
        """Whether other servers can add to this row meanwhile, so that `rely_on_room` matters."""
        return False

    def rely_on_room(self, table: type[Any], row_id: str, column: str, room: int) -> None:
        """If other servers have added more than `room` to this sum, the batch starts again with the row locked."""

    def take_first_locks(self, locks: Mapping[type[Any], list[str]], *, is_retry: bool) -> None:
        """For the rows that the jobs named. `is_retry` says that an earlier attempt met another server."""
        for table, row_ids in locks.items():
            self.lock(table, row_ids)

    def lock(self, table: type[Any], row_ids: Iterable[str]) -> None:
        """Fetches and locks many rows at once. A record that was read earlier, unlocked, is brought up to date."""
        shape = shape_of(table)
        wanted = sorted(set(row_ids) - self._locked[shape])
        if read_before := self._stored[shape].keys() & wanted:
            self._changes(shape, read_before)
        self._locked[shape].update(wanted)
        if wanted:
            self._fetch_locked(table, wanted)
        for row_id in read_before:
            self.get(table, row_id)

    def _fetch_locked(self, table: type[Any], row_ids: list[str]) -> None:
        self.load(table, row_ids)

    def is_locked(self, table: type[Any], row_id: str) -> bool:
        return row_id in self._locked[shape_of(table)]

    def locked(self, table: type[T]) -> list[T]:
        """Every row of the table that this batch of jobs has locked."""
        shape = shape_of(table)
        return [record for row_id in self._locked[shape] if (record := self._records[shape][row_id])]

    def add(self, table: Callable[P, T], *args: P.args, **fields: P.kwargs) -> T:
        shape = shape_of(table)
        record: Any = shape.record(*args, **fields)
        self._added[shape].append(record)
        self._job.wrote = True
        if shape.keyed:
            self._records[shape][record.id] = record
            self._locked[shape].add(record.id)
        added: T = record
        return added

    def delete(self, table: type[Any], row_id: str) -> None:
        shape = shape_of(table)
        self.flush()
        self._cursor.execute(f"DELETE FROM {shape.name} WHERE id = {self._dialect.mark.format(1)}", (row_id,))
        self._job.wrote = True
        self._records[shape][row_id] = None
        self._stored[shape].pop(row_id, None)

    def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> Result[*tuple[Any, ...]]:
        self.flush()
        self._job.wrote |= statement.is_dml
        return super().execute(statement, values)

    def begin_job(self) -> None:
        self._job = _JobWrites()
        self.tick()

    def job_has_written(self) -> bool:
        """Whether the job has written anything that it did not mean to keep if it was refused."""
        return self._job.any()

    @contextmanager
    def kept_if_refused(self) -> Iterator[None]:
        """For writes that stand even though the verb goes on to raise a `Refusal`. Get their rows inside the block."""
        outer, self._job = self._job, _JobWrites(self._job)
        try:
            yield
        finally:
            outer.accept(self._job)
            self._job = outer

    def wake(self, topic: str) -> None:
        """Wakes whoever listens to `topic`, once this is on disk."""
        self.topics.add(topic)

    def tick(self, not_before_ms: int = 0) -> None:
        """Reads the clock again, as one must after waiting for a lock."""
        self.now_ms = max(self._clock.now_ms(), not_before_ms)

    def catch_up(self, moment_ms: int) -> None:
        """From now on this server's time runs on from `moment_ms` at the least."""
        self._clock.catch_up(moment_ms)

    def finish(self) -> None:
        """Nothing but the commit may follow."""
        self.flush()

    def committed(self) -> None:
        """It is known to be on disk."""

    def flush(self) -> None:
        for shape, stored in self._stored.items():
            for changed, rows in self._changes(shape, stored).items():
                self._update(shape, changed, rows)
        for shape in sorted(self._added, key=lambda shape: shape.rank):
            rows = [shape.encode(record) for record in self._added.pop(shape)]
            self._insert(shape, rows)
            if shape.keyed:
                self._stored[shape].update((row[0], row) for row in rows)

    def _update(self, shape: Shape, changed: tuple[bool, ...], rows: list[Row]) -> None:
        self._cursor.executemany(update_sql(shape, self._dialect.mark, changed), rows)

    def _insert(self, shape: Shape, rows: list[Row]) -> None:
        """A row at a time: SQLite journals a statement of several rows, and is slower for it."""
        self._cursor.executemany(insert_sql(shape, self._dialect.mark, 1), rows)

    def _changes(self, shape: Shape, row_ids: Iterable[str]) -> dict[tuple[bool, ...], list[Row]]:
        """Only changed columns are written, which spares their indexes."""
        changes: dict[tuple[bool, ...], list[Row]] = defaultdict(list)
        records, stored = self._records[shape], self._stored[shape]
        for row_id in row_ids:
            row, before = shape.encode(records[row_id]), stored[row_id]
            if row != before:
                if row_id not in self._locked[shape]:
                    raise NotLocked(f"{row_id} in {shape.name} was changed without a lock: use get_for_update")
                differs = tuple(map(ne, row, before))
                changes[differs].append([*compress(row, differs), row_id])
                stored[row_id] = row
        return changes


def _missing(table: type[Any], row_id: str) -> NoReturn:
    raise LookupError(f"{row_id} is missing from {shape_of(table).name}")
