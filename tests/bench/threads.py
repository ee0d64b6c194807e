"""Callers that are threads. It needs only the standard library, as the peers import it too."""

import itertools
import random
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

_seeds = itertools.count()


def next_rng() -> random.Random:
    return random.Random(next(_seeds))


def threaded_rate(callers: int, seconds: float, caller: Callable[[random.Random, float], int]) -> float:
    """Operations a second. Each caller works until the moment that it is given, and returns how many it did."""
    with ThreadPoolExecutor(callers) as pool:
        began = perf_counter()
        counts = [pool.submit(caller, next_rng(), began + seconds) for _ in range(callers)]
        return sum(count.result() for count in counts) / (perf_counter() - began)


def print_rate(operations: Callable[[random.Random], Iterator[None]]) -> None:
    """A peer's process: `operations` yields after each one, and the command line gives the callers and seconds."""

    def caller(rng: random.Random, until: float) -> int:
        return next(count for count, _ in enumerate(operations(rng), 1) if perf_counter() >= until)

    callers, seconds = int(sys.argv[1]), float(sys.argv[2])
    threaded_rate(callers, seconds / 4, caller)
    print(threaded_rate(callers, seconds, caller))
