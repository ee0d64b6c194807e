"""When a command under a run must end. The clock is this process's own, so an outage does not lift the deadline."""

import threading
from time import monotonic
from typing import Self

from approvals import ApiError, Run, Unavailable

LOOK_EVERY_S = 0.5
# For a job that has met a limit to leave its note and exit by itself.
WIND_DOWN_S = 30


class Watch:
    """`reason` is the run's stop reason, `timeout` for the action's, or `revoked` if the service turned us away."""

    def __init__(self, run: Run, timeout: float | None = None) -> None:
        self._run = run
        self._done = threading.Event()
        self._due, self.reason = monotonic() + run.remaining, "time_limit"
        if timeout is not None:
            self._bring_forward(timeout, "timeout")

    def __enter__(self) -> Self:
        threading.Thread(target=self._follow, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()

    def overdue(self) -> bool:
        return monotonic() >= self._due

    def _follow(self) -> None:
        while not self._done.wait(LOOK_EVERY_S):
            try:
                reason = self._run.refresh().stop_reason
            except Unavailable:
                continue
            except ApiError as error:
                reason = "revoked" if error.status in (401, 403) else None
            if reason:
                self._bring_forward(0 if reason in ("cancelled", "time_limit", "revoked") else WIND_DOWN_S, reason)
                return

    def _bring_forward(self, seconds: float, reason: str) -> None:
        if monotonic() + seconds < self._due:
            self.reason, self._due = reason, monotonic() + seconds
