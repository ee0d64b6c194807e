"""Callers that are threads. It needs only the standard library, as the peers import it too."""

import itertools
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

_seeds = itertools.count(10**6)


def threaded(callers: int, seconds: float, caller: Callable[[random.Random, float], int]) -> tuple[int, float]:
    """The operations done, and how many a second. Each caller works until the moment that it is given."""
    with ThreadPoolExecutor(callers) as pool:
        began = perf_counter()
        counts = [pool.submit(caller, random.Random(next(_seeds)), began + seconds) for _ in range(callers)]
        total = sum(count.result() for count in counts)
        return total, total / (perf_counter() - began)
