"""Finding a task's other attempts at a write."""

from collections.abc import Iterable

from sqlmodel import Text, col, or_, select, type_coerce
from sqlmodel.sql.expression import SelectOfScalar

from approvals.store import ids
from approvals.store.tables.runs import Action

IS_IN_DOUBT = or_(col(Action.status) == "allowed", type_coerce(Action.charge, Text).contains('"unknown"'))


def other_attempts(action: Action, summary_ids: Iterable[str]) -> SelectOfScalar[Action]:
    """The writes that share one of these summaries with it. The search reads the whole task."""
    last_run_id = ids.numbered_run_id(ids.run_id_of(action.id), ids.MAX_RUNS_PER_TASK - 1)
    first, last = ids.action_range(last_run_id, with_earlier_runs=True)
    known_by = type_coerce(Action.summary_ids, Text)
    same = or_(*(known_by.contains(summary_id, autoescape=True) for summary_id in summary_ids))
    return select(Action).where(
        Action.id > first, Action.id < last, Action.id != action.id, Action.effect != "read", same
    )
