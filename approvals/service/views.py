"""What the verbs answer with. These are the API's documents, and what pages and channels are drawn from."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct

T = TypeVar("T")

# `max_time` is in seconds, `max_cost_usd` is a decimal string, and a limit that is not set is left out.
LimitsView = dict[str, int | float | str]


class Page(Struct, Generic[T]):
    items: list[T]
    next_cursor: str | None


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


class RunView(Struct):
    id: str
    task_id: str
    profile: str
    key: str
    purpose: str | None
    process: str | None
    tags: dict[str, str]
    status: str
    stop_reason: str | None
    stopped_by: str | None
    mode: str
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
    granted_by: str | None
    grant_reason: str | None
    waiting_actions: int
    limits: LimitsView
    used: Used
    spend: Spend


class OpenedRun(RunView):
    token: str = ""


class OwnKey(Struct):
    name: str
    profiles: list[str]


class ActionView(Struct):
    """`cost_usd` is null until it is settled, and for as long as it is unpriced."""

    id: str
    run_id: str
    name: str
    kind: str
    effect: str
    destination: str | None
    operation: str | None
    model: str | None
    status: str
    reason: str | None
    would_have: list[str]
    card_id: str | None
    created_at: datetime
    settled_at: datetime | None
    outcome: str | None
    reserved_usd: str | None
    cost_usd: str | None
    cost_basis: Literal["confirmed", "estimated", "unpriced"] | None
    tokens: int | None
    overrun: bool
    late: bool
    reference: str | None
    remote_state: str | None
    status_code: int | None


class CardAction(Struct):
    """Every field that the approval binds to, secrets masked."""

    name: str
    kind: str
    effect: str
    destination: str | None
    other_destinations: list[str]
    recipients: list[str]
    environment: str | None
    method: str | None
    credential: str | None
    body_bytes: int | None
    model: str | None
    usage: dict[str, int] | None
    max_tokens: int | None
    idempotency_token: str | None
    reflection: bool
    repeat: bool
    arguments: Any = None


class CostImpact(Struct):
    """`needs_usd` and `total_after_usd` are null where the cost is unknown. If `unbounded`, they are floors."""

    needs_usd: str | None
    unbounded: bool
    remaining_usd: str
    over_by_usd: str
    committed_usd: str
    limit_usd: str
    total_after_usd: str | None
    needs_tokens: int | None
    remaining_tokens: int | None
    over_by_tokens: int


class RecentCall(Struct):
    name: str
    destination: str | None
    state: str
    cost_usd: str | None
    estimated: bool = False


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


class VoteView(Struct):
    """One person's approval, and what they would add."""

    by: str
    comment: str | None
    add_usd: str
    add_tokens: int
    remember: bool


class CardView(Question):
    """`approval` says what became of an approval: `claimed`, `void`, or null while it waits for the agent."""

    id: str
    status: str
    url: str
    run_id: str
    action_id: str
    profile: str
    reasons: list[str]
    new_recipients: list[str]
    can_remember: bool
    created_at: datetime
    expires_at: datetime
    quorum: int
    approved_by: list[str]
    votes: list[VoteView]
    needs_admin: bool
    escalated: bool
    ended_at: datetime | None
    decided_by: str | None
    decided_via: str | None
    cancelled_because: str | None
    cancelled_by: str | None
    comment: str | None
    added_usd: str
    added_tokens: int
    approval: str | None
    arguments_purged: bool


class Decision(Struct, omit_defaults=True):
    decision: Literal["allow", "pending", "deny"]
    action_id: str
    run: RunView
    timeout_ms: int | None = None
    card: CardView | None = None
    reason: str | None = None
    message: str | None = None
    comment: str | None = None
    reference: str | None = None
    retry_after_ms: int | None = None
    would_have: list[str] | None = None


class ActionInRun(Struct):
    action: ActionView
    run: RunView

    @property
    def id(self) -> str:
        return self.action.id
