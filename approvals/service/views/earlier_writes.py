"""The writes that a card's action would repeat."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace
from sqlmodel import case, col

from approvals.clock import to_datetime
from approvals.enforcer.codes import Outcome
from approvals.service.attempts import IS_IN_DOUBT, other_attempts
from approvals.service.context import Db
from approvals.service.permissions.callers import Caller
from approvals.service.permissions.visibility import card_may_name
from approvals.store import ids
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Action, Run
from approvals.store.transaction import Transaction

REPEATS = frozenset(("ambiguous_retry", "repeated_side_effect"))
_MOST_SHOWN = 3


class EarlierWrite(Struct):
    """One that was never settled has the outcome `unknown`.

    `task_id` is set for a payout `in_other_task`. For a reader who may not see that task it is null, as are
    `operation`, `reference` and `resolved_by`.
    """

    action_id: str
    run_id: str
    allowed_at: datetime
    operation: str | None
    outcome: Outcome
    reference: str | None
    resolved_by: str | None
    in_other_task: bool
    task_id: str | None


def earlier_writes(db: Db, card: Card, reader: Caller | None) -> list[EarlierWrite]:
    """A verb gets none: the search reads the whole task."""
    if isinstance(db, Transaction) or REPEATS.isdisjoint(card.concerns.sources):
        return []
    return _of_other_tasks(db, card, reader) + _of_its_task(db, card)


def _of_other_tasks(db: Db, card: Card, reader: Caller | None) -> list[EarlierWrite]:
    """The newest come first. Retention may have deleted some."""
    writes = []
    for action_id in reversed((card.earlier_payouts or [])[-_MOST_SHOWN:]):
        if action := db.get(Action, action_id):
            run, write = db.require(Run, ids.run_id_of(action_id)), replace(_view(action), in_other_task=True)
            hidden = replace(write, operation=None, reference=None, resolved_by=None)
            writes.append(replace(write, task_id=run.task_id) if card_may_name(db, card, run, reader) else hidden)
    return writes


def _of_its_task(db: Db, card: Card) -> list[EarlierWrite]:
    """Those in doubt come first, and then the newest."""
    asked = db.get(Action, ids.action_id_of(card.id))
    if asked is None or not asked.write_summary_ids:
        return []
    earlier = other_attempts(asked, asked.write_summary_ids).where(col(Action.allowed_ms) <= card.created_ms)
    found = db.all(earlier.order_by(case((IS_IN_DOUBT, 0), else_=1), col(Action.id).desc()).limit(_MOST_SHOWN))
    return [*map(_view, found)]


def _view(action: Action) -> EarlierWrite:
    return EarlierWrite(
        action.id,
        ids.run_id_of(action.id),
        to_datetime(action.allowed_ms or action.created_ms),
        action.operation,
        action.charge.outcome if action.charge else "unknown",
        action.reference,
        action.resolved_by,
        in_other_task=False,
        task_id=None,
    )
