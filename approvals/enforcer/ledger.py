"""A run's limits and what it has used, reserved and set aside. Money is in billionths of a dollar."""

from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from approvals.enforcer.codes import Kind, Mode, Outcome, StopReason
from approvals.values.money import MOST_STORED

REDUCED_FROM_PERCENT = 70
ESSENTIAL_FROM_PERCENT = 85
UNKNOWN_PAYOUTS = "unknown_payouts"

# Each count, its limit, and the reason with which a run stops at it.
COUNT_LIMITS: tuple[tuple[str, str, StopReason], ...] = (
    ("actions", "max_actions", "action_limit"),
    ("model_calls", "max_model_calls", "model_call_limit"),
    ("tool_calls", "max_tool_calls", "tool_call_limit"),
    ("side_effects", "max_side_effects", "side_effect_limit"),
)

MeterName = Literal["cost", "tokens", "payout"]
# Each meter, its limit, and the reason with which a run may stop at it.
METERS: dict[MeterName, tuple[str, StopReason]] = {
    "cost": ("max_cost_usd", "cost_limit"),
    "tokens": ("max_tokens", "token_limit"),
    "payout": ("max_payout_usd", "payout_limit"),
}


class Limits(Struct, frozen=True):
    """Named as in the policy; `max_time` is in milliseconds."""

    max_actions: int
    max_time: int
    max_cost_usd: int
    max_model_calls: int | None = None
    max_tool_calls: int | None = None
    max_side_effects: int | None = None
    max_tokens: int | None = None
    max_payout_usd: int = 0

    def of(self, meter: MeterName) -> int | None:
        limit: int | None = getattr(self, METERS[meter][0])
        return limit

    def own_within(self, parent: "Limits") -> "Limits":
        """A child's limit on a meter that equals its parent's is the parent's, with all that people add to that."""
        shared = {name: MOST_STORED for name, _ in METERS.values() if getattr(self, name) == getattr(parent, name)}
        return replace(self, **shared | ({"max_tokens": None} if "max_tokens" in shared else {}))


class Portion(Struct, frozen=True):
    """What one action asks of a meter. An `amount` of None is unknown, which is not zero."""

    amount: int | None = None
    # The part that an approval pays on top of the budget.
    on_top: int = 0

    @property
    def share(self) -> int:
        """The part that comes out of the run's own budget."""
        return (self.amount or 0) - self.on_top


class Need(Struct, frozen=True):
    """All that one action takes from a run, at once or not at all."""

    kind: Kind
    writes: bool
    cost: Portion
    tokens: Portion
    rule_counters: tuple[str, ...] = ()
    # Its cost is only a floor, so passing it is no overrun.
    unbounded: bool = False
    payout: Portion = Portion(0)
    # Nobody stated a price. Any amount is only what the tool recently cost, so passing that is no overrun either.
    unpriced: bool = False

    def portion(self, meter: MeterName) -> Portion:
        portion: Portion = getattr(self, meter)
        return portion

    def on_top_of_budget(self, limits: Limits) -> "Need":
        """The same need, taking nothing from the run's own meters."""
        amounts = {name: self.portion(name).amount for name in METERS if limits.of(name) is not None}
        return replace(self, **{name: Portion(amount, amount or 0) for name, amount in amounts.items()})

    def within_budget(self) -> "Need":
        return replace(self, **{name: Portion(self.portion(name).amount) for name in METERS})

    @property
    def money_on_top(self) -> int:
        return self.cost.on_top + self.payout.on_top

    @property
    def is_free(self) -> bool:
        """Whether no limit on money applies: it is priced at nothing, or is a read that has never cost anything."""
        if self.cost.amount is None:
            return self.unpriced and not self.writes and self.kind != "model"
        return self.cost.amount == 0

    @property
    def counts(self) -> tuple[str, ...]:
        calls = "model_calls" if self.kind == "model" else "tool_calls"
        return ("actions", calls, *(("side_effects",) if self.writes else ()), *self.rule_counters)


class Charge(Struct, frozen=True):
    """What a settled action was charged. A `cost` of None is still unpriced."""

    outcome: Outcome
    cost: int | None
    tokens: int
    estimated: bool = False
    overrun: bool = False
    # None if the action paid out an amount that nobody has stated.
    payout: int | None = 0

    @property
    def paid_nothing(self) -> bool:
        """A write that failed may still have paid a part."""
        return self.outcome in ("failed", "not_executed") and self.payout == 0

    @property
    def is_final(self) -> bool:
        return self.outcome != "unknown" and self.cost is not None and not self.estimated


class Meter(Struct):
    settled: int = 0
    reserved: int = 0
    # What approvals have added to the limit: for the whole run, or on top of it for one action.
    extra: int = 0
    # The part of `settled`, and of `extra`, that was paid on top.
    settled_on_top: int = 0

    @property
    def committed(self) -> int:
        return self.settled + self.reserved

    def left(self, limit: int) -> int:
        return max(0, limit + self.extra - self.settled - self.reserved)

    def percent_settled(self, limit: int) -> int:
        """Of the run's own budget, so that paying on top of it never lowers the run's mode."""
        return (self.settled - self.settled_on_top) * 100 // (limit + self.extra - self.settled_on_top or 1)

    def reserve(self, portion: Portion) -> None:
        self.reserved += portion.amount or 0
        self.extra += portion.on_top

    def settle(self, portion: Portion, charged: int, charged_before: int | None) -> None:
        if charged_before is None:
            self.reserved -= portion.amount or 0
            self.extra -= portion.on_top
        self.settled += charged - (charged_before or 0)
        if portion.on_top:
            more = _used_on_top(portion, charged) - _used_on_top(portion, charged_before or 0)
            self.extra += more
            self.settled_on_top += more


