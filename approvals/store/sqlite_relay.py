"""SQLite cannot wake another process. So one server at a time serves a file, and looks out for commands' changes."""

import secrets
import sqlite3
import threading
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

from approvals.errors import SetupError
from approvals.store.database import PATIENCE_SECONDS, Database
from approvals.store.wakeups import Wakeups

_LOOK_SECONDS = 0.25


class SqliteRelay:
    def __init__(self, database: Database, wakeups: Wakeups) -> None:
        self._path = database.url.database or ""
        self._wakeups = wakeups
        self._serving = False
        self._stopping = threading.Event()

    def send(self, driver: Any, topics: Collection[str]) -> None:
        if not self._serving:
            driver.execute("REPLACE INTO facts (id, value) VALUES ('outside_change', ?)", (secrets.token_hex(8),))

    def check(self) -> None:
        """A file needs no set-up to be looked at."""

    def hear_earlier_sends(self) -> None:
        """A commit to a file cannot land after it has failed."""

    def __enter__(self) -> Self:
        self._sole_server = lock_out_other_servers(self._path)
        self._serving = True
        self._thread = threading.Thread(target=self._look_out, name="approvals-relay", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._sole_server.close()

    def _look_out(self) -> None:
        seen: list[Any] = []
        with closing(sqlite3.connect(self._path, timeout=0)) as connection:
            while not self._stopping.wait(_LOOK_SECONDS):
                with suppress(sqlite3.OperationalError):
                    latest = connection.execute("SELECT value FROM facts WHERE id = 'outside_change'").fetchall()
                    if latest != seen:
                        seen = latest
                        self._wakeups.wake_everyone()


def lock_out_other_servers(database_path: str) -> sqlite3.Connection:
    """Holds SQLite's own lock on a side file, which the system frees however the process ends."""
    path = Path(f"{database_path}.server")
    if not path.exists():
        path.touch(mode=0o600)
    lock = sqlite3.connect(path, timeout=PATIENCE_SECONDS, check_same_thread=False)
    try:
        lock.execute("PRAGMA journal_mode=OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError:
        lock.close()
        raise SetupError(
            f"another server is using {database_path}. SQLite serves one at a time: stop it, or move to PostgreSQL"
        ) from None
    return lock
