"""Telling whoever waits that something has changed, so that nobody polls the database."""

import asyncio
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Self


class Wakeups:
    def __init__(self) -> None:
        self.closed = False
        self.grace_is_over = False
        self._listeners: dict[str, set[Callable[[], None]]] = {}
        self._lock = threading.Lock()

    def subscribe(self, topic: str, callback: Callable[[], None]) -> None:
        """`callback` runs on the thread that commits, so it must only signal."""
        with self._lock:
            self._listeners.setdefault(topic, set()).add(callback)

    def unsubscribe(self, topic: str, callback: Callable[[], None]) -> None:
        with self._lock:
            self._listeners[topic].discard(callback)
            if not self._listeners[topic]:
                del self._listeners[topic]

    def publish(self, topics: Iterable[str]) -> None:
        with self._lock:
            callbacks = [callback for topic in topics for callback in self._listeners.get(topic, ())]
        for callback in callbacks:
            callback()

    def wake_everyone(self) -> None:
        with self._lock:
            topics = list(self._listeners)
        self.publish(topics)

    def close(self) -> None:
        """Ends every wait, so that the server can stop without cutting anyone off."""
        self.closed = True
        self.wake_everyone()

    def end_grace(self) -> None:
        """Ends the calls that a stopping server is still carrying out, while they can yet be settled and answered."""
        self.grace_is_over = True
        self.wake_everyone()


class Listener:
    """Waits on the event loop, holding no thread and no connection. Enter it before looking, to miss nothing."""

    def __init__(self, wakeups: Wakeups, topic: str) -> None:
        self._wakeups = wakeups
        self._first_topic = topic
        self._topics: set[str] = set()
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()

    def __enter__(self) -> Self:
        self.listen_to([self._first_topic])
        return self

    def __exit__(self, *_: object) -> None:
        for topic in self._topics:
            self._wakeups.unsubscribe(topic, self.wake)

    def listen_to(self, topics: Iterable[str]) -> bool:
        """Returns whether any of them is new."""
        new = set(topics) - self._topics
        for topic in new:
            self._wakeups.subscribe(topic, self.wake)
        self._topics |= new
        return bool(new)

    def wake(self) -> None:
        # The loop may have closed, which must not look like a fault in the commit that woke it.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._woken.set)

    async def wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if self._wakeups.closed else seconds):
                await self._woken.wait()
        self._woken.clear()