def _used_on_top(portion: Portion, charged: int) -> int:
    """What is paid on top is for one action alone, so the rest of it lapses."""
    return min(portion.on_top, max(0, charged - portion.share))


class Hold(Struct):
    need: Need
    approved: bool = False


class ModelCalls(Struct):
    """What a run's model calls in flight have reserved of its own budget, and when the last of them must have ended."""

    cost: int = 0
    tokens: int = 0
    due_ms: int = 0
    # Another call waits to be woken by the next settlement.
    awaited: bool = False

    def begin(self, need: Need, due_ms: int) -> None:
        self.cost, self.tokens = self.cost + need.cost.share, self.tokens + need.tokens.share
        self.due_ms = max(self.due_ms, due_ms)

    def end(self, need: Need) -> None:
        # A call that was allowed under the first format was never added.
        self.cost, self.tokens = max(0, self.cost - need.cost.share), max(0, self.tokens - need.tokens.share)


class Ledger(Struct):
    counts: dict[str, int] = field(default_factory=dict)
    cost: Meter = field(default_factory=Meter)
    tokens: Meter = field(default_factory=Meter)
    payout: Meter = field(default_factory=Meter)
    holds: dict[str, Hold] = field(default_factory=dict)
    model_calls: ModelCalls = field(default_factory=ModelCalls)
    estimated_cost: int = 0
    unpriced_actions: int = 0
    denials: int = 0
    overruns: int = 0
    overruns_cleared: int = 0
    # Rises with each write that is made or skipped as done, new result and wait for a person. A loop leaves it still.
    progress: int = 0
    degraded: bool = False

    @property
    def pending(self) -> list[str]:
        """The actions that wait for a person."""
        return [action_id for action_id, hold in self.holds.items() if not hold.approved]

    def count(self, name: str) -> int:
        return self.counts.get(name, 0)

    def count_held(self, name: str) -> int:
        return sum(name in hold.need.counts for hold in self.holds.values())

    def meter(self, name: MeterName) -> Meter:
        meter: Meter = getattr(self, name)
        return meter

    def held(self, name: MeterName) -> int:
        """What actions with a card have set aside from the run's own budget."""
        return sum(hold.need.portion(name).share for hold in self.holds.values())

    def free(self, name: MeterName, limits: Limits, apart_from: Need | None = None) -> int:
        """What is neither spent, reserved nor held, apart from one need that is held."""
        held = self.held(name) - (apart_from.portion(name).share if apart_from else 0)
        return max(0, self.meter(name).left(limits.of(name) or 0) - held)

    def most(self, name: MeterName, limits: Limits) -> int:
        """The most that the run can use in all, if every open card is approved and it then uses all that is left."""
        holds = sum(hold.need.portion(name).amount or 0 for hold in self.holds.values())
        return self.meter(name).committed + holds + self.free(name, limits)

    @property
    def committed_cost(self) -> int:
        return self.cost.committed

    def reserve(self, need: Need) -> None:
        for name in need.counts:
            self.counts[name] = self.counts.get(name, 0) + 1
        self.cost.reserve(need.cost)
        self.tokens.reserve(need.tokens)
        self.payout.reserve(need.payout)
        self.unpriced_actions += need.cost.amount is None
        self._count_unknown_payouts(need.payout.amount is None)

    def settle(self, need: Need, charge: Charge, before: Charge | None) -> None:
        """Books a settlement, in place of an earlier one if there was one."""
        self.cost.settle(need.cost, charge.cost or 0, (before.cost or 0) if before else None)
        self.tokens.settle(need.tokens, charge.tokens, before.tokens if before else None)
        self.payout.settle(need.payout, charge.payout or 0, (before.payout or 0) if before else None)
        if need.kind == "model" and before is None:
            self.model_calls.end(need)
        self.estimated_cost += _estimate(charge) - _estimate(before)
        was_unpriced = (before.cost if before else need.cost.amount) is None
        self.unpriced_actions += (charge.cost is None) - was_unpriced
        self.overruns += charge.overrun and not (before and before.overrun)
        was_unknown = (before.payout if before else need.payout.amount) is None
        self._count_unknown_payouts((charge.payout is None) - was_unknown)

    def _count_unknown_payouts(self, more: int) -> None:
        """Payouts of unknown amount are in no total, so their number is shown beside the totals."""
        if more:
            self.counts[UNKNOWN_PAYOUTS] = self.count(UNKNOWN_PAYOUTS) + more

    def mode(self, limits: Limits, elapsed_ms: int) -> Mode:
        """The run's mode, set by whichever of time, actions, settled cost and settled tokens is most used."""
        percent = max(
            elapsed_ms * 100 // (limits.max_time or 1),
            self.counts.get("actions", 0) * 100 // (limits.max_actions or 1),
            self.cost.percent_settled(limits.max_cost_usd),
            0 if limits.max_tokens is None else self.tokens.percent_settled(limits.max_tokens),
        )
        if percent >= ESSENTIAL_FROM_PERCENT:
            return "essential"
        return "reduced" if percent >= REDUCED_FROM_PERCENT else "normal"


def _estimate(charge: Charge | None) -> int:
    return charge.cost or 0 if charge and charge.estimated else 0
