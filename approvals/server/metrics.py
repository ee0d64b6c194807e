"""`/metrics`, for Prometheus. Everything is worked out when it is asked for."""

import asyncio
import hmac
from collections.abc import Hashable, Iterator, Mapping
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from pydantic import SecretStr
from starlette.requests import Request
from starlette.responses import Response

from approvals.asgi.bearer import bearer_token
from approvals.asgi.replies import problem_reply
from approvals.errors import NotFound, Unauthenticated, Unavailable
from approvals.service.counters import BUCKET_SECONDS, DECISIONS, ROUTES, STATUSES
from approvals.service.maintenance.gauges import Gauges, read_gauges
from approvals.service.queries.budgets import BudgetFigures
from approvals.service.service import Service
from approvals.values.money import NANOS_PER_USD


class Metrics(Collector):
    """Metrics have their own token: agents share the server's network, and a person's token could approve."""

    def __init__(self, service: Service, token: SecretStr | None) -> None:
        self._service = service
        self._token = token

    async def answer(self, request: Request) -> Response:
        if self._token is None:
            return problem_reply(NotFound("not_found", "Metrics are off. Set APPROVALS_METRICS_TOKEN to serve them."))
        if not hmac.compare_digest(bearer_token(request).encode(), self._token.get_secret_value().encode()):
            return problem_reply(Unauthenticated("invalid_token", "Send APPROVALS_METRICS_TOKEN as a bearer token."))
        text = await asyncio.to_thread(generate_latest, self)
        return Response(text, headers={"cache-control": "no-store"}, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def collect(self) -> Iterator[Metric]:
        totals, policy_file = self._service.counters.totals(), self._service.context.policy_file
        yield _decisions(totals)
        yield _requests(totals)
        yield _latency(totals)
        yield _gauge("policy_info", "The policy in force.", "version", {policy_file.followed_version: 1})
        yield _single("policy_broken", "1 while the policy file is broken.", policy_file.fault is not None)
        yield _single("policy_differs", "1 while another server's newer file is in force.", policy_file.differs)
        try:
            gauges = self._service.read(read_gauges)
        except Unavailable:
            gauges = None
        yield _single("database_up", "1 if the database could be read.", gauges is not None)
        if gauges:
            yield from _standing(gauges)
            yield from _budgets(gauges.budgets)


def _decisions(totals: Mapping[Hashable, float]) -> Metric:
    family = CounterMetricFamily("approvals_decisions", "Answers to agents.", labels=["decision", "reason"])
    for decision, reason in DECISIONS:
        family.add_metric([decision, reason or ""], totals[decision, reason])
    return family


def _requests(totals: Mapping[Hashable, float]) -> Metric:
    family = CounterMetricFamily("approvals_requests", "HTTP requests answered.", labels=["route", "status"])
    for route in ROUTES:
        for status in STATUSES:
            family.add_metric([route, status], totals[route, status])
    return family


def _latency(totals: Mapping[Hashable, float]) -> Metric:
    family = HistogramMetricFamily("approvals_request_seconds", "Time until the answer began.", labels=["route"])
    for route in ROUTES:
        within = accumulate(totals[route, bound] for bound in BUCKET_SECONDS)
        buckets = list(zip(map(floatToGoString, BUCKET_SECONDS), within, strict=True))
        family.add_metric([route], buckets, totals[route, "seconds"])
    return family


def _standing(gauges: Gauges) -> Iterator[Metric]:
    yield _single("pending_cards", "Cards that wait for a person.", gauges.pending_cards)
    yield _single("oldest_card_seconds", "How long the oldest of them has waited.", gauges.longest_wait_ms / 1000)
    yield _gauge("runs", "Live runs, and stopped ones that ask for a grant.", "state", gauges.runs)
    channels, now = gauges.channels, gauges.now_ms / 1000
    waiting, failed = {one.name: one.waiting for one in channels}, {one.name: one.failed for one in channels}
    ages = {one.name: now - one.oldest_waiting_at.timestamp() if one.oldest_waiting_at else 0 for one in channels}
    healthy = {one.name: one.problem is None for one in channels}
    yield _gauge("outbox_waiting", "Notifications not yet sent.", "channel", waiting)
    yield _gauge("outbox_failed", "Notifications that wait for a person's retry.", "channel", failed)
    yield _gauge("outbox_oldest_seconds", "The age of the oldest that is not yet sent.", "channel", ages)
    yield _gauge("channel_up", "1 if the channel has no problem.", "channel", healthy)


def _budgets(budgets: Mapping[str, BudgetFigures]) -> Iterator[Metric]:
    """By budget and never by account, since agents choose their tags and so how many accounts there are."""
    costs = {name: one.cost / NANOS_PER_USD for name, one in budgets.items()}
    payouts = {name: one.payout / NANOS_PER_USD for name, one in budgets.items()}
    fullest = {name: round(one.fullest, 6) for name, one in budgets.items()}
    yield _gauge("budget_cost_usd", "What its accounts have used in the present period.", "budget", costs)
    yield _gauge("budget_payout_usd", "What they have paid out.", "budget", payouts)
    yield _gauge("budget_fullest_ratio", "The part of its limit that the fullest has used.", "budget", fullest)
    family = GaugeMetricFamily("approvals_budget_accounts", "Accounts in this period.", labels=["budget", "state"])
    for name, figures in budgets.items():
        for state, count in figures.accounts.items():
            family.add_metric([name, state], count)
    yield family


def _single(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"approvals_{name}", meaning, value)


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"approvals_{name}", meaning, labels=[label])
    for label_value, value in values.items():
        family.add_metric([label_value], value)
    return family
