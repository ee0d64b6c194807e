"""Many statements in one round trip, straight through libpq.

psycopg's own pipeline takes longer over each statement than PostgreSQL takes to run it.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, Format
from psycopg.pq.abc import PGresult
from psycopg.waiting import Ready, Wait

_MOST_PREPARED = 500
_BINARY = int(Format.BINARY)
_ROWS, _FAILED, _SKIPPED = ExecStatus.TUPLES_OK, ExecStatus.FATAL_ERROR, ExecStatus.PIPELINE_ABORTED


class _Statement:
    def __init__(self, connection: psycopg.Connection[Any], sql: str, types: Sequence[str], name: str) -> None:
        self.sql, self.name, self.is_prepared = sql.encode(), name.encode(), False
        self.oids = [connection.adapters.types.get_oid(each) for each in types]
        self.formats = [_BINARY] * len(types)
        self._dump_as = [PyFormat.BINARY] * len(types)
        self._values = Transformer(connection)
        self._values.set_dumper_types(self.oids, Format.BINARY)
        self._knows_columns = False

    def dump(self, values: Sequence[Any]) -> Any:
        return self._values.dump_sequence(values, self._dump_as) if values else None

    def load(self, result: PGresult) -> list[Any]:
        self._values.set_pgresult(result, set_loaders=not self._knows_columns)
        self._knows_columns = True
        rows = self._values.load_rows(0, result.ntuples, tuple)
        self._values.set_pgresult(None, set_loaders=False)
        return rows


class Pipeline:
    """Statements wait here until `send`. If one fails, PostgreSQL skips those after it."""

    def __init__(self, connection: psycopg.Connection[Any], *, prepares: bool) -> None:
        self._connection, self._prepares = connection, prepares
        self._known: dict[str, _Statement] = {}
        self._queued: list[tuple[_Statement, Any]] = []
        # What the next `send` raises in place of PostgreSQL's error, by SQLSTATE.
        self.raises: dict[str | None, Exception] = {}
        # Whether the last statement that was sent is known not to have run.
        self.was_cut_short = False

    def add(self, sql: str, types: Sequence[str] = (), values: Sequence[Any] = (), *, prepare: bool = True) -> None:
        """`types` are PostgreSQL's names for those of `$1`, `$2` and so on."""
        if (statement := self._known.get(sql)) is None:
            is_kept = len(self._known) < _MOST_PREPARED
            name = f"approvals_{len(self._known)}" if is_kept and prepare and self._prepares else ""
            statement = _Statement(self._connection, sql, types, name)
            if is_kept:
                self._known[sql] = statement
        self._queued.append((statement, statement.dump(values)))

    def clear(self) -> None:
        self._queued, self.raises = [], {}

    def send(self, meanwhile: Callable[[], None] = lambda: None) -> list[list[Any]]:
        """The rows of each statement that returns rows."""
        queued, raises, pgconn = self._queued, self.raises, self._connection.pgconn
        self.clear()
        self.was_cut_short = False
        if not queued:
            return []
        # One for each answer to come, with whether that is the answer to preparing it.
        sent: list[tuple[_Statement, bool]] = []
        preparing = set()
        pgconn.enter_pipeline_mode()
        for statement, values in queued:
            if not statement.name:
                pgconn.send_query_params(statement.sql, values, statement.oids, statement.formats, _BINARY)
            else:
                if not statement.is_prepared and statement not in preparing:
                    pgconn.send_prepare(statement.name, statement.sql, statement.oids)
                    preparing.add(statement)
                    sent.append((statement, True))
                pgconn.send_query_prepared(statement.name, values, statement.formats, _BINARY)
            sent.append((statement, False))
        pgconn.pipeline_sync()
        meanwhile()
        results = self._connection.wait(self._results(len(sent)))
        pgconn.exit_pipeline_mode()

        rows = []
        for (statement, is_preparation), result in zip(sent, results, strict=True):
            if (status := result.status) == _FAILED:
                self.was_cut_short = results[-1].status == _SKIPPED
                error = error_from_result(result)
                raise raises.get(error.sqlstate, error)
            if is_preparation:
                statement.is_prepared = True
            elif status == _ROWS:
                rows.append(statement.load(result))
        return rows

    def _results(self, count: int) -> Generator[Wait, Ready | int, list[PGresult]]:
        pgconn, results = self._connection.pgconn, list[PGresult]()
        while pgconn.flush():
            # PostgreSQL stops reading while its own answers go unread.
            if (yield Wait.RW) & Ready.R:
                pgconn.consume_input()
        # libpq ends each statement's answer with a None, and the pipeline with one more result.
        for _ in range(2 * count + 1):
            while pgconn.is_busy():
                if (yield Wait.R):
                    pgconn.consume_input()
            if (result := pgconn.get_result()) is not None:
                results.append(result)
        if len(results) != count + 1 or results.pop().status != ExecStatus.PIPELINE_SYNC:
            raise psycopg.OperationalError(f"the connection was lost: {pgconn.error_message.decode(errors='replace')}")
        return results
