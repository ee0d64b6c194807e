"""Taking SQLite's write lock in turn. It keeps no queue, so a command could wait in vain beside a busy server."""

import sqlite3
import time
from contextlib import suppress
from pathlib import Path

BEGIN_WRITE = "BEGIN IMMEDIATE"
# SQLite's own wait looks only ten times a second.
_POLL_SECONDS = 0.001
# How often a writer looks whether another is waiting, and for how long it then stands back at the most.
_TURN_SECONDS = 0.05


class Turns:
    def __init__(self, database_path: str) -> None:
        self._someone_waits = Path(f"{database_path}.waiting")
        self._looked_at = 0.0

    def begin(self, driver: sqlite3.Connection, patience: float) -> None:
        now, has_waited = time.monotonic(), False
        if now - self._looked_at > _TURN_SECONDS:
            self._stand_back(now + _TURN_SECONDS)
        try:
            while not _has_begun(driver, give_up_at=now + patience):
                has_waited = True
                with suppress(OSError):
                    self._someone_waits.touch(mode=0o600)
                time.sleep(_POLL_SECONDS)
        finally:
            if has_waited:
                self._take_down_notice()

    def _stand_back(self, until: float) -> None:
        while self._someone_waits.exists():
            time.sleep(_POLL_SECONDS)
            if time.monotonic() > until:
                # Whoever left it may have died. If not, they put it up again.
                self._take_down_notice()
                break
        self._looked_at = time.monotonic()

    def _take_down_notice(self) -> None:
        with suppress(OSError):
            self._someone_waits.unlink()


def _has_begun(driver: sqlite3.Connection, give_up_at: float) -> bool:
    try:
        driver.execute(BEGIN_WRITE)
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > give_up_at:
            raise
        return False
    return True
