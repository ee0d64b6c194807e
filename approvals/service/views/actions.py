"""An action, and the decision on it, as documents."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from approvals.clock import to_datetime
from approvals.enforcer.codes import ActionStatus, DecisionKind, Effect, Kind, Outcome, Reason, RefusalReason
from approvals.service.context import Db
from approvals.service.views.cards import CardView
from approvals.service.views.common import optional_time, optional_usd
from approvals.service.views.runs import RunView, run_view
from approvals.store.tables.runs import Action, Run


class ActionView(Struct):
    """`cost_usd` is null until it is settled, and for as long as it is unpriced.

    `payout_usd` is what it asked to pay out, and once it is settled what it paid. It is null for an action that
    pays out nothing, and with `payout_unknown` for one whose amount nobody has stated.
    """

    id: str
    run_id: str
    name: str
    kind: Kind
    effect: Effect
    destination: str | None
    operation: str | None
    model: str | None
    status: ActionStatus
    reason: RefusalReason | None
    would_have: list[Reason]
    card_id: str | None
    standing_id: str | None
    created_at: datetime
    settled_at: datetime | None
    outcome: Outcome | None
    reserved_usd: str | None
    cost_usd: str | None
    cost_basis: Literal["confirmed", "estimated", "unpriced"] | None
    payout_usd: str | None
    payout_unknown: bool
    tokens: int | None
    overrun: bool
    late: bool
    reference: str | None
    remote_state: str | None
    status_code: int | None
    resolved_by: str | None

    @property
    def is_in_doubt(self) -> bool:
        return self.status == "allowed" or self.outcome == "unknown"

    @property
    def can_be_resolved(self) -> bool:
        return self.is_in_doubt or self.cost_basis in ("estimated", "unpriced") or self.resolved_by is not None


class Decision(Struct, omit_defaults=True):
    """Go ahead only on `allow`.

    - `allow` has `timeout_ms`, any `comment` of the approver's, and in shadow mode `would_have`. A request that stated
      `usage.min_output_tokens` may get `max_output_tokens`, and must then keep within it.
    - `pending` has the `card`.
    - `deny` has a `reason` and a `message` fit for a model, and where they apply `comment`, `reference` and
      `retry_after_ms`. `in_doubt` says that an earlier attempt at the write may have taken effect.
    - With the reason `held`, `held_by_card` says that it waits for a person, and not for calls in flight. The webhook
      `run.unheld` will say when that ends.
    - With the reason `edited`, `arguments` has the changes. An object is merged name by name, and any other value
      replaces the old. Ask again with every other field as it was, or worked out from the new arguments: a
      `payout_usd`, `max_cost_usd`, `destination`, `recipients` or `environment` that equalled a changed argument
      follows it either way. A request that would do or cost more than the edited card shows is a new request.
    """

    decision: DecisionKind
    action_id: str
    run: RunView
    timeout_ms: int | None = None
    card: CardView | None = None
    reason: RefusalReason | None = None
    message: str | None = None
    comment: str | None = None
    arguments: dict[str, Any] | None = None
    reference: str | None = None
    retry_after_ms: int | None = None
    held_by_card: bool = False
    in_doubt: bool = False
    would_have: list[Reason] | None = None
    max_output_tokens: int | None = None


class ActionInRun(Struct):
    action: ActionView
    run: RunView

    @property
    def id(self) -> str:
        return self.action.id


def action_view(action: Action, run: Run) -> ActionView:
    charge = action.charge
    payout = charge.payout if charge else action.need.payout.amount if action.need else 0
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
        standing_id=action.standing_id,
        created_at=to_datetime(action.created_ms),
        settled_at=optional_time(action.settled_ms),
        outcome=charge.outcome if charge else None,
        reserved_usd=optional_usd(action.need.cost.amount if action.need else None),
        cost_usd=optional_usd(charge.cost if charge else None),
        cost_basis=_cost_basis(action),
        payout_usd=optional_usd(payout or None),
        payout_unknown=payout is None,
        tokens=charge.tokens if charge else None,
        overrun=bool(charge and charge.overrun),
        late=action.late,
        reference=action.reference,
        remote_state=action.remote_state,
        status_code=action.status_code,
        resolved_by=action.resolved_by,
    )


def _cost_basis(action: Action) -> Literal["confirmed", "estimated", "unpriced"] | None:
    if action.need is None or action.allowed_ms is None:
        return None
    if (action.charge.cost if action.charge else action.need.cost.amount) is None:
        return "unpriced"
    return "confirmed" if action.charge and not action.charge.estimated else "estimated"


def action_in_run(db: Db, action: Action, run: Run) -> ActionInRun:
    return ActionInRun(action_view(action, run), run_view(db, run))
