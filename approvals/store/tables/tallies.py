"""What reports need of each stopped run that is within no other."""

from sqlmodel import Field

from approvals.store.tables.columns import CLUSTERED, Id, Int, JsonText, OptionalInt, Ref, Table


class Tally(Table, table=True):
    """A narrow copy, so that a month is quick to add up. Its id is the run's time of creation and then its id."""

    __tablename__ = "tallies"
    __table_args__ = CLUSTERED

    id: Id
    created_ms: Int
    profile: str
    stop_reason: str | None
    shadow: bool
    degraded: bool
    # Settled plus still reserved, and the part of that which no settlement has confirmed.
    cost: Int
    estimated_cost: Int
    unpriced_actions: Int
    actions: Int
    # None for a grant that no agent picked up.
    duration_ms: OptionalInt
    # Paid out, or reserved to be.
    payout: Int
    key_id: Ref
    owner: str | None
    tags: dict[str, str] = Field(sa_type=JsonText)


class PurgedTotal(Table, table=True):
    """The deleted runs of one hour that had the same tags and ending or, with a `card_status`, their cards of one sort.

    Its id begins with its hour, as a tally's does with its moment.
    """

    __tablename__ = "purged_totals"
    __table_args__ = CLUSTERED

    id: Id
    created_ms: Int
    profile: str
    key_id: Ref
    owner: str | None
    tags: dict[str, str] = Field(sa_type=JsonText)
    shadow: bool
    stop_reason: str | None = None
    degraded: bool = False
    card_status: str | None = None
    # JSON: a card's reasons, each with its source.
    card_sources: str | None = None

    runs: Int = 0
    cost: Int = 0
    estimated_cost: Int = 0
    unpriced_actions: Int = 0
    actions: Int = 0
    payout: Int = 0
    cards: Int = 0
