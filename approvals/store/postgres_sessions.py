"""What PostgreSQL says of our sessions, which tells a long statement from one that will never be answered."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

import psycopg

from approvals.store.postgres_connection import WatchedConnection

NAME_MARK = "approvals-"
_LOOK_SECONDS = 0.3
_ANSWER_SECONDS = 2

_OURS = (
    "FROM pg_stat_activity WHERE datname = current_database() AND usename = session_user "
    f"AND starts_with(application_name, '{NAME_MARK}')"
)
_WORKING = f"SELECT application_name {_OURS} AND wait_event_type IS DISTINCT FROM 'Client'"
_END_IF_WAITING_FOR_US = f"SELECT pg_terminate_backend(pid) {_OURS} AND wait_event_type = 'Client'"
# A session that was cut off in the middle of a pipeline keeps its locks, and none of PostgreSQL's timeouts applies.
_END_STRANDED = (
    f"{_END_IF_WAITING_FOR_US} AND state = 'active' AND backend_xid IS NOT NULL "
    "AND state_change < now() - interval '5s' AND NOT starts_with(query, 'COPY')"
)


class Sessions:
    """It looks from a thread and a connection of its own, and only while it is being asked."""

    def __init__(self, connect: Callable[[], WatchedConnection]) -> None:
        self._connect = connect
        self._looking = threading.Lock()
        self._asked_at = 0.0
        self._working: set[str] = set()
        self.answered_at = 0.0

    def seen_working_at(self, name: str) -> float:
        """When the latest look was, if that found the session at work. It never waits."""
        self._asked_at = time.monotonic()
        if self._looking.acquire(blocking=False):
            threading.Thread(target=self._keep_looking, name="approvals-sessions", daemon=True).start()
        return self.answered_at if name in self._working else 0

    def _keep_looking(self) -> None:
        try:
            with suppress(psycopg.Error), closing(self._connect()) as connection:
                connection.should_give_up = lambda heard: time.monotonic() - heard > _ANSWER_SECONDS
                while time.monotonic() - self._asked_at < _ANSWER_SECONDS:
                    self._working = {name for (name,) in connection.execute(_WORKING)}
                    self.answered_at = time.monotonic()
                    connection.execute(_END_STRANDED)
                    time.sleep(_LOOK_SECONDS)
            time.sleep(_LOOK_SECONDS)
        finally:
            self._looking.release()


def end_lost_session(connection: WatchedConnection, name: str) -> bool:
    """Frees the locks of a session that we gave up on. False while its commit still waits for a synchronous replica."""
    connection.execute(f"{_END_IF_WAITING_FOR_US} AND xact_start IS NOT NULL AND application_name = %s", [name])
    waiting = f"SELECT 1 {_OURS} AND wait_event = 'SyncRep' AND application_name = %s"
    return connection.execute(waiting, [name]).fetchone() is None
