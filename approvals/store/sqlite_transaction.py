"""A batch on SQLite. It reuses the busiest rows of earlier batches, for as long as nobody else writes to the file."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import Connection, Executable, Result
from sqlalchemy.dialects import sqlite
from sqlmodel.sql.expression import SelectOfScalar

from approvals.clock import Clock
from approvals.store.database import SQLITE
from approvals.store.shapes import Row, Shape, shape_of
from approvals.store.tables.accounts import Account
from approvals.store.tables.cards import Card
from approvals.store.tables.installation import Fact
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.people import User, UserToken
from approvals.store.tables.runs import Action, HistorySummary, IdempotencyRecord, Run, ToolCost
from approvals.store.transaction import Transaction

C = TypeVar("C")

_BUSIEST = (Run, Action, Card, Account, HistorySummary, IdempotencyRecord, ToolCost, AgentKey, User, UserToken, Fact)
# Of one table. Then it starts afresh, which costs one more query for each row that is still in use.
_MOST_ROWS = 512

_Rows = dict[Shape, dict[str, Row | None]]


class RecentRows:
    """As they were committed, with None for an id that has no row."""

    def __init__(self) -> None:
        self.rows: _Rows = {}
        # The connection, and SQLite's count of other connections' commits.
        self.as_of: object = None


class SqliteTransaction(Transaction[C]):
    def __init__(self, connection: Connection, clock: Clock, context: C, recent: RecentRows) -> None:
        super().__init__(connection, SQLITE, clock, context)
        self._recent = recent
        self._as_of = (self._driver, self._cursor.execute("PRAGMA data_version").fetchall())
        is_current = recent.as_of == self._as_of and recent.rows
        self._known: _Rows = recent.rows if is_current else {shape_of(table): {} for table in _BUSIEST}
        # Only a commit that is known to have landed gives them back.
        recent.as_of = None

    def committed(self) -> None:
        for shape, known in self._known.items():
            if records := self._records.get(shape):
                stored = self._stored[shape]
                for row_id in records:
                    known[row_id] = stored.get(row_id)
                if len(known) > _MOST_ROWS:
                    known.clear()
        self._recent.rows, self._recent.as_of = self._known, self._as_of

    def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> Result[*tuple[Any, ...]]:
        if not statement.is_select:
            self._known = {}
        return super().execute(statement, values)

    def _rows_from(self, statement: SelectOfScalar[Any], values: Mapping[str, Any]) -> Iterable[Row]:
        """SQLAlchemy would take several times as long as the query."""
        rows: list[Row] = self._cursor.execute(_sql_of(statement), values).fetchall()
        return rows

    def forget(self) -> None:
        self._known = {}
        super().forget()

    def _fetch(self, shape: Shape, row_ids: Sequence[str]) -> None:
        known, records, unknown = self._known.get(shape, {}), self._records[shape], []
        for row_id in row_ids:
            if row_id not in known:
                unknown.append(row_id)
            elif row := known[row_id]:
                records[row_id], self._stored[shape][row_id] = shape.decode(row, is_checked=True)
            else:
                records[row_id] = None
        if unknown:
            super()._fetch(shape, unknown)


@cache
def _sql_of(statement: SelectOfScalar[Any]) -> str:
    return statement.compile(dialect=sqlite.dialect(paramstyle="named")).string
