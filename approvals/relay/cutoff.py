"""What ends a call early: its timeout, a caller that hangs up, the kill switch, and the server stopping."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from approvals.enforcer.codes import stop_message
from approvals.errors import Refusal, ShuttingDown, Unavailable
from approvals.relay.refusals import BadGateway, Stopped, TimedOut
from approvals.service.queries.runs import is_cancelled
from approvals.service.service import Service

_FIRST_LOOK_SECONDS = 0.1

# Waits until the call must end, and returns why.
Watch = Callable[[], Awaitable[Refusal]]


@asynccontextmanager
async def cut_off(seconds: float, *watches: Watch) -> AsyncIterator[None]:
    """Interrupts the block, and raises the reason."""
    reason: Refusal = TimedOut("timeout", f"The call was cut off at its time limit of {seconds:g} s.")

    async def interrupt_on(watch: Watch) -> None:
        nonlocal reason
        reason = await watch()
        if not limit.expired():
            limit.reschedule(0)

    try:
        async with asyncio.timeout(seconds) as limit:
            watchers = [asyncio.create_task(interrupt_on(watch)) for watch in watches]
            try:
                yield
            finally:
                for watcher in watchers:
                    watcher.cancel()
    except TimeoutError:
        raise reason from None


def hang_up(until_gone: Callable[[], Awaitable[object]]) -> Watch:
    """Once a request's body has been read, its `receive` returns only when the caller has gone."""

    async def watch() -> Refusal:
        await until_gone()
        return BadGateway("caller_left", "The caller hung up.")

    return watch


def cancellation(service: Service, run_id: str) -> Watch:
    """Ends a call when its run is cancelled or the server's time to stop is up. Other stops let it finish."""

    async def watch() -> Refusal:
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            loop.call_soon_threadsafe(woken.set)

        service.store.wakeups.subscribe(run_id, wake)
        # The run may have been cancelled before this subscribed. The delay spares quick calls that query.
        first_look = loop.call_later(_FIRST_LOOK_SECONDS, woken.set)
        try:
            while True:
                await woken.wait()
                woken.clear()
                if service.store.wakeups.grace_is_over:
                    return ShuttingDown()
                with suppress(Unavailable):
                    if await asyncio.to_thread(service.read, is_cancelled, run_id):
                        return Stopped("cancelled", stop_message("cancelled"))
        finally:
            first_look.cancel()
            service.store.wakeups.unsubscribe(run_id, wake)

    return watch
