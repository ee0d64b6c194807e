"""What a server has answered, counted for its metrics.

A count is one addition in a flat array, made on the event loop alone, so it needs no lock. Every label is known in
advance, which bounds the series and lets the workers of one server read each other's arrays.
"""

from bisect import bisect_left
from collections.abc import Hashable
from contextvars import ContextVar
from itertools import product
from multiprocessing.sharedctypes import RawArray
from typing import Any

from approvals.enforcer.codes import DENIALS, STOP_REASONS

DECISIONS = [("allow", None), ("pending", None), *product(["deny"], sorted({*DENIALS, *STOP_REASONS}))]
ROUTES = ("ask", "settle", "waited", "api", "gateway", "connection", "page", "probe")
STATUSES = ("2xx", "3xx", "4xx", "429", "5xx", "503")
BUCKET_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, float("inf"))

# Set by a request that waits for a person, whose time says nothing about the server.
waited = ContextVar("waited", default=False)

_KEYS = [*DECISIONS, *product(ROUTES, (*STATUSES, *BUCKET_SECONDS, "seconds"))]
_PLACES: dict[Hashable, int] = {key: place for place, key in enumerate(_KEYS)}
_FIRST_PLACES = {route: _PLACES[route, STATUSES[0]] for route in ROUTES}
_STATUS_OFFSETS = {
    status: STATUSES.index(str(status) if str(status) in STATUSES else f"{status // 100}xx")
    for status in range(200, 600)
}
_BUCKETS_OFFSET = len(STATUSES)
_SECONDS_OFFSET = _BUCKETS_OFFSET + len(BUCKET_SECONDS)


class Counters:
    def __init__(self, own: Any = None, everyones: list[Any] | None = None) -> None:
        self._own = own or [0.0] * len(_KEYS)
        self._everyones = everyones or [self._own]

    def share(self, more_workers: int) -> list["Counters"]:
        """Moves into shared memory before anything is counted, and returns counters to hand to each other process."""
        if more_workers:
            self._everyones = [RawArray("d", len(_KEYS)) for _ in range(1 + more_workers)]
            self._own = self._everyones[0]
        return [Counters(own, self._everyones) for own in self._everyones[1:]]

    def count_decision(self, decision: str, reason: str | None) -> None:
        self._own[_PLACES[decision, reason]] += 1

    def count_request(self, route: str, status: int, seconds: float) -> None:
        own, first = self._own, _FIRST_PLACES[route]
        own[first + _STATUS_OFFSETS.get(status, _STATUS_OFFSETS[500])] += 1
        own[first + _BUCKETS_OFFSET + bisect_left(BUCKET_SECONDS, seconds)] += 1
        own[first + _SECONDS_OFFSET] += seconds

    def totals(self) -> dict[Hashable, float]:
        """By (decision, reason), and by a route with a status, a bucket's bound or "seconds"."""
        return dict(zip(_KEYS, map(sum, zip(*self._everyones, strict=True)), strict=True))
