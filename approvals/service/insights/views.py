"""The report: the API's document, and what the page and the command are drawn from."""

from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct

from approvals.service.views.run_list import Costs

T = TypeVar("T")


class Period(Struct):
    """The runs that were created from `start` until just before `end`, and all that they cost and paid out."""

    start: datetime
    end: datetime
    runs: int
    spend: Costs
    payout_usd: str


class Band(Struct, Generic[T]):
    """How many runs came to between `least` and `most`, both included."""

    least: T
    most: T
    runs: int


class Distribution(Struct, Generic[T]):
    """Over the runs that have ended. `tail` is the 95th percentile; `ratio`, tail to median, is null if that is 0."""

    median: T
    tail: T
    most: T
    ratio: float | None
    heavy_tail: bool
    bands: list[Band[T]]


class CardFigures(Struct):
    """`approval_rate` is of the cards that were answered, and `expiry_rate` of those answered or expired."""

    cards: int
    pending: int
    approved: int
    denied: int
    expired: int
    cancelled: int
    approval_rate: float | None
    expiry_rate: float | None
    median_answer_ms: int | None
    tail_answer_ms: int | None


class Figures(Struct):
    """A period with no runs is left out of `over_time`. A card with two reasons counts once under each.

    `payout_usd` was paid out, or is reserved to be. It is in no other figure.
    """

    runs: int
    live_runs: int
    degraded_runs: int
    shadow_runs: int
    spend: Costs
    payout_usd: str
    over_time: list[Period]
    cost_usd: Distribution[str] | None
    actions: Distribution[int] | None
    duration_ms: Distribution[int] | None
    stop_reasons: dict[str, int]
    cards: CardFigures
    cards_by_reason: dict[str, CardFigures]

    @property
    def has_payouts(self) -> bool:
        return self.payout_usd != "0.00"

    @property
    def heavy_tails(self) -> list[str]:
        measures = {"cost": self.cost_usd, "actions": self.actions, "duration": self.duration_ms}
        return [name for name, measure in measures.items() if measure and measure.heavy_tail]


class Group(Figures):
    """`name` is null for the runs that lack the tag."""

    name: str | None


class Report(Struct):
    """`groups` are the dearest, and `others` is all the rest as one. Shadow runs were not held to their limits."""

    since: datetime
    until: datetime
    step_ms: int
    by: str
    # The names of the tags that the window's newest runs have.
    tags: list[str]
    # Deleted by retention. They count in the totals, but not in medians, tails or bands.
    purged_runs: int
    total: Figures
    groups: list[Group]
    others: Figures | None


class Change(Struct):
    """One suggestion. `settings` go in the profile, or in a new tool rule. With no `id` it is only a remark."""

    id: str | None
    profile: str
    why: str
    settings: str
    is_rule: bool
    tightens: bool
    taken: bool


class Suggestion(Struct):
    """A whole policy file, drafted from so many ended `runs`, with those of the `changes` that are `taken`."""

    toml: str
    runs: int
    changes: list[Change]
