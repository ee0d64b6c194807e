"""A run as a document."""

from datetime import datetime
from functools import lru_cache
from itertools import pairwise
from typing import TypeVar, get_args

import msgspec
from msgspec import Struct

from approvals.clock import to_datetime
from approvals.enforcer.codes import Mode, RunStatus, StopReason
from approvals.enforcer.ledger import UNKNOWN_PAYOUTS, Ledger, Limits
from approvals.service.context import Db
from approvals.service.views.common import optional_time
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.runs import Run
from approvals.values.durations import to_seconds
from approvals.values.money import format_usd

# `max_time` is in seconds, dollars are decimal strings, and a limit that is not set is left out.
LimitsView = dict[str, int | float | str]


class Used(Struct):
    actions: int
    model_calls: int
    tool_calls: int
    side_effects: int
    tokens: int
    denials: int


class Spend(Struct):
    """`estimated_usd` is the part of `settled_usd` that no settlement has confirmed."""

    settled_usd: str
    estimated_usd: str
    reserved_usd: str
    held_usd: str
    extra_usd: str
    remaining_usd: str
    estimated: bool
    unpriced_actions: int
    overruns: int
    reserved_tokens: int
    extra_tokens: int
    # Payouts are apart from every figure above.
    payout_usd: str
    reserved_payout_usd: str
    remaining_payout_usd: str
    # How many were of an amount that nobody has stated, and so are in no total.
    unknown_payouts: int


class RunView(Struct):
    """One attempt at a task, with its budget.

    - `within` is, for a child run, the run that it is directly within.
    - `trace_id` comes from the W3C `traceparent` header of the request that opened it, as a card's does.
    - `waiting_actions` counts the actions whose card is pending, or approved and not yet claimed.
    - `left_undone` has the actions that earlier runs were still asking for, and that this one stopped without doing.
    - In `limits`, `max_time` is in seconds, and a limit that is not set is left out.
    """

    id: str
    task_id: str
    profile: str
    key: str
    purpose: str | None
    process: str | None
    tags: dict[str, str]
    owner: str | None
    trace_id: str | None
    within: str | None
    status: RunStatus
    stop_reason: StopReason | None
    stopped_by: str | None
    mode: Mode
    degraded: bool
    shadow: bool
    created_at: datetime
    started_at: datetime | None
    deadline_at: datetime | None
    stopped_at: datetime | None
    remaining_ms: int
    elapsed_ms: int
    parent_id: str | None
    successor_id: str | None
    needs_grant: bool
    declined_by: str | None
    decline_reason: str | None
    granted_by: str | None
    grant_reason: str | None
    waiting_actions: int
    left_undone: list[str]
    limits: LimitsView
    used: Used
    spend: Spend


class OpenedRun(RunView):
    """A run, with a `token` that reaches only it and the runs below it."""

    token: str = ""


class OwnKey(Struct):
    name: str
    profiles: list[str]
    folders: list[str]


R = TypeVar("R", bound=RunView)


@lru_cache(maxsize=1024)
def limits_view(limits: Limits) -> LimitsView:
    """Shared between callers, so never changed."""
    view: LimitsView = {name: limit for name, limit in msgspec.structs.asdict(limits).items() if limit is not None}
    view.update(max_time=to_seconds(limits.max_time), max_cost_usd=format_usd(limits.max_cost_usd))
    if view.pop("max_payout_usd"):
        view["max_payout_usd"] = format_usd(limits.max_payout_usd)
    return view


def key_name(db: Db, run: Run) -> str:
    key = db.get(AgentKey, run.key_id)
    return key.name if key else run.key_id


def elapsed_ms(run: Run, now_ms: int) -> int:
    return 0 if run.started_ms is None else min(run.stopped_ms or now_ms, run.deadline_ms) - run.started_ms


def own_limits(levels: list[Run]) -> list[tuple[Run, Limits]]:
    """Each of a line of runs, the topmost first, without the limits that it only shares with its parent."""
    below = [(run, run.limits.own_within(parent.limits)) for parent, run in pairwise(levels)]
    return [(levels[0], levels[0].limits), *below]


def levels_of(db: Db, run: Run) -> list[Run]:
    return [*(db.require(Run, run_id) for run_id in run.above or ()), run]


