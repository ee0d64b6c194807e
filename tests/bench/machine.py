"""The conditions of a run."""

import os
import platform
import sqlite3
from pathlib import Path
from time import perf_counter

import psutil

from tests.bench.figures import median_ms


def describe() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    hardware = f"{cores} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}"
    software = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    return f"{hardware} {platform.machine()}, {software}. Load average at the start: {os.getloadavg()[0]:.1f}."


def fsync_ms(folder: Path) -> float:
    """The median time to append a page to a file and flush it to the disk."""
    times = []
    with (folder / "fsync").open("wb", buffering=0) as file:
        for _ in range(30):
            began = perf_counter()
            file.write(os.urandom(4096))
            os.fsync(file.fileno())
            times.append(perf_counter() - began)
    return median_ms(times)
