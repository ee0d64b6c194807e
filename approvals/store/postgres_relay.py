"""Carrying wake-ups between the processes that share a PostgreSQL database, by LISTEN and NOTIFY."""

import logging
import secrets
import selectors
import socket
import threading
from collections.abc import Collection
from contextlib import closing
from typing import Any, Self

from approvals.errors import SetupError
from approvals.store.database import PATIENCE_SECONDS, Database
from approvals.store.wakeups import Wakeups

_CHANNEL = "approvals"
# A notification holds 8,000 bytes.
_TOPICS_PER_NOTIFICATION = 100
_CHECK_SECONDS = 2
_RECONNECT_SECONDS = 0.2
_NO_DIRECT_URL = (
    "APPROVALS_DATABASE_URL leads to a pooler that passes on no wake-ups, as in transaction mode: "
    "set APPROVALS_DATABASE_DIRECT_URL to the address of PostgreSQL itself"
)
_WRONG_DIRECT_URL = (
    "no wake-ups arrive at APPROVALS_DATABASE_DIRECT_URL: "
    "it must lead to the same database as APPROVALS_DATABASE_URL, on the primary, with no pooler in between"
)

log = logging.getLogger(__name__)


class PostgresRelay:
    """Any process sends. One that serves also listens, for as long as it is entered."""

    def __init__(self, database: Database, wakeups: Wakeups) -> None:
        self._database = database
        self._wakeups = wakeups
        self._origin = secrets.token_hex(8)
        self._stopping = threading.Event()

    def send(self, driver: Any, topics: Collection[str]) -> None:
        """Inside the transaction, so that the others hear of it exactly if it commits."""
        listed = list(topics)
        for start in range(0, len(listed), _TOPICS_PER_NOTIFICATION):
            payload = " ".join([self._origin, *listed[start : start + _TOPICS_PER_NOTIFICATION]])
            driver.statements.add("SELECT 1 FROM pg_notify($1, $2)", ("text", "text"), (_CHANNEL, payload))

    def hear_earlier_sends(self) -> None:
        """From now on, what this process has already sent counts as another's."""
        self._origin = secrets.token_hex(8)

    def check(self) -> None:
        """A pooler in transaction mode takes LISTEN without complaint, and then delivers nothing."""
        database = self._database
        has_direct_url = database.direct is not database.connector
        try:
            with closing(database.direct.connect()) as listening:
                if not (has_direct_url or listening.is_pooled) or self._hears(listening):
                    return
        except database.engine.dialect.loaded_dbapi.Error as error:
            setting = "APPROVALS_DATABASE_DIRECT_URL" if has_direct_url else "APPROVALS_DATABASE_URL"
            raise SetupError(f"cannot listen for wake-ups at {setting}: {' '.join(str(error).split())}") from None
        raise SetupError(_WRONG_DIRECT_URL if has_direct_url else _NO_DIRECT_URL)

    def _hears(self, listening: Any) -> bool:
        channel = f"{_CHANNEL}_{secrets.token_hex(8)}"
        listening.execute(f"LISTEN {channel}")
        with closing(self._database.connector.connect()) as sending:
            sending.execute(f"NOTIFY {channel}")
        return bool(list(listening.notifies(timeout=PATIENCE_SECONDS, stop_after=1)))

    def __enter__(self) -> Self:
        self._interrupt, self._interrupted = socket.socketpair()
        self._thread = threading.Thread(target=self._keep_listening, name="approvals-relay", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._interrupt.close()
        self._thread.join()
        self._interrupted.close()

    def _keep_listening(self) -> None:
        while not self._stopping.is_set():
            try:
                with closing(self._database.direct.connect()) as connection:
                    try:
                        self._listen(connection)
                    finally:
                        if connection.broken:
                            # The pooled connections went the same way.
                            self._database.drop_connections()
            except self._database.engine.dialect.loaded_dbapi.Error as error:
                log.debug("Not listening for wake-ups: %s", error)
                self._stopping.wait(_RECONNECT_SECONDS)

    def _listen(self, connection: Any) -> None:
        """Until the pool is replaced, which may mean that this connection is to a former primary."""
        pool = self._database.engine.pool
        connection.execute(f"LISTEN {_CHANNEL}")
        # Whatever was sent while nobody listened is lost, so everyone looks again.
        self._wakeups.wake_everyone()
        with selectors.DefaultSelector() as readable:
            readable.register(connection, selectors.EVENT_READ)
            readable.register(self._interrupted, selectors.EVENT_READ)
            while pool is self._database.engine.pool and not self._stopping.is_set():
                for notification in connection.notifies(timeout=0):
                    origin, *topics = notification.payload.split()
                    if origin != self._origin:
                        self._wakeups.publish(topics)
                # A connection that died in silence shows it only when it is used.
                if not readable.select(_CHECK_SECONDS):
                    connection.execute("SELECT 1")
