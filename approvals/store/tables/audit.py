"""The audit log: one hash chain for each run, and one for everything else."""

from sqlalchemy import BigInteger
from sqlmodel import Field

from approvals.store.tables.columns import CLUSTERED, Id, Int, Table


class Event(Table, table=True):
    __tablename__ = "events"
    __table_args__ = CLUSTERED

    chain: Id
    number: int = Field(sa_type=BigInteger, primary_key=True)
    at_ms: Int
    kind: str
    sealed_details: bytes
    hash: bytes


class Chain(Table, table=True):
    """The head of a chain that belongs to no run. A run keeps the same three columns in its own row."""

    __tablename__ = "chains"

    id: Id
    event_count: Int = 0
    last_event_ms: Int = 0
    last_event_hash: bytes = b""
