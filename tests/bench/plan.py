"""What every scenario is given: scratch space, the peers, and how long to measure."""

import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tests.bench.agents import check_totals, guarded_calls
from tests.bench.servers import Installation, Server, install, serve

T = TypeVar("T")


@dataclass
class Plan:
    scratch: Path
    peers: Path | None  # their environment
    quick: bool

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    @property
    def seconds(self) -> float:
        """Of one sample of a rate."""
        return self.size(1.5, 0.3)

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    @asynccontextmanager
    async def server(self, site: Installation | None = None) -> AsyncIterator[Server]:
        """Warmed up first, and held to its agents' totals afterwards."""
        with serve(site or install(self.folder())) as server:
            await guarded_calls(server, 1, 0.1)
            await guarded_calls(server, 16, self.size(0.3, 0.05))
            yield server
            await check_totals(server)

    async def interleave(self, *sides: Callable[[], Awaitable[T | None]], rounds: int = 3) -> list[list[T]]:
        """Each side's samples, taken in turn (A B A B A B), as a disk's speed drifts. An absent side gives None."""
        taken = [[await side() for side in sides] for _ in range(self.size(rounds, 1))]
        return [[sample for sample in samples if sample is not None] for samples in zip(*taken, strict=True)]
