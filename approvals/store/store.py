"""The store as the service sees it: reads on the caller's thread, writes through the one writer."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from typing import Any, Generic, TypeVar

from sqlalchemy import Connection

from approvals.clock import Clock
from approvals.store.database import Database, KeptConnection, Unconfirmed
from approvals.store.database_time import DatabaseTime
from approvals.store.postgres_relay import PostgresRelay
from approvals.store.postgres_transaction import PostgresTransaction, UsualRows
from approvals.store.sqlite_relay import SqliteRelay
from approvals.store.sqlite_transaction import RecentRows, SqliteTransaction
from approvals.store.transaction import Reader, Transaction
from approvals.store.wakeups import Wakeups
from approvals.store.writer import Job, Locks, Writer

C = TypeVar("C")
T = TypeVar("T")


class Store(Generic[C]):
    def __init__(self, database: Database, clock: Clock | None, context: C) -> None:
        self.database = database
        self.time = DatabaseTime(database)
        self.clock = clock or Clock(self.time.now_ns)
        self.wakeups = Wakeups()
        self.relay = (SqliteRelay if database.is_sqlite else PostgresRelay)(database, self.wakeups)
        self._context = context
        # The owner's first step in every transaction.
        self.on_begin: Callable[[Reader[C]], None] = lambda _: None
        self._for_writing = KeptConnection(database)
        self._usual_rows, self._recent_rows = UsualRows(), RecentRows()
        self.writer = Writer(database, self._writing, self.wakeups)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """For a server: it hears of other processes' changes, and its callers never wait long for the database."""
        self.relay.check()
        self.database.set_serving(True)
        with self.relay:
            yield

    @contextmanager
    def reading(self) -> Iterator[Reader[C]]:
        with (
            self.database.begun(self.database.dialect.begin_read) as connection,
            closing(Reader(connection, self.database.dialect, self.clock, self._context)) as reader,
        ):
            self.on_begin(reader)
            yield reader

    def write(self, work: Callable[[Transaction[C]], T], locks: Locks = ()) -> T:
        """Returns once the work is on disk."""
        answer: Future[T] = Future()
        self.writer.submit(Job(work, locks, answer))
        return answer.result()

    def write_async(
        self,
        work: Callable[[Transaction[C]], T],
        locks: Locks = (),
        *,
        routine: bool = False,
        is_gone: Callable[[], bool] | None = None,
    ) -> asyncio.Future[T]:
        """If `is_gone()` comes true before the commit, nothing of the work is kept, and it raises `CallerGone`."""
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self.writer.submit(Job(work, locks, answer, routine, is_gone))
        return answer

    def close(self) -> None:
        self.wakeups.close()
        self.writer.close()
        self._for_writing.close()
        self.database.set_serving(False)
        self.database.drop_connections()

    @contextmanager
    def _writing(self, deadline: float, locks: dict[type[Any], list[str]], is_retry: bool) -> Iterator[Transaction[C]]:
        """Commits what the writer has finished."""
        try:
            with (
                self._for_writing.begun(self.database.dialect.begin_write, deadline, pipelined=True) as connection,
                closing(self._transaction_on(connection)) as transaction,
            ):
                transaction.take_first_locks(locks, is_retry=is_retry)
                self.on_begin(transaction)
                yield transaction
                if transaction.topics:
                    self.relay.send(connection.connection.dbapi_connection, transaction.topics)
        except Unconfirmed:
            # The commit may have landed, or may yet, and whoever waits for it must hear either way.
            self.relay.hear_earlier_sends()
            self.wakeups.publish(transaction.topics)
            raise
        transaction.committed()

    def _transaction_on(self, connection: Connection) -> Transaction[C]:
        if self.database.is_sqlite:
            return SqliteTransaction(connection, self.clock, self._context, self._recent_rows)
        return PostgresTransaction(connection, self.clock, self._context, self._usual_rows, self.writer.answer)
