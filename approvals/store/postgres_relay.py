"""Carrying wake-ups between the processes that share a PostgreSQL database, by LISTEN and NOTIFY."""

import logging
import secrets
import selectors
import socket
import threading
from collections.abc import Collection
from typing import Any, Self

from approvals.store.database import Database
from approvals.store.wakeups import Wakeups

_CHANNEL = "approvals"
# A notification holds 8,000 bytes.
_TOPICS_PER_NOTIFICATION = 100
_CHECK_SECONDS = 2
_RECONNECT_SECONDS = 0.2

log = logging.getLogger(__name__)


class PostgresRelay:
    """Any process sends. One that serves also listens, for as long as it is entered."""

    def __init__(self, database: Database, wakeups: Wakeups) -> None:
        self._database = database
        self._wakeups = wakeups
        self._origin = secrets.token_hex(8)
        self._stopping = threading.Event()

    def send(self, cursor: Any, topics: Collection[str]) -> None:
        """Inside the transaction, so that the others hear of it exactly if it commits."""
        listed = list(topics)
        for start in range(0, len(listed), _TOPICS_PER_NOTIFICATION):
            payload = " ".join([self._origin, *listed[start : start + _TOPICS_PER_NOTIFICATION]])
            cursor.execute("SELECT pg_notify(%s, %s)", (_CHANNEL, payload))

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
                with self._database.connect_apart() as connection:
                    self._listen(connection)
            except self._database.engine.dialect.loaded_dbapi.Error as error:
                log.debug("Not listening for wake-ups: %s", error)
                # The pooled connections went the same way.
                self._database.engine.dispose()
                self._stopping.wait(_RECONNECT_SECONDS)

    def _listen(self, connection: Any) -> None:
        connection.execute(f"LISTEN {_CHANNEL}")
        # Whatever was sent while nobody listened is lost, so everyone looks again.
        self._wakeups.wake_everyone()
        with selectors.DefaultSelector() as readable:
            readable.register(connection, selectors.EVENT_READ)
            readable.register(self._interrupted, selectors.EVENT_READ)
            while not self._stopping.is_set():
                for notification in connection.notifies(timeout=0):
                    origin, *topics = notification.payload.split()
                    if origin != self._origin:
                        self._wakeups.publish(topics)
                # A connection that died in silence shows it only when it is used.
                if not readable.select(_CHECK_SECONDS):
                    connection.execute("SELECT 1")
