"""Time, in milliseconds since 1970 UTC."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache

_NS_PER_MS = 1_000_000


class Clock:
    """Follows the wall clock forwards. When that is set back, it ticks on from where it was, so no deadline moves."""

    def __init__(
        self, wall_ns: Callable[[], int] = time.time_ns, monotonic_ns: Callable[[], int] = time.monotonic_ns
    ) -> None:
        self._wall_ns = wall_ns
        self._monotonic_ns = monotonic_ns
        self._offset_ns = wall_ns() - monotonic_ns()
        self._lock = threading.Lock()

    def now_ms(self) -> int:
        wall_ns, own_ns = self._wall_ns(), self._monotonic_ns() + self._offset_ns
        return (own_ns if wall_ns <= own_ns else self._at_least(wall_ns)) // _NS_PER_MS

    def catch_up(self, moment_ms: int) -> None:
        """Never again reads earlier than `moment_ms`."""
        self._at_least(moment_ms * _NS_PER_MS)

    def advance(self, seconds: float) -> None:
        self.catch_up(self.now_ms() + round(seconds * 1000))

    def _at_least(self, moment_ns: int) -> int:
        with self._lock:
            ticks_ns = self._monotonic_ns()
            self._offset_ns = max(self._offset_ns, moment_ns - ticks_ns)
            return ticks_ns + self._offset_ns


def frozen_clock(at: datetime | None = None) -> Clock:
    """A clock that moves only by `advance`."""
    start_ns = int((at or datetime.now(UTC)).timestamp()) * 1000 * _NS_PER_MS
    return Clock(lambda: start_ns, lambda: 0)


# Every answer repeats its run's times.
@lru_cache(maxsize=4096)
def to_datetime(moment_ms: int) -> datetime:
    return datetime.fromtimestamp(moment_ms / 1000, UTC)
