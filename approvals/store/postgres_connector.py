"""Making connections to PostgreSQL, and deciding how long to wait on them."""

import secrets
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

import psycopg

from approvals.store.postgres_connection import WatchedConnection
from approvals.store.postgres_pipeline import Pipeline
from approvals.store.postgres_sessions import NAME_MARK, Sessions

# The URL's own options come first.
_DEFAULTS = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 5, "keepalives_interval": 1}
# How long a wait may go with no sign that the database is at work on it: in a server, and in a command.
_SERVER_SILENCE_SECONDS = 4
_COMMAND_SILENCE_SECONDS = 20
_SLOW_SECONDS = 1
_LONGEST_STATEMENT_SECONDS = 600
_MOST_SPARES = 8


class Connector:
    """While it is `serving`, connections are made on threads of their own, so that no caller waits long for one.

    Once the database has fallen silent, callers are refused at once. Otherwise each that queued for a thread would
    wait for its own timeout in turn. A fresh attempt begins each second, and the first to succeed ends the silence.
    """

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.serving = False
        self._hosts = str(options.get("host", "")).split(",")
        primary = {"target_session_attrs": "read-write"} if len(self._hosts) > 1 else {}
        self._options = {**_DEFAULTS, **primary, **options, "client_encoding": "utf8"}
        self._first_host = 0
        self._sessions = Sessions(self.connect)
        self._lock = threading.RLock()
        self._silent = False
        self._retried_at = 0.0
        self._retries = 0
        # Connections that were made after their caller had stopped waiting.
        self._spares: list[WatchedConnection] = []

    def connect(self) -> WatchedConnection:
        if not self.serving:
            return self._open(self._first_host)
        with self._lock:
            if self._spares:
                return self._spares.pop()
            if self._silent:
                self._retry()
                raise psycopg.OperationalError("it has stopped answering")
        began, attempt = time.monotonic(), self._attempt(self._first_host)
        if not wait([attempt], _SERVER_SILENCE_SECONDS).done:
            self._silent = True
            attempt.add_done_callback(self._keep)
            raise psycopg.OperationalError("connecting to it takes too long")
        if attempt.exception() and time.monotonic() - began > _SLOW_SECONDS:
            self._silent = True
        return attempt.result()

    def close_spares(self) -> None:
        with self._lock:
            while self._spares:
                self._spares.pop().close()

    def _retry(self) -> None:
        with self._lock:
            if time.monotonic() - self._retried_at > _SLOW_SECONDS:
                self._retried_at, self._retries = time.monotonic(), self._retries + 1
                # Each begins with another host, so that a silent one does not hide the new primary behind it.
                self._attempt(self._retries).add_done_callback(self._keep)

    def _attempt(self, first_host: int) -> Future[WatchedConnection]:
        """Not in a ThreadPoolExecutor, whose threads would keep a stopping server alive for `connect_timeout`."""
        attempt: Future[WatchedConnection] = Future()

        def run() -> None:
            try:
                attempt.set_result(self._open(first_host))
            except Exception as error:
                attempt.set_exception(error)

        threading.Thread(target=run, name="approvals-connect", daemon=True).start()
        return attempt

    def _keep(self, attempt: Future[WatchedConnection]) -> None:
        if not attempt.exception():
            with self._lock:
                self._silent = False
                self._spares.append(attempt.result())
                if not self.serving or len(self._spares) > _MOST_SPARES:
                    self._spares.pop(0).close()

    def _open(self, first_host: int) -> WatchedConnection:
        name = f"{NAME_MARK}{secrets.token_hex(6)} {self._options.get('application_name', '')}"
        options = self._starting_at(first_host)
        options["application_name"] = name.strip()
        connection = WatchedConnection.connect(**options, autocommit=True)
        try:
            connection.should_give_up = lambda heard: time.monotonic() - heard > self._silence_seconds
            # A pooler takes connections for a database that is away, so only an answer shows that it is there.
            [(pid, connection.name)] = connection.execute(
                "SELECT pg_backend_pid(), current_setting('application_name')"
            ).fetchall()
        except BaseException:
            connection.close()
            raise
        connection.should_give_up = partial(self._should_give_up, connection)
        # A pooler makes up a process id. It may run each transaction on another session, which has prepared nothing.
        connection.is_pooled = pid != connection.info.backend_pid
        connection.prepared_max = 500
        if connection.is_pooled:
            connection.prepare_threshold = None
        connection.statements = Pipeline(connection, prepares=not connection.is_pooled)
        self._note_host(connection)
        return connection

    def _starting_at(self, first_host: int) -> dict[str, Any]:
        """The options with their hosts in another order, if any order would lead to the same primary."""
        options = dict(self._options)
        if options.get("target_session_attrs") in ("read-write", "primary"):
            for name in options.keys() & {"host", "hostaddr", "port"}:
                values = str(options[name]).split(",")
                first = first_host % len(values)
                options[name] = ",".join(values[first:] + values[:first])
        return options

    def _note_host(self, connection: WatchedConnection) -> None:
        ports = str(self._options.get("port", "")).split(",")
        for number, host in enumerate(self._hosts):
            if host == connection.info.host and ports[number % len(ports)] in ("", str(connection.info.port)):
                self._first_host = number

    @property
    def _silence_seconds(self) -> int:
        return _SERVER_SILENCE_SECONDS if self.serving else _COMMAND_SILENCE_SECONDS

    def _should_give_up(self, connection: WatchedConnection, heard: float) -> bool:
        now = time.monotonic()
        if now - heard < _SLOW_SECONDS:
            return False
        connection.worked_at = max(connection.worked_at, heard, self._sessions.seen_working_at(connection.name))
        if now - connection.worked_at < self._silence_seconds:
            return self.serving and now > min(connection.deadline, heard + _LONGEST_STATEMENT_SECONDS)
        if self.serving and now - self._sessions.answered_at > _SLOW_SECONDS:
            self._silent = True
            self._retry()
        return True
