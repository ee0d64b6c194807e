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
    is_gone: IsGone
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
    if not waiting.seconds:
        return (await attempt(True, waiting.is_gone))[0]
    wakeups, give_up_at = service.store.wakeups, time.monotonic() + waiting.seconds
    # Most requests that are willing to wait never have to, so this starts only with the first wait.
    watching: asyncio.Task[None] | None = None
    try:
        with Listener(wakeups, topic) as listener:
            while True:
                last = wakeups.closed or time.monotonic() >= give_up_at
                answer, pause = await attempt(last, waiting.is_gone)
                if last or pause is None:
                    return answer
                # A topic added just now may have been woken since the attempt, so then it looks again at once.
                if not listener.listen_to(more_topics(answer)):
                    waited.set(True)
                    watching = watching or asyncio.create_task(_wake_when_gone(waiting, listener))
                    await listener.wait(min(pause, give_up_at - time.monotonic()))
                if waiting.is_gone() or (watching and watching.done()):
                    return answer
    finally:
        if watching:
            watching.cancel()


async def _wake_when_gone(waiting: WaitOptions, listener: Listener) -> None:
    await waiting.until_gone()
    listener.wake()
