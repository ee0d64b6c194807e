"""A measured figure, its target, and its row in the report."""

import math
import operator
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

HEADER = "| Measure | Figure (range) | Target | |\n|---|---|---|---|"
_TESTS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


class Target(NamedTuple):
    test: str
    bound: float


def at_least(bound: float) -> Target:
    return Target("at least", bound)


def at_most(bound: float) -> Target:
    return Target("at most", bound)


def under(bound: float) -> Target:
    return Target("under", bound)


class Bar(NamedTuple):
    """Where a figure stands in the chart."""

    group: str
    label: str
    ours: bool = True


@dataclass
class Figure:
    """The median of its samples, which are one a round. With none, `absent` says why."""

    measure: str
    samples: Sequence[float]
    unit: str
    target: Target | None = None
    bar: Bar | None = None
    absent: str = "the peer is not installed"

    @property
    def value(self) -> float | None:
        return statistics.median(self.samples) if self.samples else None

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        if self.value is None:
            return "not measured"
        return "met" if _TESTS[self.target.test](self.value, self.target.bound) else "**missed**"

    def row(self) -> str:
        shown = f"{number(self.value)} {self.unit}" if self.samples else self.absent
        if len(self.samples) > 1:
            shown += f" ({number(min(self.samples))} to {number(max(self.samples))})"
        target = f"{self.target.test} {self.target.bound:,g} {self.unit}" if self.target else ""
        return f"| {self.measure} | {shown} | {target} | {self.verdict} |"

    def document(self) -> dict:
        target = self.target and self.target._asdict()
        fields = {"measure": self.measure, "value": self.value, "unit": self.unit, "samples": list(self.samples)}
        return fields | {"target": target, "verdict": self.verdict.strip("*") or None}


def ratio(measure: str, these: Sequence[float], those: Sequence[float], target: Target | None = None) -> Figure:
    """Round by round, so that both sides of each quotient met the same disk."""
    quotients = [this / that for this, that in zip(these, those, strict=True)] if those else []
    return Figure(measure, quotients, "times", target)


def each(statistic: Callable[[Sequence[float]], float], rounds: Sequence[Sequence[float]]) -> list[float]:
    return [statistic(times) for times in rounds]


def median_ms(seconds: Sequence[float]) -> float:
    return 1000 * statistics.median(seconds)


def p99_ms(seconds: Sequence[float]) -> float:
    return 1000 * sorted(seconds)[math.ceil(0.99 * len(seconds)) - 1]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"
