"""Finding a task by its id. One whose history is deleted must not begin again, with a new budget and nothing done.

A task that its caller named keeps its row for good. Generated ids sort by age, so one range records the purged ones.
"""

import re

from approvals.errors import Conflict
from approvals.service.context import Context, Tx
from approvals.service.installation.facts import locked_fact
from approvals.store import ids
from approvals.store.tables.installation import Fact
from approvals.store.tables.runs import Run, Task

_SPAN = "purged task ids"
_MADE_BY_US = re.compile(r"task_[0-9a-f]{21}")


def task_row_id(context: Context, key_id: str, task_id: str) -> str:
    return context.keyring.digest("task", key_id, task_id)


def made_task_id(run_id: str) -> str:
    return f"task_{ids.task_stem(run_id)}"


def note_purged_task_ids(tx: Tx, first_runs: list[Run]) -> None:
    unnamed = [run for run in first_runs if run.task_id == made_task_id(run.id)]
    for run in unnamed:
        tx.delete(Task, task_row_id(tx.context, run.key_id, run.task_id))
    if unnamed:
        span = locked_fact(tx, _SPAN)
        known = [*span.value.split(), *(run.task_id for run in unnamed)]
        span.value = f"{min(known)} {max(known)}"


def refuse_if_purged(tx: Tx, task_id: str) -> None:
    """For an id that has no row."""
    if _MADE_BY_US.fullmatch(task_id) and (span := tx.get(Fact, _SPAN)):
        first, last = span.value.split()
        if first <= task_id <= last:
            raise task_purged()


def task_purged() -> Conflict:
    return Conflict(
        "task_purged",
        "This task ended long ago and its history has been deleted, so nobody can tell what it has already done. "
        "To do its work again from the start, use a new task id.",
    )
