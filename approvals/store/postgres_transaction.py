"""A batch on PostgreSQL, usually in two round trips: BEGIN with its locks and reads, and its writes with COMMIT."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, compress
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import Connection, Executable, Result

from approvals.clock import Clock
from approvals.store.database import LOCK_NOT_AVAILABLE, POSTGRESQL
from approvals.store.postgres_shared_rows import DIVISION_BY_ZERO, SHARED, SharedRow
from approvals.store.shapes import Row, Shape, insert_sql, postgres_types, select_sql, shape_of, update_sql
from approvals.store.tables.installation import Fact
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.runs import ToolCost
from approvals.store.transaction import Contended, Transaction

if TYPE_CHECKING:
    from approvals.store.postgres_pipeline import Pipeline

C = TypeVar("C")
T = TypeVar("T")

_MARK, _LOCK = POSTGRESQL.mark, " ORDER BY id FOR NO KEY UPDATE"
_IDS_PER_QUERY = 512
_ROWS_PER_INSERT = 16
# Once the COMMIT is on its way, a caller that leaves goes unnoticed. So a longer wait is made at the start instead.
_SHORT_WAITS = "SET LOCAL lock_timeout = '250ms'"
# A batch that has locked one shared row takes the others out of order, so it gives way at the first sign of a deadlock.
_NO_WAITS = "SET LOCAL lock_timeout = '5ms'"
# A plan that was prepared while its table was small would go on reading all of it, until the table is next analysed.
_BY_INDEX, _AS_PLANNED = "SET LOCAL enable_seqscan = off", "SET LOCAL enable_seqscan TO DEFAULT"
_MOST_USUAL, _USUAL_FOR_BATCHES = 16, 100


class UsualRows:
    """The ids of rows that recent batches read without naming them. Each batch reads them afresh as it begins."""

    def __init__(self) -> None:
        self._batch = 0
        self._used_in: dict[Shape, dict[str, int]] = {shape_of(table): {} for table in (Fact, AgentKey, ToolCost)}

    def note(self, shape: Shape, row_id: str) -> None:
        if (used_in := self._used_in.get(shape)) is not None and (row_id in used_in or len(used_in) < _MOST_USUAL):
            used_in[row_id] = self._batch

    def for_next_batch(self) -> dict[Shape, set[str]]:
        self._batch += 1
        if self._batch % _USUAL_FOR_BATCHES == 0:
            for shape, used_in in self._used_in.items():
                self._used_in[shape] = {one: at for one, at in used_in.items() if at > self._batch - _USUAL_FOR_BATCHES}
        return {shape: set(used_in) for shape, used_in in self._used_in.items()}


class PostgresTransaction(Transaction[C]):
    def __init__(
        self, connection: Connection, clock: Clock, context: C, usual: UsualRows, meanwhile: Callable[[], None]
    ) -> None:
        """`meanwhile` is called once its first round trip is under way, and before any wait."""
        super().__init__(connection, POSTGRESQL, clock, context)
        driver: Any = self._driver
        self._pipeline: Pipeline = driver.statements
        self._usual, self._meanwhile = usual, meanwhile
        self._is_retry = self._has_own_query = False
        # Unlocked rows as PostgreSQL gave them, whether or not a verb has asked for them yet.
        self._as_read: dict[Shape, dict[str, Row | None]] = defaultdict(dict)
        self._shared: dict[tuple[str, str], SharedRow] = {}

    def take_first_locks(self, locks: Mapping[type[Any], list[str]], *, is_retry: bool) -> None:
        """Only these are waited for, and every server takes them in one order. Only a retry locks shared rows."""
        self._is_retry = is_retry
        self._pipeline.add(_BY_INDEX)
        unlocked, asked = self._usual.for_next_batch(), []
        for table in sorted(locks, key=_lock_order):
            shape, row_ids = shape_of(table), set(locks[table])
            if table in SHARED and not is_retry:
                unlocked.setdefault(shape, set()).update(row_ids)
            else:
                self._locked[shape] |= row_ids
                self._records[shape].update(dict.fromkeys(row_ids))
                asked += [(shape, True)] * self._ask_for(shape, sorted(row_ids), _LOCK)
        # These come last, so that they show whatever was committed during a wait for the locks.
        for shape, row_ids in unlocked.items():
            row_ids -= self._locked[shape]
            self._as_read[shape] = dict.fromkeys(row_ids)
            asked += [(shape, False)] * self._ask_for(shape, list(row_ids), "")
        for (shape, is_locked), rows in zip(asked, self._pipeline.send(self._meanwhile), strict=True):
            for row in rows:
                if is_locked:
                    self._keep(shape, row)
                else:
                    self._as_read[shape][row[0]] = row

    def get_for_adding(self, table: type[T], row_id: str) -> T | None:
        shape = shape_of(table)
        if row_id not in self._locked[shape]:
            record = None if self._is_retry else self.get(table, row_id)
            if record is None or (as_read := self._as_read[shape].get(row_id)) is None:
                return self.get_for_update(table, row_id)
            self._shared[shape.name, row_id] = SharedRow(table, record, as_read, self._stored[shape].pop(row_id))
            self._locked[shape].add(row_id)
        return self.get(table, row_id)

    def is_adding_to(self, table: type[Any], row_id: str) -> bool:
        return (shape_of(table).name, row_id) in self._shared

    def rely_on_room(self, table: type[Any], row_id: str, column: str, room: int) -> None:
        if shared := self._shared.get((shape_of(table).name, row_id)):
            shared.room[column] = min(room, shared.room.get(column, room))

    def get_for_update(self, table: type[T], row_id: str) -> T | None:
        if table in SHARED:
            self.lock(table, (row_id,))
        return super().get_for_update(table, row_id)

    def lock(self, table: type[Any], row_ids: Iterable[str]) -> None:
        shape, row_ids = shape_of(table), list(row_ids)
        for row_id in row_ids if table in SHARED else ():
            if shared := self._shared.pop((shape.name, row_id), None):
                # What has been decided so far stands only if nobody has changed it since it was read.
                if self._select_for_update(table, [row_id]) != [shared.as_read]:
                    raise Contended([(table, row_id)])
                self._stored[shape][row_id] = shared.stored
        super().lock(table, row_ids)

    def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> Result[*tuple[Any, ...]]:
        if not self._has_own_query:
            self._has_own_query = True
            self._pipeline.add(_AS_PLANNED)
        return super().execute(statement, values)

    def flush(self) -> None:
        super().flush()
        self._pipeline.send()

    def finish(self) -> None:
        additions = []
        for (_, row_id), shared in sorted(self._shared.items()):
            if addition := shared.addition():
                additions.append(addition)
            else:
                self.lock(shared.table, [row_id])
        if self._is_retry:
            self.flush()
            return
        has_locked_one = sum(len(self.locked(table)) for table in SHARED) > len(self._shared)
        self._pipeline.add(_NO_WAITS if has_locked_one else _SHORT_WAITS)
        super().flush()
        for addition in additions:
            self._pipeline.add(*addition)
        contended = Contended([(shared.table, row_id) for (_, row_id), shared in self._shared.items()])
        self._pipeline.raises = {DIVISION_BY_ZERO: contended, LOCK_NOT_AVAILABLE: contended}

    def _fetch_locked(self, table: type[Any], row_ids: list[str]) -> None:
        self._take(shape_of(table), row_ids, self._select_for_update(table, row_ids))

    def _select_for_update(self, table: type[Any], row_ids: list[str]) -> list[Row]:
        self._ask_for(shape_of(table), row_ids, _LOCK + " NOWAIT")
        self._pipeline.raises = {LOCK_NOT_AVAILABLE: Contended([(table, row_id) for row_id in row_ids])}
        return [*chain(*self._pipeline.send())]

    def _select(self, shape: Shape, row_ids: Sequence[str]) -> list[Row]:
        as_read = self._as_read[shape]
        if missing := [row_id for row_id in row_ids if row_id not in as_read]:
            self._ask_for(shape, missing, "")
            as_read |= dict.fromkeys(missing) | {row[0]: row for row in chain(*self._pipeline.send())}
        if len(row_ids) == 1:
            self._usual.note(shape, row_ids[0])
        return [row for row_id in row_ids if (row := as_read[row_id])]

    def forget(self) -> None:
        super().forget()
        self._as_read.clear()

    def _ask_for(self, shape: Shape, row_ids: list[str], suffix: str) -> int:
        """Returns how many statements that takes."""
        row_ids = [row_id for row_id in row_ids if "\0" not in row_id]
        starts = range(0, len(row_ids), _IDS_PER_QUERY)
        for start in starts:
            some = row_ids[start : start + _IDS_PER_QUERY]
            # Padded to a power of two, so that a few prepared statements serve every size of batch.
            count = 1 << (len(some) - 1).bit_length()
            some += some[-1:] * (count - len(some))
            self._pipeline.add(select_sql(shape, _MARK, count, suffix), ("text",) * count, some)
        return len(starts)

    def _update(self, shape: Shape, changed: tuple[bool, ...], rows: list[Row]) -> None:
        sql, types = update_sql(shape, _MARK, changed), (*compress(postgres_types(shape), changed), "text")
        for row in rows:
            self._pipeline.add(sql, types, row)

    def _insert(self, shape: Shape, rows: list[Row]) -> None:
        for start in range(0, len(rows), _ROWS_PER_INSERT):
            some = rows[start : start + _ROWS_PER_INSERT]
            self._pipeline.add(insert_sql(shape, _MARK, len(some)), postgres_types(shape) * len(some), [*chain(*some)])


def _lock_order(table: type[Any]) -> tuple[bool, bool, str]:
    """A run's lock guards the rows that belong to it, so runs come first. Shared rows are last in every batch."""
    name = shape_of(table).name
    return name != "runs", table in SHARED, name
