"""Copying every table from one database to another, of either kind, a row at a time."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg
from sqlalchemy import Connection, Table, select

from approvals.errors import SetupError
from approvals.store.database import Database
from approvals.store.migrate import migrate
from approvals.store.shapes import Row
from approvals.store.tables import all_tables


def copy_tables(source: Connection, target: Connection) -> int:
    """Both are in this release's format, and in a transaction. Parents go first. Returns how many rows there were."""
    copied = 0
    for table in all_tables().sorted_tables:
        columns = ", ".join(f'"{column.name}"' for column in table.columns)
        try:
            with closing(source.connection.cursor()) as reading, closing(target.connection.cursor()) as writing:
                # On PostgreSQL `execute` would fetch the whole table first.
                read = reading.stream if isinstance(reading, psycopg.Cursor) else reading.execute
                with closing(read(f"SELECT {columns} FROM {table.name}")) as rows:
                    copied += _write(writing, table, columns, rows)
        except (sqlite3.Error, psycopg.Error) as error:
            # Further lines quote the row.
            raise SetupError(f"cannot copy the table {table.name}: {str(error).splitlines()[0]}") from None
    return copied


def _write(cursor: Any, table: Table, columns: str, rows: Iterable[Row]) -> int:
    if isinstance(cursor, psycopg.Cursor):
        with cursor.copy(f"COPY {table.name} ({columns}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    else:
        cursor.executemany(f"INSERT INTO {table.name} ({columns}) VALUES ({', '.join('?' * len(table.columns))})", rows)
    return int(cursor.rowcount)


@contextmanager
def filling(database: Database) -> Iterator[Connection]:
    """A transaction on a database that holds nothing of ours, which nobody else can write to until it ends."""
    tables = all_tables().tables
    try:
        migrate(database)
        with database.begun(database.dialect.begin_long_write) as connection:
            if not database.is_sqlite:
                connection.exec_driver_sql(f"LOCK TABLE {', '.join(tables)} IN EXCLUSIVE MODE")
            if any(connection.execute(select(1).select_from(table).limit(1)).first() for table in tables.values()):
                place = database.url.set(query={})
                how = "delete that file" if database.is_sqlite else "drop and recreate it"
                raise SetupError(
                    f"the database at {place} is not empty, and is never overwritten. Even starting a server on it, "
                    f"or running a command, fills it. If it holds nothing that you need, {how}; otherwise use a new one"
                )
            yield connection
    finally:
        database.engine.dispose()
