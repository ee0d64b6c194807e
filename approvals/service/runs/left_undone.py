"""The writes that earlier runs of a task were still asking for, and that no run has done nor person refused since."""

from sqlmodel import select

from approvals.enforcer.history import Operation, Writes
from approvals.service.context import Db
from approvals.store import ids
from approvals.store.tables.runs import Action, HistorySummary, Run


def left_undone(db: Db, run: Run) -> list[str]:
    if run.parent_id is None:
        return []
    parent = db.require(Run, run.parent_id)
    asked = [db.require(Action, action_id) for action_id in (*(parent.left_undone or ()), *(parent.unanswered or ()))]
    undone = [action for action in asked if action.repeat_check and not _was_taken_up(db, action)]
    if undone:
        refused = _refused_by_people(db, run)
        undone = [action for action in undone if refused.isdisjoint(action.write_summary_ids)]
    # A write that several runs asked for is listed once.
    return list({tuple(action.write_summary_ids): action.id for action in undone}.values())


def _refused_by_people(db: Db, run: Run) -> set[str]:
    """The summaries of the writes that a person denied or replaced, in this run or one below it."""
    first, _ = ids.action_range(run.id)
    _, last = ids.action_range(ids.numbered_run_id(run.id, run.last_number))
    denied = db.all(select(Action).where(Action.id > first, Action.id < last, Action.status == "denied"))
    return {summary_id for action in denied if _was_refused(db, action) for summary_id in action.write_summary_ids}


def _was_refused(db: Db, action: Action) -> bool:
    code = action.denial and action.denial.code
    if code == "edited" and action.card_id:  # It is still owed until the changed write has gone ahead.
        return db.require(Action, ids.action_id_of(action.card_id)).allowed_ms is not None
    return code == "denied"


def _was_taken_up(db: Db, action: Action) -> bool:
    """Whether a later run has done it, or may have."""
    asked_in = ids.run_id_of(action.id)
    for summary_id in action.write_summary_ids:
        match (row := db.get(HistorySummary, summary_id)) and row.summary:
            case Operation(writes=writes) if writes.succeeded or writes.may_have_run_after(asked_in):
                return True
            case Writes() as writes if writes.may_have_run_after(asked_in):
                return True
    return False
