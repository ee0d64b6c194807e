"""The audit log: one hash chain for each run, and one for everything else."""

from sqlalchemy import BigInteger, Index
from sqlmodel import Field

from approvals.store.tables.columns import CLUSTERED, Id, Int, Ref, Table


class Event(Table, table=True):
    __tablename__ = "events"
    # Every write pays for an index here, so this one also serves a search by time alone, a kind at a time.
    __table_args__ = (Index("events_by_kind", "kind", "at_ms", "chain", "number"), CLUSTERED)

    chain: Id
    number: int = Field(sa_type=BigInteger, primary_key=True)
    at_ms: Int
    kind: Ref
    sealed_details: bytes
    hash: bytes


class Chain(Table, table=True):
    """The head of a chain that belongs to no run. A run keeps the same three columns in its own row."""

    __tablename__ = "chains"

    id: Id
    event_count: Int = 0
    last_event_ms: Int = 0
    last_event_hash: bytes = b""


class Checkpoint(Table, table=True):
    __tablename__ = "checkpoints"

    number: int = Field(sa_type=BigInteger, primary_key=True, sa_column_kwargs={"autoincrement": False})
    at_ms: Int
    previous: bytes
    heads_hash: bytes
    signature: bytes
    # JSON, kept as text so that a damaged list can be reported.
    heads: str


class Covered(Table, table=True):
    """How many of a chain's events the checkpoints have signed. Apart from the run, so that no run is locked for it."""

    __tablename__ = "covered"
    __table_args__ = CLUSTERED

    id: Id
    event_count: Int = 0
