"""Exact percentiles of many whole numbers, without holding the GIL for long enough to delay agents' requests."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Self, TypeVar

import msgspec

from approvals.service.insights.views import Band, Distribution

T = TypeVar("T")

TAIL_PERCENT = 95
HEAVY_TAIL_RATIO = 10

# A sort cannot be interrupted, so each is kept to about a millisecond, and the pieces are never merged.
_PIECE = 8192
_MOST_BANDS = 16
_decode = msgspec.json.Decoder(list[int]).decode


class Sample:
    def __init__(self, sorted_pieces: list[list[int]]) -> None:
        self._pieces = sorted_pieces
        self.size = sum(map(len, sorted_pieces))
        self.least = min((piece[0] for piece in sorted_pieces), default=0)
        self.most = max((piece[-1] for piece in sorted_pieces), default=0)

    @classmethod
    def of(cls, values: list[int]) -> Self:
        return cls([sorted(values[start : start + _PIECE]) for start in range(0, len(values), _PIECE)])

    @classmethod
    def unpacked(cls, packs: Iterable[str | None]) -> Self:
        """From the database's lists of numbers with commas between them."""
        return cls.of(_decode(f"[{','.join(filter(None, packs))}]"))

    @classmethod
    def joined(cls, samples: Iterable["Sample"]) -> Self:
        return cls([piece for sample in samples for piece in sample._pieces])

    def count_up_to(self, value: int) -> int:
        return sum(bisect_right(piece, value) for piece in self._pieces)

    def percentile(self, percent: int) -> int:
        """The least of the values that so many of them do not exceed. The sample must not be empty."""
        return self._ranked(-(-self.size * percent // 100))

    def _ranked(self, rank: int) -> int:
        if len(self._pieces) == 1:
            return self._pieces[0][rank - 1]
        return bisect_left(range(self.most + 1), rank, key=self.count_up_to)

    def distribution(self, show: Callable[[int], T], ladder: list[int]) -> Distribution[T] | None:
        """`ladder` is the round numbers, from 0 up, at which a band may begin."""
        if not self.size:
            return None
        median, tail = self.percentile(50), self.percentile(TAIL_PERCENT)
        below = [(edge, self.count_up_to(edge - 1)) for edge in self._edges(ladder)]
        bands = [Band(show(least), show(above - 1), more - fewer) for (least, fewer), (above, more) in pairwise(below)]
        # Rounded down, so that a tail which is not flagged never reads as ten times.
        ratio = tail * 10 // median / 10 if median else None
        heavy = tail >= HEAVY_TAIL_RATIO * max(median, 1)
        return Distribution(show(median), show(tail), show(self.most), ratio, heavy, bands)

    def _edges(self, ladder: list[int]) -> list[int]:
        """The first band takes in the empty ones above zero, and the lowest of too many."""
        first, last = bisect_right(ladder, self.least) - 1, bisect_right(ladder, self.most)
        least_above_zero = self._ranked(min(self.count_up_to(0) + 1, self.size))
        second = max(first + 1, bisect_right(ladder, least_above_zero) - 1, last - _MOST_BANDS + 1)
        return [ladder[first], *ladder[second : last + 1]]
