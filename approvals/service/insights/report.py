"""The one report behind the page, the API and the command."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from approvals.clock import to_datetime
from approvals.enforcer.durations import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from approvals.enforcer.money import NANOS_PER_USD, format_usd
from approvals.service.access import as_user
from approvals.service.callers import Caller
from approvals.service.context import Db
from approvals.service.insights.card_figures import card_figures, figures_by_reason
from approvals.service.insights.cells import OTHERS, Cell, card_cells, dearest, run_cells
from approvals.service.insights.sample import Sample
from approvals.service.insights.views import Costs, Figures, Group, Period, Report
from approvals.service.insights.window import ReportQuery, Span, span_of

ROUND_NUMBERS = [0, *(digit * 10**power for power in range(20) for digit in (1, 2, 5))]
_ROUND_DURATIONS = [
    *(0, 100, 200, 500),
    *(count * unit for unit in (SECOND_MS, MINUTE_MS) for count in (1, 2, 5, 10, 30)),
    *(count * HOUR_MS for count in (1, 2, 4, 12)),
    *(count * DAY_MS for count in (1, 2, 7, 30, 90, 400)),
]


def make_report(db: Db, caller: Caller, query: ReportQuery) -> Report:
    """Of the runs that were created in the window, with all that they have cost since."""
    as_user(db, caller)
    span = span_of(query, db.now_ms)
    scope = span.bound(query)
    names = dearest(db, scope, span, query.by, query.groups)
    runs = _by_name(run_cells(db, scope, span, query.by, names))
    cards = _by_name(card_cells(db, scope, span, query.by, names))
    sums = {name: _Sums.of(cells, cards[name]) for name, cells in runs.items()}
    return Report(
        since=to_datetime(span.since_ms),
        until=to_datetime(span.until_ms),
        step_ms=span.step_ms,
        by=query.by,
        total=Figures(**_Sums.joined(list(sums.values())).figures(span)),
        groups=[Group(name=name or None, **sums[name].figures(span)) for name in names],
        others=Figures(**sums[OTHERS].figures(span)) if OTHERS in sums else None,
    )


def _by_name(cells: Iterable[Cell]) -> defaultdict[str, list[Cell]]:
    by_name = defaultdict(list)
    for cell in cells:
        by_name[cell[0]].append(cell)
    return by_name


@dataclass(slots=True)
class _Spend:
    runs: int = 0
    cost: int = 0
    estimated: int = 0
    unpriced: int = 0

    def add(self, other: "_Spend") -> None:
        self.runs += other.runs
        self.cost += other.cost
        self.estimated += other.estimated
        self.unpriced += other.unpriced

    def view(self) -> Costs:
        amounts = (self.cost, self.cost - self.estimated, self.estimated)
        total, confirmed, estimated = map(format_usd, amounts)
        return Costs(total, confirmed, estimated, self.unpriced)


@dataclass
class _Sums:
    costs: Sample
    actions: Sample
    durations: Sample
    cards: list[Cell]
    periods: defaultdict[int, _Spend] = field(default_factory=lambda: defaultdict(_Spend))
    # Live runs count under None.
    stops: Counter[str | None] = field(default_factory=Counter)
    degraded: int = 0
    shadow: int = 0

    @classmethod
    def of(cls, runs: list[Cell], cards: list[Cell]) -> Self:
        *_, costs, actions, durations = zip(*runs, strict=True)
        sums = cls(Sample.unpacked(costs), Sample.unpacked(actions), Sample.unpacked(durations), cards)
        for _, period, reason, count, degraded, shadow, unpriced, *money, _, _, _ in runs:
            sums.periods[period].add(_Spend(count, _nanos(*money[:2]), _nanos(*money[2:]), int(unpriced)))
            sums.stops[reason] += count
            sums.degraded += degraded
            sums.shadow += shadow
        return sums

    @classmethod
    def joined(cls, parts: list["_Sums"]) -> Self:
        sums = cls(
            Sample.joined(part.costs for part in parts),
            Sample.joined(part.actions for part in parts),
            Sample.joined(part.durations for part in parts),
            [cell for part in parts for cell in part.cards],
        )
        for part in parts:
            for period, spend in part.periods.items():
                sums.periods[period].add(spend)
            sums.stops += part.stops
            sums.degraded += part.degraded
            sums.shadow += part.shadow
        return sums

    def figures(self, span: Span) -> dict[str, Any]:
        total = _Spend()
        for spend in self.periods.values():
            total.add(spend)
        stops = sorted((-count, reason) for reason, count in self.stops.items() if reason)
        return {
            "runs": total.runs,
            "live_runs": self.stops[None],
            "degraded_runs": self.degraded,
            "shadow_runs": self.shadow,
            "spend": total.view(),
            "over_time": [_period(span, number, self.periods[number]) for number in sorted(self.periods)],
            "cost_usd": self.costs.distribution(format_usd, ROUND_NUMBERS),
            "actions": self.actions.distribution(int, ROUND_NUMBERS),
            "duration_ms": self.durations.distribution(int, _ROUND_DURATIONS),
            "stop_reasons": {reason: -count for count, reason in stops},
            "cards": card_figures(self.cards),
            "cards_by_reason": figures_by_reason(self.cards),
        }


def _nanos(dollars: Any, rest: Any) -> int:
    return int(dollars) * NANOS_PER_USD + int(rest)


def _period(span: Span, number: int, spend: _Spend) -> Period:
    start_ms = span.since_ms + number * span.step_ms
    end_ms = min(start_ms + span.step_ms, span.until_ms)
    return Period(to_datetime(start_ms), to_datetime(end_ms), spend.runs, spend.view())
