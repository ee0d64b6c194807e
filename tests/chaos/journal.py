"""What the clients asked and what they were told, with only the parts of each reply that the checker reads."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field

from tests.chaos.stored import grouped


class RunState(Struct, gc=False):
    id: str
    status: str
    stop_reason: str | None
    remaining_ms: int


class Run(RunState, gc=False):
    task_id: str
    profile: str
    parent_id: str | None
    deadline_at: datetime | None
    limits: dict[str, Any]
    token: str | None = None


class MoneyImpact(Struct, gc=False):
    needs_usd: str | None
    on_top_usd: str
    most_after_usd: str | None


class CostImpact(MoneyImpact, gc=False):
    payout: MoneyImpact | None


class Standing(Struct, gc=False):
    id: str
    status: str = "revoked"


class Card(Struct, gc=False):
    id: str
    status: str
    reasons: list[str]
    cost_impact: CostImpact
    standing: Standing | None = None


class Action(Struct, gc=False):
    id: str
    status: str
    settled_at: datetime | None


class Decision(Struct, gc=False):
    decision: str
    action_id: str
    run: RunState
    card: Card | None = None
    reason: str | None = None


class ActionInRun(Struct, gc=False):
    action: Action
    run: RunState


class Account(Struct, gc=False):
    id: str
    status: str = "topped_up"


class Problem(Struct, gc=False):
    code: str


# Each verb's route, and its reply.
VERBS = {
    "open": ("/v1/runs", Run),
    "ask": ("/v1/runs/{}/actions", Decision),
    "settle": ("/v1/actions/{}/settle", ActionInRun),
    "withdraw": ("/v1/actions/{}/withdraw", ActionInRun),
    "finish": ("/v1/runs/{}/finish", Run),
    "cancel": ("/v1/runs/{}/cancel", Run),
    "grant": ("/v1/runs/{}/grant", Run),
    "decline": ("/v1/runs/{}/decline", Run),
    "revoke": ("/v1/standing/{}/revoke", Standing),
    "approve": ("/v1/cards/{}/approve", Card),
    "top_up": ("/v1/budgets/{}/top-up", Account),
    "deny": ("/v1/cards/{}/deny", Card),
}


class Request(Struct, gc=False):
    """However often it is sent, it has one `key`, its Idempotency-Key. Moments are `time.monotonic()`."""

    key: str
    who: str
    verb: str
    target: str | None
    body: dict[str, Any]
    first_sent: float


class Exchange(Struct, gc=False):
    """One answer. While it was being made, the clock of the process `server` never stood before `wall_ms`."""

    request: Request
    sent: float
    received: float
    wall_ms: int
    server: int
    status: int
    reply: Any
    token: str

    @property
    def run(self):
        return self.reply if isinstance(self.reply, Run) else getattr(self.reply, "run", None)

    @property
    def outcome(self):
        reply = self.reply
        if isinstance(reply, Problem):
            return reply.code
        if isinstance(reply, Decision):
            return reply.reason or reply.decision
        return reply.action.status if isinstance(reply, ActionInRun) else reply.status


class Rotation(Struct):
    """A key's token was replaced, with no overlap, between two moments."""

    old_token: str
    began: float
    ended: float


class Fault(Struct):
    """By `served`, each server had answered again, and so had every request that was under way."""

    name: str
    began: float
    mended: float
    served: float


class Visit(Struct):
    """A page's answer. A status of 0 means that none came."""

    path: str
    sent: float
    received: float
    status: int
    location: str

    @property
    def denied_card_id(self):
        """A denial that is accepted leads back to its card."""
        is_accepted = self.status == 303 and self.path == f"{self.location}/deny"
        return is_accepted and self.path.split("/")[2]


class Journal(Struct):
    """Exchanges are in the order in which they were received. `holds` are readings of `stored.read_holds`."""

    exchanges: list[Exchange] = field(default_factory=list)
    rotations: list[Rotation] = field(default_factory=list)
    # Here `old_token` is the secret that was replaced.
    secret_rotations: list[Rotation] = field(default_factory=list)
    holds: list[Any] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    old_costs: list[int] = field(default_factory=list)
    # The type and the card of each webhook.
    notified: list[tuple[str, str]] = field(default_factory=list)

    def answered(self, *verbs):
        return [told for told in self.exchanges if told.status < 300 and told.request.verb in verbs]

    def allows(self):
        return [told for told in self.answered("ask") if told.reply.decision == "allow"]

    def asks(self):
        """For each action, the first reply that named it."""
        return {told.reply.action_id: told for told in reversed(self.answered("ask"))}

    def settlements(self):
        """For each action, the replies that accepted a settlement of it."""
        return grouped(self.answered("settle"), lambda told: told.request.target)

    def approvals(self):
        """Each approved card, as its approver was shown it."""
        return {told.reply.id: told.reply for told in self.answered("approve") if told.reply.status == "approved"}
