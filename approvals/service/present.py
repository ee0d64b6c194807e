"""Turning stored rows into views."""

from datetime import datetime
from functools import lru_cache
from typing import Literal, TypeVar

import msgspec

from approvals.clock import to_datetime
from approvals.enforcer.durations import to_seconds
from approvals.enforcer.ledger import Ledger, Limits
from approvals.enforcer.money import format_usd
from approvals.service.cancellation import cancellation_of
from approvals.service.ceiling import is_above_ceiling
from approvals.service.context import Db
from approvals.service.quorum import counted_votes, quorum_of
from approvals.service.views import (
    ActionInRun,
    ActionView,
    CardView,
    LimitsView,
    Question,
    RunView,
    Spend,
    Used,
    VoteView,
)
from approvals.store import ids
from approvals.store.tables.cards import Card, CardArguments
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.runs import Action, Run

TAGS = ("task_class", "tenant", "entry_point")

R = TypeVar("R", bound=RunView)


def optional_usd(nanos: int | None) -> str | None:
    return None if nanos is None else format_usd(nanos)


def optional_time(moment_ms: int | None) -> datetime | None:
    return None if moment_ms is None else to_datetime(moment_ms)


@lru_cache(maxsize=1024)
def limits_view(limits: Limits) -> LimitsView:
    """Shared between callers, so never changed."""
    view: LimitsView = msgspec.to_builtins(limits)
    view.update(max_time=to_seconds(limits.max_time), max_cost_usd=format_usd(limits.max_cost_usd))
    return view


def key_name(db: Db, run: Run) -> str:
    key = db.peek(AgentKey, run.key_id)
    return key.name if key else run.key_id


def elapsed_ms(run: Run, now_ms: int) -> int:
    return 0 if run.started_ms is None else min(run.stopped_ms or now_ms, run.deadline_ms) - run.started_ms


def run_view(db: Db, run: Run) -> RunView:
    return run_view_as(RunView, db, run)


def run_view_as(view: type[R], db: Db, run: Run) -> R:
    ledger, elapsed = run.ledger, elapsed_ms(run, db.now_ms)
    return view(
        id=run.id,
        task_id=run.task_id,
        profile=run.profile,
        key=key_name(db, run),
        purpose=run.purpose,
        process=run.process,
        tags={tag: value for tag in TAGS if (value := getattr(run, tag))},
        status=run.status,
        stop_reason=run.stop_reason,
        stopped_by=run.stopped_by,
        mode=ledger.mode(run.limits, elapsed),
        degraded=ledger.degraded,
        shadow=run.shadow,
        created_at=to_datetime(run.created_ms),
        started_at=optional_time(run.started_ms),
        deadline_at=None if run.started_ms is None else to_datetime(run.deadline_ms),
        stopped_at=optional_time(run.stopped_ms),
        remaining_ms=0 if run.status == "stopped" else run.limits.max_time - elapsed,
        elapsed_ms=elapsed,
        parent_id=run.parent_id,
        successor_id=run.successor_id,
        needs_grant=run.needs_grant,
        granted_by=run.granted_by,
        grant_reason=run.grant_reason,
        waiting_actions=len(ledger.holds),
        limits=limits_view(run.limits),
        used=_used(ledger),
        spend=_spend(ledger, run.limits),
    )


def _used(ledger: Ledger) -> Used:
    count = ledger.count
    return Used(
        actions=count("actions"),
        model_calls=count("model_calls"),
        tool_calls=count("tool_calls"),
        side_effects=count("side_effects"),
        tokens=ledger.tokens.settled,
        denials=ledger.denials,
    )


