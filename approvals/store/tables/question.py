"""The part of a card that is fixed when it is filed. The API shows it as it is stored."""

from typing import Any, Literal

from msgspec import Struct

from approvals.enforcer.codes import ActionStatus, Effect, Kind, Outcome


class CardAction(Struct):
    """Every field that the approval binds to, secrets masked."""

    name: str
    kind: Kind
    effect: Effect
    destination: str | None
    other_destinations: list[str]
    recipients: list[str]
    environment: str | None
    method: str | None
    credential: str | None
    body_bytes: int | None
    model: str | None
    usage: dict[str, int | str] | None
    max_tokens: int | None
    idempotency_token: str | None
    reflection: bool
    repeat: bool
    repeatable: bool
    links: dict[str, str]
    payout_usd: str | None
    shell: dict[str, str] | None
    arguments: Any = None


class MoneyImpact(Struct):
    """What the action needs of the run's costs, or of its payouts. A figure is null where its amount is unknown.

    `held_usd` is what the run's other open cards ask for, and `total_after_usd` adds it and `needs_usd` to
    `committed_usd`. An approval pays `on_top_usd` on top of the budget. `most_after_usd` is the most that the run can
    use in all if this card and the other open ones are approved.
    """

    needs_usd: str | None
    remaining_usd: str
    over_by_usd: str
    committed_usd: str
    limit_usd: str
    total_after_usd: str | None
    held_usd: str | None
    on_top_usd: str
    most_after_usd: str | None


class CostImpact(MoneyImpact):
    """If `unbounded`, the costs are floors. `payout` has the same figures for an action that pays money out."""

    unbounded: bool
    payout: MoneyImpact | None
    needs_tokens: int | None
    remaining_tokens: int | None
    over_by_tokens: int


# The codes of denials that a reader would be wrong to take for a refusal.
NotARefusal = Literal["already_done", "edited", "held", "cancelled"]


class RecentCall(Struct):
    name: str
    destination: str | None
    state: ActionStatus | Outcome | NotARefusal
    cost_usd: str | None
    estimated: bool = False
    payout_usd: str | None = None


class CallsSoFar(Struct):
    """`others` has each further limit that the run has, as [used, limit]."""

    used: int
    limit: int
    others: dict[str, tuple[int, int]]
    recent: list[RecentCall]


class Asker(Struct):
    key: str
    process: str | None
    task_id: str
    purpose: str | None


class Question(Struct):
    """The part of a card that is fixed when it is filed. `justification` is the agent's own claim."""

    action: CardAction
    cost_impact: CostImpact
    calls_so_far: CallsSoFar
    asker: Asker
    justification: str | None
