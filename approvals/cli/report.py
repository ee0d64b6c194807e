"""`approvals report`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click
import msgspec

from approvals.cli.output import json_option, note, print_json, print_table
from approvals.cli.remote import fetch
from approvals.cli.window import days_option, tag_options, window_options, window_words
from approvals.service.insights.report_csv import TABLES, report_csv
from approvals.service.insights.sample import HEAVY_TAIL_RATIO, TAIL_PERCENT
from approvals.service.insights.views import Figures, Report
from approvals.service.insights.wording import percent, rough_time, tag_title, times
from approvals.service.views.wording import dollars
from approvals.values.durations import DAY_MS
from approvals.values.text import counted, shorten

Row = Sequence[object]
Named = list[tuple[str, Figures]]

_MEASURES: list[tuple[str, str, Callable[[Any], str]]] = [
    ("cost", "cost_usd", dollars),
    ("actions", "actions", "{:,}".format),
    ("duration", "duration_ms", rough_time),
]


@click.command("report")
@click.option("--by", metavar="WHAT", help="Any tag's name, or key, owner or profile.  [default: task_class]")
@days_option
@window_options
@tag_options
@click.option("--groups", metavar="N", help="How many of the dearest groups to name.  [default: 20]")
@json_option
@click.option(
    "--csv",
    "table",
    type=click.Choice(list(TABLES), case_sensitive=False),
    is_flag=False,
    flag_value="summary",
    help="Print one table as CSV: the summary, unless another is named.",
)
def command(as_json: bool, table: str | None, tags: dict[str, str], **options: str | bool | None) -> None:
    """Show where the budget goes. It acts as the person whose token is in APPROVALS_USER_TOKEN."""
    if as_json and table:
        raise click.ClickException("choose either --json or --csv")
    document = fetch("/v1/report", options | tags)
    report = msgspec.convert(document, Report)
    if [group.name for group in report.groups] == [None] and not report.others and report.tags:
        note(f"None of these runs has {report.by}. Recent runs have the tags {', '.join(report.tags)}.")
    if as_json:
        print_json(document)
    elif table:
        click.echo(report_csv(report, table).encode(), nl=False)
    elif report.total.runs:
        _print_report(report)
    else:
        note(f"No such runs were created {window_words(report.since, report.until)}.")


def _print_report(report: Report) -> None:
    total, by = report.total, tag_title(report.by).upper()
    named: Named = [(shorten(group.name or "(untagged)", 40), group) for group in report.groups]
    named += [*([("(others)", report.others)] if report.others else []), ("(all)", total)]
    click.echo(f"{counted(total.runs, 'run')} created {window_words(report.since, report.until)}.")
    if report.purged_runs:
        click.echo(f"{report.purged_runs:,} of them, since deleted, count in the totals but not in medians or tails.")
    costs = ["CONFIRMED", "ESTIMATED", "UNPRICED ACTIONS"]
    _section([by, "RUNS", *costs, "DEGRADED", "SHADOW (UNENFORCED)"], _spend_rows(named))
    payouts = ([name, dollars(figures.payout_usd)] for name, figures in named if figures.has_payouts)
    _section([by, "PAID OUT (NOT A COST)"], payouts)
    _section([by, "A RUN'S", "MEDIAN", f"TAIL (P{TAIL_PERCENT})", "RATIO", "FLAG"], _spread_rows(named))
    _section(["FROM (UTC)", "RUNS", *costs, *["PAID OUT"] * total.has_payouts], _period_rows(report))
    stops = total.stop_reasons.items()
    _section(
        ["STOP REASON", "RUNS", "SHARE"],
        ([code, f"{runs:,}", percent(runs / (total.runs - total.live_runs))] for code, runs in stops),
    )
    _section(["CARD REASON", "CARDS", "APPROVED", "EXPIRED", "MEDIAN ANSWER", "TAIL ANSWER"], _card_rows(total))
    if any(figures.heavy_tails for _, figures in named):
        click.echo(f"\nA heavy tail is at least {HEAVY_TAIL_RATIO} times its median.")


def _section(header: list[str], rows: Iterator[Row]) -> None:
    if listed := list(rows):
        click.echo()
        print_table(header, listed)


def _spend_rows(named: Named) -> Iterator[Row]:
    for name, figures in named:
        spend = figures.spend
        counts = (f"{count:,}" for count in (spend.unpriced_actions, figures.degraded_runs, figures.shadow_runs))
        yield [name, f"{figures.runs:,}", dollars(spend.confirmed_usd), dollars(spend.estimated_usd), *counts]


def _spread_rows(named: Named) -> Iterator[Row]:
    for name, figures in named:
        for label, field, show in _MEASURES:
            if spread := getattr(figures, field):
                flag = "heavy tail" if spread.heavy_tail else None
                yield [name, label, show(spread.median), show(spread.tail), times(spread.ratio), flag]


def _period_rows(report: Report) -> Iterator[Row]:
    by_day = report.step_ms >= DAY_MS and not (report.since.hour or report.since.minute)
    for period in report.total.over_time:
        start, spend = period.start.strftime("%Y-%m-%d" if by_day else "%Y-%m-%d %H:%M"), period.spend
        amounts = map(dollars, (spend.confirmed_usd, spend.estimated_usd))
        payout = [dollars(period.payout_usd)] * report.total.has_payouts
        yield [start, f"{period.runs:,}", *amounts, f"{spend.unpriced_actions:,}", *payout]


def _card_rows(total: Figures) -> Iterator[Row]:
    for reason, cards in total.cards_by_reason.items():
        rates = map(percent, (cards.approval_rate, cards.expiry_rate))
        yield [reason, f"{cards.cards:,}", *rates, *map(rough_time, (cards.median_answer_ms, cards.tail_answer_ms))]
