"""The store as the service sees it: reads on the caller's thread, writes through the one writer."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

from sqlalchemy import Connection

from approvals.clock import Clock
from approvals.errors import Unavailable
from approvals.store.database import Database
from approvals.store.transaction import Reader, Transaction
from approvals.store.wakeups import Wakeups
from approvals.store.writer import Job, Locks, Writer

C = TypeVar("C")
T = TypeVar("T")

log = logging.getLogger(__name__)


class Store(Generic[C]):
    def __init__(self, database: Database, clock: Clock, context: C) -> None:
        self.database = database
        self.wakeups = Wakeups()
        self._clock = clock
        self._context = context
        self._writer = Writer(database, self._writing, self.wakeups)

    @contextmanager
    def reading(self) -> Iterator[Reader[C]]:
        with self._begun(self.database.dialect.begin_read) as connection:
            yield Reader(connection, self.database.dialect, self._clock, self._context)

    def write(self, work: Callable[[Transaction[C]], T], locks: Locks = ()) -> T:
        """Returns once the work is on disk."""
        answer: Future[T] = Future()
        self._writer.submit(Job(work, locks, answer))
        return answer.result()

    def write_async(self, work: Callable[[Transaction[C]], T], locks: Locks = ()) -> asyncio.Future[T]:
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._writer.submit(Job(work, locks, answer))
        return answer

    def close(self) -> None:
        self.wakeups.close()
        self._writer.close()
        self.database.engine.dispose()

    @contextmanager
    def _writing(self) -> Iterator[Transaction[C]]:
        with self._begun(self.database.dialect.begin_write) as connection:
            transaction = Transaction(connection, self.database.dialect, self._clock, self._context)
            yield transaction
            transaction.flush()

    @contextmanager
    def _begun(self, begin: str) -> Iterator[Connection]:
        try:
            with self.database.engine.connect() as connection:
                driver = connection.connection
                try:
                    driver.cursor().execute(begin)
                    yield connection
                    driver.commit()
                except BaseException as error:
                    if self.database.is_outage(error):
                        connection.invalidate()
                    else:
                        with suppress(Exception):
                            driver.rollback()
                    raise
        except Exception as error:
            if not self.database.is_outage(error):
                raise
            log.error("The database is unavailable: %s", getattr(error, "orig", error))
            # The other pooled connections are likely to be dead too.
            self.database.engine.dispose()
            raise Unavailable("database_unavailable", "The database is unavailable. Try again shortly.") from error
