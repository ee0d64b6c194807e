"""Why a card was cancelled, and by whom."""

from approvals.enforcer.codes import STOP_REASONS
from approvals.service.context import Db
from approvals.store import ids
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Action, Run


def cancellation_of(db: Db, card: Card) -> tuple[str | None, str | None]:
    """A sentence, and the person behind it if there was one."""
    if card.status != "cancelled":
        return None, None
    action_id = ids.action_id_of(card.id)
    run, action = db.peek(Run, card.run_id), db.peek(Action, action_id)
    if run and run.stop_reason and action_id in (run.unanswered or ()):
        return STOP_REASONS[run.stop_reason], run.stopped_by
    denial = action.denial if action else None
    if denial is None:
        return None, None
    if denial.code == "cancelled":
        return denial.detail or "The agent withdrew it.", None
    return f"When the agent asked again, the action was refused ({denial.code.replace('_', ' ')}).", None
