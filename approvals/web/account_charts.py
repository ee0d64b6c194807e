"""An account's period as charts, one for each limit: what it has used, and where its pace leads."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import accumulate, pairwise
from zoneinfo import ZoneInfo

from approvals.service.queries.account_page import AccountPage
from approvals.values.durations import HOUR_MS
from approvals.values.money import NANOS_PER_USD, rounded_usd, to_nanos
from approvals.web.charts import round_axis

_TITLES = ("Cost", "Payouts", "Actions")
# A pace far above the limit would flatten everything else, so its line leaves the chart.
_MOST_ABOVE = 1.25


@dataclass(frozen=True)
class AccountChart:
    """The paths are in a box of 100 by 100. `summary` says in words what they show."""

    title: str
    summary: str
    used: str
    limit: str
    projection: str
    x_labels: list[tuple[float, str]]
    y_labels: list[str]


def account_charts(page: AccountPage, now_ms: int) -> list[AccountChart]:
    view = page.details.account
    money = (use.limit_usd and to_nanos(Decimal(use.limit_usd)) for use in (view.cost, view.payout))
    limits = enumerate((*money, view.actions.limit))
    return [_chart(page, meter, int(limit), now_ms) for meter, limit in limits if limit is not None]


def _chart(page: AccountPage, meter: int, limit: int, now_ms: int) -> AccountChart:
    view, is_money = page.details.account, _TITLES[meter] != "Actions"
    start_ms, end_ms = (round(moment.timestamp() * 1000) for moment in (view.starts_at, view.ends_at))
    history = [(at_ms, use[meter]) for at_ms, use in page.history]
    used, left_ms = history[-1][1], max(end_ms - now_ms, 0) * page.is_in_use
    final = used + used * left_ms // max(now_ms - start_ms, HOUR_MS)

    unit, show = (NANOS_PER_USD, rounded_usd) if is_money else (1, "{:,}".format)
    most = max(limit, *(amount for _, amount in history), min(final, round(max(limit, used) * _MOST_ABOVE)))
    # An axis of fewer than five actions would be marked in halves.
    axis_top, y_labels = (
        round_axis(Decimal(most) / unit) if is_money else round_axis(Decimal(max(most, 5)), "{:,.0f}".format)
    )
    top = int(axis_top * unit)

    def path(points: Iterable[tuple[int, int]]) -> str:
        places = (
            (min(100 * (at_ms - start_ms) / (end_ms - start_ms), 100), 100 - 100 * amount / top)
            for at_ms, amount in points
        )
        return "M" + "L".join(f"{x:.2f},{y:.2f}" for x, y in places)

    added = [use[meter] for _, use in page.additions]
    levels = accumulate(added, initial=limit - sum(added))
    spans = pairwise([start_ms, *(at_ms for at_ms, _ in page.additions), end_ms])
    projection = [
        (now_ms, used),
        (now_ms + left_ms * (top - used) // (final - used), top) if final > top else (end_ms, final),
    ]
    outlook = f" At this pace it reaches about {show(final)} by the period's end." * (final > used)
    return AccountChart(
        title=_TITLES[meter],
        summary=f"{show(used)} used of {show(limit)}.{outlook}",
        used=path(history),
        limit=path((at_ms, level) for level, span in zip(levels, spans, strict=True) for at_ms in span),
        projection=path(projection) if final > used else "",
        x_labels=_time_labels(page, start_ms, end_ms),
        y_labels=y_labels,
    )


def _time_labels(page: AccountPage, start_ms: int, end_ms: int) -> list[tuple[float, str]]:
    style, zone = "{0:%H:%M}" if page.budget.period == "day" else "{0.day} {0:%b}", ZoneInfo(page.budget.timezone)
    moments = {x: datetime.fromtimestamp((start_ms + (end_ms - start_ms) * x / 100) / 1000, zone) for x in (0, 50, 100)}
    return [(x, style.format(moment)) for x, moment in moments.items()]
