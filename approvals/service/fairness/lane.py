"""A queue in which only so many go ahead at once."""

import asyncio
from collections import deque
from collections.abc import Callable

from approvals.errors import Unavailable


class Lane:
    """Unlike a semaphore's, its width can change, and an outage that one meets ends the wait of all behind it."""

    def __init__(self, width: Callable[[], int]) -> None:
        self._width = width
        self._inside = 0
        self._queue: deque[asyncio.Future[None]] = deque()

    @property
    def is_in_use(self) -> bool:
        return self._inside > 0

    @property
    def waiting(self) -> int:
        return len(self._queue)

    async def __aenter__(self) -> None:
        if not self._queue and self._inside < self._width():
            self._inside += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled() and turn.exception() is None:
                self._leave(None)
            raise

    async def __aexit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._leave(error)

    def _leave(self, error: BaseException | None) -> None:
        self._inside -= 1
        outage = error if isinstance(error, Unavailable) else None
        while self._queue and (outage or self._inside < self._width()):
            if (turn := self._queue.popleft()).done():
                continue
            if outage:
                turn.set_exception(Unavailable(outage.code, outage.message))
            else:
                self._inside += 1
                turn.set_result(None)
