"""A connection to PostgreSQL on which every wait can be ended, and whose commits are confirmed or fail."""

import math
import socket
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from psycopg.errors import Diagnostic
from psycopg.pq import TransactionStatus

from approvals.store.postgres_pipeline import Pipeline

T = TypeVar("T")


class WatchedConnection(psycopg.Connection[Any]):
    # Its `application_name`, which finds its session in `pg_stat_activity` even through a pooler.
    name: str
    is_pooled: bool
    statements: Pipeline
    # Asked ten times a second during a wait, with the moment since which nothing has been heard.
    should_give_up: Callable[[float], bool]
    # When the present transaction must be over, however busy the database is with it.
    deadline = math.inf
    # When its session was last known to be at work.
    worked_at = 0.0

    def wait(self, gen: Generator[Any, Any, T], *args: Any, **options: Any) -> T:
        """psycopg waits for the database only here. TCP's timeouts miss a frozen server, whose kernel still answers."""
        return super().wait(self._watched(gen), *args, **options)

    def commit(self) -> None:
        """Cancelled while it waits for a synchronous replica, a COMMIT succeeds with only a warning."""
        warnings: list[str | None] = []

        def hear(notice: Diagnostic) -> None:
            if notice.severity_nonlocalized == "WARNING":
                warnings.append(notice.message_primary)

        self.add_notice_handler(hear)
        try:
            if self.pgconn.transaction_status != TransactionStatus.IDLE:
                self.statements.add("COMMIT", prepare=False)
                self.statements.send()
        finally:
            self.remove_notice_handler(hear)
        if warnings:
            raise psycopg.OperationalError(f"the commit was not confirmed: {warnings[0]}")

    def rollback(self) -> None:
        """psycopg's own would also drop every prepared statement."""
        self.statements.clear()
        if self.pgconn.transaction_status != TransactionStatus.IDLE:
            self.statements.add("ROLLBACK", prepare=False)
            self.statements.send()

    def _watched(self, steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        gave_up = False
        try:
            wanted, heard = next(steps), time.monotonic()
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif not gave_up and self.should_give_up(heard):
                    gave_up = True
                    self._hang_up()
                wanted = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result
        except psycopg.OperationalError:
            if gave_up:
                raise psycopg.OperationalError("it did not answer in time") from None
            raise

    def _hang_up(self) -> None:
        """Not a cancel request, which needs a database that answers, and would show an unconfirmed commit."""
        with suppress(OSError), socket.socket(fileno=socket.dup(self.fileno())) as same:
            same.shutdown(socket.SHUT_RDWR)