def run_view(db: Db, run: Run) -> RunView:
    return run_view_as(RunView, db, run)


def run_view_as(view: type[R], db: Db, run: Run) -> R:
    ledger, elapsed = run.ledger, elapsed_ms(run, db.now_ms)
    document = view(
        id=run.id,
        task_id=run.task_id,
        profile=run.profile,
        key=key_name(db, run),
        purpose=run.purpose,
        process=run.process,
        tags=run.tags,
        owner=run.owner,
        trace_id=run.trace_id,
        within=run.above[-1] if run.above else None,
        status=run.status,
        stop_reason=run.stop_reason,
        stopped_by=run.stopped_by,
        mode=ledger.mode(run.limits, elapsed),
        degraded=ledger.degraded,
        shadow=run.shadow,
        created_at=to_datetime(run.created_ms),
        started_at=None if run.started_ms is None else to_datetime(run.started_ms),
        deadline_at=None if run.started_ms is None else to_datetime(run.deadline_ms),
        stopped_at=optional_time(run.stopped_ms),
        remaining_ms=0 if run.status == "stopped" else run.limits.max_time - elapsed,
        elapsed_ms=elapsed,
        parent_id=run.parent_id,
        successor_id=run.successor_id,
        needs_grant=run.needs_grant,
        declined_by=run.declined_by,
        decline_reason=run.decline_reason,
        granted_by=run.granted_by,
        grant_reason=run.grant_reason,
        waiting_actions=len(ledger.holds),
        left_undone=run.left_undone or [],
        limits=limits_view(run.limits),
        used=_used(ledger),
        spend=_spend(ledger, run.limits),
    )
    if run.above:
        _bound_by_runs_above(db, run, document)
    return document


def _bound_by_runs_above(db: Db, run: Run, view: RunView) -> None:
    """A child has no more left than any run above it, and is on the lowest of their rungs."""
    levels = own_limits(levels_of(db, run))
    modes = (one.ledger.mode(limits, elapsed_ms(one, db.now_ms)) for one, limits in levels)
    view.mode = max(modes, key=get_args(Mode).index)
    view.spend.remaining_usd = format_usd(min(one.ledger.cost.left(limits.max_cost_usd) for one, limits in levels))
    payouts = (one.ledger.payout.left(limits.max_payout_usd) for one, limits in levels)
    view.spend.remaining_payout_usd = format_usd(min(payouts))


def _used(ledger: Ledger) -> Used:
    count = ledger.counts.get
    return Used(
        actions=count("actions", 0),
        model_calls=count("model_calls", 0),
        tool_calls=count("tool_calls", 0),
        side_effects=count("side_effects", 0),
        tokens=ledger.tokens.settled,
        denials=ledger.denials,
    )


def _spend(ledger: Ledger, limits: Limits) -> Spend:
    return Spend(
        settled_usd=format_usd(ledger.cost.settled),
        estimated_usd=format_usd(ledger.estimated_cost),
        reserved_usd=format_usd(ledger.cost.reserved),
        held_usd=format_usd(ledger.held("cost") if ledger.holds else 0),
        extra_usd=format_usd(ledger.cost.extra),
        remaining_usd=format_usd(ledger.cost.left(limits.max_cost_usd)),
        estimated=bool(ledger.estimated_cost or ledger.cost.reserved),
        unpriced_actions=ledger.unpriced_actions,
        overruns=ledger.overruns,
        reserved_tokens=ledger.tokens.reserved,
        extra_tokens=ledger.tokens.extra,
        payout_usd=format_usd(ledger.payout.settled),
        reserved_payout_usd=format_usd(ledger.payout.reserved),
        remaining_payout_usd=format_usd(ledger.payout.left(limits.max_payout_usd)),
        unknown_payouts=ledger.count(UNKNOWN_PAYOUTS),
    )


def in_tree_order(run_id: str, below: list[RunView]) -> list[tuple[int, RunView]]:
    """Each run after its parent, with its depth below `run_id`."""
    paths: dict[str | None, tuple[str, ...]] = {run_id: ()}
    for run in sorted(below, key=lambda run: run.id):
        paths[run.id] = (*paths.get(run.within, ()), run.id)
    return [(len(paths[run.id]) - 1, run) for run in sorted(below, key=lambda run: paths[run.id])]
