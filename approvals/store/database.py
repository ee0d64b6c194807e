"""Connecting to SQLite or PostgreSQL, and the little in which they differ."""

import logging
import math
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from approvals.errors import SetupError, Unavailable
from approvals.store.database_url import parse_direct_url, parse_url
from approvals.store.sqlite_turns import BEGIN_WRITE, Turns

if TYPE_CHECKING:
    from approvals.store.postgres_connector import Connector

PATIENCE_SECONDS = 3
LOCK_NOT_AVAILABLE = "55P03"
# psycopg takes these for faults of ours: the database is read-only, or has ended a transaction that stood idle.
_ALSO_OUTAGES = ("25006", "25P03")

_SQLITE_PRAGMAS = (
    "synchronous=FULL",
    "fullfsync=ON",
    "foreign_keys=ON",
    # Purged arguments must not linger in free pages.
    "secure_delete=ON",
    # Busy runs rewrite the same pages again and again, so a longer log has fewer to copy for each commit.
    "wal_autocheckpoint=4000",
    "cache_size=-16000",
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dialect:
    mark: str
    begin_read: str
    begin_write: str
    # For a migration or a copy, which waits its turn and may be busy between two statements.
    begin_long_write: str
    cursor: Callable[[Any], Any]


def _raw_cursor(connection: Any) -> Any:
    """It takes PostgreSQL's own placeholders, so that no statement has to be rewritten."""
    import psycopg  # Slow to load, and of no use to SQLite.

    return psycopg.RawCursor(connection)


def _begin(mode: str, *, lock_seconds: int, idle_seconds: int) -> str:
    """Settings travel with BEGIN, since behind a pooler a session lasts for one transaction."""
    settings = {
        "lock_timeout": f"'{lock_seconds}s'",
        # A server that is frozen or cut off must not keep its locks, or its snapshot, from the others.
        "idle_in_transaction_session_timeout": f"'{idle_seconds}s'",
    }
    if "READ ONLY" not in mode:
        # Only a warning tells of a commit that the synchronous replica has not confirmed.
        settings |= {"synchronous_commit": "on", "client_min_messages": "warning"}
    return "; ".join([f"BEGIN ISOLATION LEVEL {mode}", *(f"SET LOCAL {name} = {to}" for name, to in settings.items())])


# A write on SQLite takes the one lock at its start. On PostgreSQL it locks the rows that it reads, in id order.
SQLITE = Dialect("?", "BEGIN", BEGIN_WRITE, BEGIN_WRITE, methodcaller("cursor"))
POSTGRESQL = Dialect(
    "${}",
    _begin("REPEATABLE READ READ ONLY", lock_seconds=PATIENCE_SECONDS, idle_seconds=600),
    _begin("READ COMMITTED", lock_seconds=PATIENCE_SECONDS, idle_seconds=6),
    _begin("READ COMMITTED", lock_seconds=3600, idle_seconds=600),
    _raw_cursor,
)


class Database:
    """`direct_url` leads to the same PostgreSQL database as `url` does, without passing through a pooler."""

    # Only on PostgreSQL.
    connector: "Connector"
    direct: "Connector"

    def __init__(self, url: str, *, direct_url: str | None = None, create: bool = True) -> None:
        self.url = parse_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.dialect = SQLITE if self.is_sqlite else POSTGRESQL
        self._connectors: list[Connector] = []
        self._logged_at = -math.inf
        if self.is_sqlite:
            self.engine = _sqlite_engine(self.url, create)
        else:
            self.engine = _engine(self.url, creator=lambda: self.connector.connect())
            self.connector = self._connector_to(self.url)
            self.direct = self._connector_to(parse_direct_url(direct_url)) if direct_url else self.connector

    def _connector_to(self, url: URL) -> "Connector":
        from approvals.store.postgres_connector import Connector  # psycopg is slow to load, and of no use to SQLite.

        self._connectors.append(Connector(self.engine.dialect.create_connect_args(url)[1]))
        return self._connectors[-1]

    def set_serving(self, serving: bool) -> None:
        """A server's callers need an answer within seconds, where a command can wait for a slow database."""
        for connector in self._connectors:
            connector.serving = serving

    def drop_connections(self) -> None:
        """Those that are in use end with their transactions."""
        self.engine.dispose()
        for connector in self._connectors:
            connector.close_spares()

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """A pooled connection. A database that is down, silent, read-only, locked or full becomes `Unavailable`."""
        try:
            with self.engine.connect() as connection:
                try:
                    yield connection
                except Exception as error:
                    if self.is_outage(error):
                        connection.invalidate()
                        # The other pooled connections are likely to be dead, or on the old primary, too.
                        if _sqlstate(error) != LOCK_NOT_AVAILABLE:
                            self.drop_connections()
                    raise
        except Exception as error:
            if not self.is_outage(error):
                raise
            raise self.outage(" ".join(str(_driver_error(error)).split())) from error

    def outage(self, cause: str) -> Unavailable:
        """Logs the cause, at most once a second."""
        if time.monotonic() - self._logged_at > 1:
            self._logged_at = time.monotonic()
            log.error("The database is unavailable: %s", cause)
        return unavailable()

    @contextmanager
    def begun(self, begin: str) -> Iterator[Connection]:
        with closing(KeptConnection(self)) as once, once.begun(begin) as connection:
            yield connection

    def is_conflict(self, error: BaseException) -> bool:
        """Whether another writer got there first, so that running the work again will see what it did."""
        return _sqlstate(error) in ("23505", "40001", "40P01")

    def is_outage(self, error: BaseException) -> bool:
        """Whether the database cannot do the work for now, as against a fault of ours."""
        driver = self.engine.dialect.loaded_dbapi
        outages = (driver.OperationalError, driver.InterfaceError, PoolTimeout)
        is_operational = isinstance(_driver_error(error), outages) and not self.is_conflict(error)
        return is_operational or _sqlstate(error) in _ALSO_OUTAGES


class Unconfirmed(Unavailable):
    """A commit was sent, and not confirmed. Only a repeat of the request, or a look, can tell what became of it."""

    def __init__(self) -> None:
        super().__init__(
            "database_unavailable",
            "The database is unavailable, and has not said whether this was saved. Try again shortly.",
        )


class KeptConnection:
    """One connection for one transaction after another, which keeps its cached pages and prepared statements."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._open = ExitStack()
        self._pool: object = None
        # The name of a PostgreSQL session that was given up on, and may still hold its locks.
        self._lost: str | None = None

    @contextmanager
    def begun(self, begin: str, deadline: float = math.inf, *, pipelined: bool = False) -> Iterator[Connection]:
        """`deadline`, by `time.monotonic`, ends a server's waits even if PostgreSQL is still at work.

        If it is `pipelined`, PostgreSQL's BEGIN is only queued, and the caller must send that before anything else.
        """
        database, takes_the_file, committing = self._database, begin == SQLITE.begin_write, False
        driver = self._driver(takes_the_file=takes_the_file)
        try:
            if takes_the_file:
                self._turns.begin(driver, PATIENCE_SECONDS)
            elif database.is_sqlite:
                driver.execute(begin)
            else:
                driver.deadline = deadline
                self._end_lost_session(driver)
                if pipelined:
                    for statement in begin.split("; "):
                        driver.statements.add(statement)
                else:
                    driver.execute(begin)
            yield self._connection
            committing = begin != database.dialect.begin_read
            driver.commit()
        except BaseException as error:
            # A write that travelled with the COMMIT may have failed, so that the COMMIT was skipped.
            committing = committing and (database.is_sqlite or not driver.statements.was_cut_short)
            self._roll_back(driver, error)
            self._pool = None
            try:
                with self._open:
                    raise
            except Unavailable as outage:
                if committing:
                    raise Unconfirmed from outage
                raise

    def _driver(self, *, takes_the_file: bool) -> Any:
        # The pool is replaced whenever its connections are found dead.
        if self._pool is not self._database.engine.pool:
            self.close()
            self._connection = self._open.enter_context(self._database.connect())
            self._pool = self._database.engine.pool
            if takes_the_file:
                self._open.enter_context(_not_waiting_for_locks(self._connection))
                self._turns = Turns(self._database.url.database or "")
        return self._connection.connection.dbapi_connection

    def _end_lost_session(self, driver: Any) -> None:
        """While the synchronous replica is away, each further commit would leave one more session waiting for it."""
        if self._lost:
            from approvals.store.postgres_sessions import end_lost_session

            if not end_lost_session(driver, self._lost):
                raise self._database.outage("a commit is waiting for the synchronous replica")
            self._lost = None

    def _roll_back(self, driver: Any, error: BaseException) -> None:
        if not self._database.is_sqlite:
            driver.deadline = math.inf
            if self._database.is_outage(error):
                # Closed with its transaction open, it makes a pooler drop its session too, which may be read-only.
                self._lost = self._lost or driver.name
                return
        try:
            # A SQLite connection that is closed with a statement still referred to would keep its lock.
            driver.rollback()
        except Exception:
            self._connection.invalidate()

    def close(self) -> None:
        if self._pool not in (None, self._database.engine.pool):
            self._connection.invalidate()
        self._pool = None
        self._open.close()


@contextmanager
def _not_waiting_for_locks(connection: Connection) -> Iterator[None]:
    connection.exec_driver_sql("PRAGMA busy_timeout = 0")
    try:
        yield
    finally:
        if not connection.invalidated:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {PATIENCE_SECONDS * 1000}")


def unavailable() -> Unavailable:
    return Unavailable("database_unavailable", "The database is unavailable. Try again shortly.")


def _driver_error(error: BaseException) -> BaseException | None:
    return error.orig if isinstance(error, DBAPIError) else error


def _sqlstate(error: BaseException) -> str | None:
    return getattr(_driver_error(error), "sqlstate", None)


def _engine(url: URL, **options: Any) -> Engine:
    # Transactions are begun by hand, each in the mode that it needs.
    return create_engine(
        url,
        isolation_level="AUTOCOMMIT",
        pool_size=8,
        max_overflow=24,
        pool_timeout=PATIENCE_SECONDS,
        hide_parameters=True,
        **options,
    )


def _sqlite_engine(url: URL, create: bool) -> Engine:
    # SQLite gives its log and shared-memory files the mode of the database.
    path = Path(url.database or "")
    if not path.exists():
        if not create:
            raise SetupError(f"there is no database at {path}: check APPROVALS_DATA_DIR, or start the server once")
        path.touch(mode=0o600)
    engine = _engine(url, connect_args={"timeout": PATIENCE_SECONDS, "cached_statements": 1024})

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        if connection.execute("PRAGMA journal_mode=WAL").fetchone() != ("wal",):
            raise SetupError(f"SQLite cannot keep its write-ahead log beside {path}: use a local disk, or PostgreSQL")
        for pragma in _SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine
