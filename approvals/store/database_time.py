"""The database's clock, which is the authority for every server that shares it."""

import time

from approvals.store.database import Database

_NOW_US = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint"


class DatabaseTime:
    """PostgreSQL's is read now and then, and carried forward in between. SQLite's is this machine's own."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._offset_ns: int | None = None
        self.sample()

    def sample(self) -> None:
        if not self._database.is_sqlite:
            with self._database.connect() as connection:
                now_us: int = connection.exec_driver_sql(_NOW_US).scalar_one()
                self._offset_ns = now_us * 1000 - time.monotonic_ns()

    def now_ns(self) -> int:
        return time.time_ns() if self._offset_ns is None else time.monotonic_ns() + self._offset_ns
