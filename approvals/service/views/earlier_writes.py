"""The writes that a card's action would repeat."""

from datetime import datetime

from msgspec import Struct
from sqlmodel import Text, case, col, or_, select, type_coerce

from approvals.clock import to_datetime
from approvals.enforcer.codes import Outcome
from approvals.service.context import Db
from approvals.store import ids
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Action
from approvals.store.transaction import Transaction

REPEATS = frozenset(("ambiguous_retry", "repeated_side_effect"))
_MOST_SHOWN = 3


class EarlierWrite(Struct):
    """One that was never settled has the outcome `unknown`."""

    action_id: str
    allowed_at: datetime
    operation: str | None
    outcome: Outcome
    reference: str | None
    resolved_by: str | None


def earlier_writes(db: Db, card: Card) -> list[EarlierWrite]:
    """Those in doubt come first, and then the newest. A verb gets none: the search reads the whole task."""
    if isinstance(db, Transaction) or REPEATS.isdisjoint(card.concerns.sources):
        return []
    asked = db.get(Action, ids.action_id_of(card.id))
    if asked is None or not asked.write_summary_ids:
        return []
    first, last = ids.action_range(ids.numbered_run_id(card.run_id, ids.MAX_RUNS_PER_TASK - 1), with_earlier_runs=True)
    known_by = type_coerce(Action.summary_ids, Text)
    same = or_(*(known_by.contains(summary_id, autoescape=True) for summary_id in asked.write_summary_ids))
    doubtful = or_(col(Action.status) == "allowed", type_coerce(Action.charge, Text).contains('"unknown"'))
    earlier = select(Action).where(Action.id > first, Action.id < last, Action.id != asked.id, Action.effect != "read")
    earlier = earlier.where(col(Action.allowed_ms) <= card.created_ms, same)
    found = db.all(earlier.order_by(case((doubtful, 0), else_=1), col(Action.id).desc()).limit(_MOST_SHOWN))
    return [
        EarlierWrite(
            action.id,
            to_datetime(action.allowed_ms or action.created_ms),
            action.operation,
            action.charge.outcome if action.charge else "unknown",
            action.reference,
            action.resolved_by,
        )
        for action in found
    ]
