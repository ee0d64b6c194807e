"""Each caller's share of a server. One who wants more waits behind their own requests, and is never refused.

It is used on the event loop alone. Its times are the machine's, since they measure work and decide nothing.
"""

import asyncio
from collections.abc import Callable
from functools import lru_cache
from time import monotonic, thread_time
from typing import TypeVar

from approvals.service.fairness.helper_process import call_in_helper
from approvals.service.fairness.lane import Lane
from approvals.service.fairness.pace import Pace
from approvals.service.permissions.callers import Agent, Caller

T = TypeVar("T")

# A request larger than this is read in a helper process.
BULKY_BYTES = 16 * 1024

# Each pair is for a key that has the server to itself, and for one that has not.
_WRITES_IN_FLIGHT = (128, 16)
_TIME_FOR_SLOW_WORK = (1 / 2, 1 / 8)
_SHARED_FOR_SECONDS = 1
# With a crowd behind them every batch is full, and a person's answer would wait for one of the largest.
_CROWD, _WRITES_IN_A_CROWD = 128, 32
_HEAD_START_SECONDS = 0.2
# Below this, work is an ordinary part of a request.
_SLOW_SECONDS = 0.001
# What it costs the server to receive a byte, or to store it and send it back.
_SECONDS_A_BYTE = 20e-9

# Nobody reads a page and clicks again sooner than this, so a person at a human pace is never kept waiting.
_PAUSE_SECONDS = 0.25
# Enough for a redirect, or for a few tabs that are opened together.
_PAGES_HEAD_START_SECONDS = 1
_LONGEST_REST_SECONDS = 5


class Share:
    def __init__(self, is_shared: Callable[[], bool], *, is_paced: bool) -> None:
        self._is_shared, self._is_paced = is_shared, is_paced
        self._pace = Pace(_HEAD_START_SECONDS)
        self.writes = Lane(self._writes_in_flight)
        # A bulky body stays in the network until there is room for it here.
        self.uploads = Lane(lambda: 8)
        self._threads = Lane(lambda: 2)
        self._helpers = Lane(lambda: 1)

    async def run(self, work: Callable[[], T]) -> T:
        """For work that is nearly always quick. It moves to a thread while this key's has not been."""
        if not self._pace.is_rested:
            return await self.on_thread(work)
        began = thread_time()
        result = work()
        if (seconds := thread_time() - began) > _SLOW_SECONDS:
            self._charge(seconds)
        return result

    async def on_thread(self, work: Callable[[], T]) -> T:
        if not self._is_paced:
            return await asyncio.to_thread(work)
        seconds = 0.0

        def timed() -> T:
            nonlocal seconds
            began = thread_time()
            try:
                return work()
            finally:
                seconds = thread_time() - began

        async with self._threads:
            await self._pace.rest()
            try:
                return await asyncio.to_thread(timed)
            finally:
                self._charge(seconds)

    async def in_helper(self, function: Callable[..., T], *args: object, body_bytes: int = 0) -> T:
        """`body_bytes` is given as a request arrives, and again before it is stored, so that cards are spaced out."""
        async with self._helpers:
            if body_bytes:
                await self._pace.rest()
                self._charge(body_bytes * _SECONDS_A_BYTE)
            return await call_in_helper(function, *args)

    def _writes_in_flight(self) -> int:
        most = _WRITES_IN_FLIGHT[self._is_shared()]
        return min(most, _WRITES_IN_A_CROWD) if self.writes.waiting > _CROWD else most

    def _charge(self, seconds: float) -> None:
        if self._is_paced:
            self._pace.charge(seconds, _TIME_FOR_SLOW_WORK[self._is_shared()])


class Shares:
    def __init__(self) -> None:
        self._shares: dict[str, Share] = {}
        self._latest: Share | None = None
        self._shared_until = 0.0
        self._pace_of = lru_cache(maxsize=1024)(lambda _browser: Pace(_PAGES_HEAD_START_SECONDS))

    def of(self, caller: Caller) -> Share:
        """A key and its run tokens have one share. People's acts are never paced: they hold the kill switch."""
        owner = caller.key_id if isinstance(caller, Agent) else caller.user_id
        if (share := self._shares.get(owner)) is None:
            share = self._shares[owner] = Share(self._is_shared, is_paced=isinstance(caller, Agent))
        if share is not self._latest and isinstance(caller, Agent):
            if self._latest:
                self._shared_until = monotonic() + _SHARED_FOR_SECONDS
            self._latest = share
        return share

    async def turn_for_page(self, browser: int) -> Callable[[], None]:
        """While agents are at work, a browser that never pauses gets the time that a key gets for slow work.

        Returns what to call once the page is made, before the browser has it and can ask for the next.
        """
        pace = self._pace_of(browser)
        pace.forgive_after(_PAUSE_SECONDS)
        await pace.rest(_LONGEST_REST_SECONDS)
        began = monotonic()

        def charge() -> None:
            if self._latest and self._latest.writes.is_in_use:
                pace.charge(monotonic() - began, _TIME_FOR_SLOW_WORK[True])

        return charge

    def _is_shared(self) -> bool:
        return monotonic() < self._shared_until
