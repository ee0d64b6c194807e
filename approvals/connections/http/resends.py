"""Answering a write that an SDK sends again by itself with the answer to the first, which it missed.

This is a courtesy, kept in one server's memory. Without it the repeat rule still keeps the write from going twice.
"""

import asyncio
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from approvals.clock import Clock
from approvals.connections.http.call import Ending, HttpCall
from approvals.values.durations import MINUTE_MS

_MOST_KEPT = 512
_LARGEST_KEPT_BYTES = 64 * 1024
_KEPT_MS = 2 * MINUTE_MS


@dataclass(slots=True)
class _Original:
    # None once it is over.
    call: HttpCall | None
    over: asyncio.Event = field(default_factory=asyncio.Event)
    ending: Ending | None = None
    ends_ms: int = 0


class Resends:
    """A request with a call id, such as an idempotency key, is recognised as a resend. Any other is one only if the
    first one's caller hung up."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._originals: dict[Hashable, _Original] = {}

    async def missed_answer(self, key: Hashable, *, has_id: bool) -> Ending | None:
        original = self._originals.get(key)
        if original is None or not (has_id or original.call is None or original.call.caller_left):
            return None
        await original.over.wait()
        if not has_id and self._originals.get(key) is original:
            del self._originals[key]
        return original.ending if self._clock.now_ms() < original.ends_ms else None

    @contextmanager
    def under_way(self, key: Hashable, call: HttpCall, *, has_id: bool) -> Iterator[None]:
        if len(self._originals) >= _MOST_KEPT:
            del self._originals[next(iter(self._originals))]
        original = self._originals[key] = _Original(call)
        try:
            yield
        finally:
            is_known = call.ending.status and call.outcome in ("succeeded", "failed")
            if is_known and (has_id or call.caller_left) and len(call.ending.body) <= _LARGEST_KEPT_BYTES:
                original.ending, original.ends_ms = call.ending, self._clock.now_ms() + _KEPT_MS
            elif self._originals.get(key) is original:
                del self._originals[key]
            original.call = None
            original.over.set()
