"""The outbox."""

from sqlalchemy import Index

from approvals.store.tables.columns import Id, Int, OptionalRef, Ref, Table


class Delivery(Table, table=True):
    """One event on its way to one channel. Ids sort in the order of a run's events."""

    __tablename__ = "deliveries"
    __table_args__ = (Index("deliveries_due", "channel", "status", "due_ms"),)

    id: Id
    channel: str
    event: str
    run_id: Ref
    created_ms: Int
    due_ms: Int
    card_id: OptionalRef = None
    status: str = "waiting"
