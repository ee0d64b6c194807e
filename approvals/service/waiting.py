"""Long-polling that is woken. A waiter holds no thread and no connection, so waiters can never starve an approval."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from approvals.service.counters import waited
from approvals.service.service import Service
from approvals.store.wakeups import Listener

T = TypeVar("T")

MAX_WAIT_SECONDS = 60

# Whether the caller has hung up. Any thread may ask.
IsGone = Callable[[], bool]


@dataclass(frozen=True, slots=True)
class WaitOptions:
    seconds: float
    # Ends when the caller hangs up.
    until_gone: Callable[[], Awaitable[object]]


async def wait_for(
    service: Service,
    topic: str,
    waiting: WaitOptions,
    attempt: Callable[[bool, IsGone], Awaitable[tuple[T, float | None]]],
    more_topics: Callable[[T], list[str]] = lambda _: [],
) -> T:
    """Makes the attempt again each time that the topic is woken, or any of `more_topics` for its last answer.

    The attempt is told whether it is the last, and how to tell that its caller has gone. It returns its answer, and
    None if that is final or else the most seconds to wait before looking again.
    """
    gone = asyncio.ensure_future(waiting.until_gone())
    try:
        if not waiting.seconds:
            return (await attempt(True, gone.done))[0]
        wakeups = service.store.wakeups
        give_up_at = time.monotonic() + waiting.seconds
        with Listener(wakeups, topic) as listener:

            def wake_if_gone(_: object) -> None:
                if not gone.cancelled():
                    listener.wake()

            gone.add_done_callback(wake_if_gone)
            while True:
                last = wakeups.closed or time.monotonic() >= give_up_at
                answer, pause = await attempt(last, gone.done)
                if last or pause is None:
                    return answer
                # What it has only now begun to listen to may have been woken since the attempt.
                if not listener.listen_to(more_topics(answer)):
                    waited.set(True)
                    await listener.wait(min(pause, give_up_at - time.monotonic()))
                if gone.done():
                    return answer
    finally:
        gone.cancel()
