"""The one report behind the page, the API and the command."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from approvals.clock import to_datetime
from approvals.service.context import Db
from approvals.service.insights.card_figures import card_figures, figures_by_reason
from approvals.service.insights.cells import (
    LIVE,
    OTHERS,
    Cell,
    Counted,
    card_cells,
    purged_card_cells,
    purged_runs,
    run_cells,
    tag_names,
)
from approvals.service.insights.sample import Sample
from approvals.service.insights.views import Figures, Group, Period, Report
from approvals.service.insights.window import ReportQuery, Span, span_of
from approvals.service.masking import stored_filters
from approvals.service.permissions.callers import Caller
from approvals.service.permissions.visibility import visibility_of
from approvals.service.views.run_list import Costs, costs_view
from approvals.values.durations import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from approvals.values.money import NANOS_PER_USD, format_usd

ROUND_NUMBERS = [0, *(digit * 10**power for power in range(20) for digit in (1, 2, 5))]
_ROUND_DURATIONS = [
    *(0, 100, 200, 500),
    *(count * unit for unit in (SECOND_MS, MINUTE_MS) for count in (1, 2, 5, 10, 30)),
    *(count * HOUR_MS for count in (1, 2, 4, 12)),
    *(count * DAY_MS for count in (1, 2, 7, 30, 90, 400)),
]


def make_report(db: Db, caller: Caller, query: ReportQuery) -> Report:
    """Of the runs that were created in the window, with all that they have cost since."""
    query = stored_filters(db.context.keyring, query)
    seen, span = visibility_of(db, caller), span_of(query, db.now_ms)
    scope = span.bound(query)
    groups = run_cells(db, seen, scope, span, query.by, query.groups)
    names = [runs.name for runs in groups if runs.name != OTHERS]
    cards = defaultdict(list)
    for cell in (
        *card_cells(db, seen.runs(), scope, span, query.by, names),
        *purged_card_cells(db, seen, scope, query.by, names),
    ):
        cards[cell.name].append(cell)
    sums = {runs.name: _Sums.of(runs, cards[runs.name]) for runs in groups}
    return Report(
        since=to_datetime(span.since_ms),
        until=to_datetime(span.until_ms),
        step_ms=span.step_ms,
        by=query.by,
        tags=tag_names(db, seen, span),
        purged_runs=purged_runs(db, seen, scope),
        total=Figures(**_Sums.joined(list(sums.values())).figures(span)),
        groups=[Group(name=name or None, **sums[name].figures(span)) for name in names],
        others=Figures(**sums[OTHERS].figures(span)) if OTHERS in sums else None,
    )


@dataclass(slots=True)
class _Spend:
    runs: int = 0
    cost: int = 0
    estimated: int = 0
    unpriced: int = 0
    payout: int = 0

    def add(self, other: "_Spend") -> None:
        self.runs += other.runs
        self.cost += other.cost
        self.estimated += other.estimated
        self.unpriced += other.unpriced
        self.payout += other.payout

    def view(self) -> Costs:
        return costs_view(self.cost, self.estimated, self.unpriced)


@dataclass
class _Sums:
    costs: Sample
    actions: Sample
    durations: Sample
    cards: list[Cell]
    periods: defaultdict[int, _Spend] = field(default_factory=lambda: defaultdict(_Spend))
    stops: Counter[str] = field(default_factory=Counter)
    degraded: int = 0
    shadow: int = 0

    @classmethod
    def of(cls, runs: Cell, cards: list[Cell]) -> Self:
        costs, actions, durations = (Sample.unpacked([pack]) for pack in (runs.costs, runs.actions, runs.durations))
        sums = cls(costs, actions, durations, cards)
        for some in msgspec.json.decode(f"[{runs.counted}]", type=list[Counted]):
            cost = some.cost_dollars * NANOS_PER_USD + some.cost_nanos
            estimated = some.estimated_dollars * NANOS_PER_USD + some.estimated_nanos
            payout = some.payout_dollars * NANOS_PER_USD + some.payout_nanos
            sums.periods[some.period].add(_Spend(some.runs, cost, estimated, some.unpriced, payout))
            sums.stops[some.stop_reason] += some.runs
            sums.degraded += some.degraded
            sums.shadow += some.shadow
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
        stops = sorted((-count, reason) for reason, count in self.stops.items() if reason != LIVE)
        return {
            "runs": total.runs,
            "live_runs": self.stops[LIVE],
            "degraded_runs": self.degraded,
            "shadow_runs": self.shadow,
            "spend": total.view(),
            "payout_usd": format_usd(total.payout),
            "over_time": [_period(span, number, self.periods[number]) for number in sorted(self.periods)],
            "cost_usd": self.costs.distribution(format_usd, ROUND_NUMBERS),
            "actions": self.actions.distribution(int, ROUND_NUMBERS),
            "duration_ms": self.durations.distribution(int, _ROUND_DURATIONS),
            "stop_reasons": {reason: -count for count, reason in stops},
            "cards": card_figures(self.cards),
            "cards_by_reason": figures_by_reason(self.cards),
        }


def _period(span: Span, number: int, spend: _Spend) -> Period:
    start_ms = span.since_ms + number * span.step_ms
    end_ms = min(start_ms + span.step_ms, span.until_ms)
    return Period(to_datetime(start_ms), to_datetime(end_ms), spend.runs, spend.view(), format_usd(spend.payout))
