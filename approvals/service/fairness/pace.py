"""Keeping someone's slow work to a part of the time. Its times are the machine's, since they decide nothing."""

import asyncio
from time import monotonic


class Pace:
    """Work earns a rest. The first `head_start` seconds of that are let off, so that occasional work never waits."""

    def __init__(self, head_start: float) -> None:
        self._head_start = head_start
        self._charged_at = self._rested_at = 0.0

    @property
    def is_rested(self) -> bool:
        return self._rested_at <= monotonic()

    def charge(self, seconds: float, part_of_the_time: float) -> None:
        self._charged_at = monotonic()
        self._rested_at = max(self._rested_at, self._charged_at - self._head_start) + seconds / part_of_the_time

    def forgive_after(self, pause: float) -> None:
        if monotonic() - self._charged_at >= pause:
            self._rested_at = 0.0

    async def rest(self, longest: float = float("inf")) -> None:
        if (seconds := self._rested_at - monotonic()) > 0:
            await asyncio.sleep(min(seconds, longest))