def _spend(ledger: Ledger, limits: Limits) -> Spend:
    return Spend(
        settled_usd=format_usd(ledger.cost.settled),
        estimated_usd=format_usd(ledger.estimated_cost),
        reserved_usd=format_usd(ledger.cost.reserved),
        held_usd=format_usd(ledger.held_cost),
        extra_usd=format_usd(ledger.cost.extra),
        remaining_usd=format_usd(ledger.cost.left(limits.max_cost_usd)),
        estimated=bool(ledger.estimated_cost or ledger.cost.reserved),
        unpriced_actions=ledger.unpriced_actions,
        overruns=ledger.overruns,
        reserved_tokens=ledger.tokens.reserved,
        extra_tokens=ledger.tokens.extra,
    )


def action_view(action: Action, run: Run) -> ActionView:
    charge = action.charge
    return ActionView(
        id=action.id,
        run_id=run.id,
        name=action.name,
        kind=action.kind,
        effect=action.effect,
        destination=action.destination,
        operation=action.operation,
        model=action.model,
        status=action.status,
        reason=action.denial.code if action.denial else None,
        would_have=action.would_have or [],
        card_id=action.card_id,
        created_at=to_datetime(action.created_ms),
        settled_at=optional_time(action.settled_ms),
        outcome=charge.outcome if charge else None,
        reserved_usd=optional_usd(action.need.cost.amount if action.need else None),
        cost_usd=optional_usd(charge.cost if charge else None),
        cost_basis=_cost_basis(action),
        tokens=charge.tokens if charge else None,
        overrun=bool(charge and charge.overrun),
        late=action.late,
        reference=action.reference,
        remote_state=action.remote_state,
        status_code=action.status_code,
    )


def _cost_basis(action: Action) -> Literal["confirmed", "estimated", "unpriced"] | None:
    if action.need is None or action.allowed_ms is None:
        return None
    if (action.charge.cost if action.charge else action.need.cost.amount) is None:
        return "unpriced"
    return "confirmed" if action.charge and not action.charge.estimated else "estimated"


def action_in_run(db: Db, action: Action, run: Run) -> ActionInRun:
    return ActionInRun(action_view(action, run), run_view(db, run))


def card_view(db: Db, card: Card, *, with_arguments: bool = True) -> CardView:
    question = msgspec.convert(card.question, Question)
    stored = db.peek(CardArguments, card.id) if with_arguments else None
    if stored:
        question.action.arguments = stored.arguments
    added_cost, added_tokens = agreed_additions(card) if card.status == "approved" else (0, 0)
    votes, (cancelled_because, cancelled_by) = counted_votes(db, card), cancellation_of(db, card)
    return CardView(
        **msgspec.structs.asdict(question),
        id=card.id,
        status=card.status,
        url=f"{db.context.settings.public_url}/cards/{card.id}",
        run_id=card.run_id,
        action_id=ids.action_id_of(card.id),
        profile=card.profile,
        reasons=list(card.concerns.sources),
        new_recipients=card.concerns.new_recipients,
        can_remember=not {"new_recipient", "unknown_tool"}.isdisjoint(card.concerns.sources),
        created_at=to_datetime(card.created_ms),
        expires_at=to_datetime(card.expires_ms),
        quorum=quorum_of(db, card),
        approved_by=[vote.email for vote in votes],
        votes=[VoteView(v.email, v.comment, format_usd(v.add_cost), v.add_tokens, v.remember) for v in votes],
        needs_admin=card.status == "pending" and is_above_ceiling(db, card.profile, question.cost_impact.over_by_usd),
        escalated=card.escalated,
        ended_at=optional_time(card.ended_ms),
        decided_by=card.decided_by,
        decided_via=card.decided_via,
        cancelled_because=cancelled_because,
        cancelled_by=cancelled_by,
        comment=card.comment,
        added_usd=format_usd(added_cost),
        added_tokens=added_tokens,
        approval=card.approval,
        arguments_purged=with_arguments and stored is None,
    )


def agreed_additions(card: Card) -> tuple[int, int]:
    """Of the money and tokens that a quorum's members would add, the smallest wins."""
    return min(vote.add_cost for vote in card.votes), min(vote.add_tokens for vote in card.votes)
