"""Masking the task ids that format 0001 stored as they were given. It needs the secret, so no migration can do it."""

from sqlmodel import col, select, update

from approvals.service.context import Db, Tx
from approvals.service.masking import stored_identifier
from approvals.service.runs.task_ids import task_row_id
from approvals.service.service import Service
from approvals.store.tables.installation import Fact
from approvals.store.tables.runs import Run, Task

_DONE = "task_ids_masked"


def mask_old_task_ids(service: Service) -> None:
    if (secret_ids := service.read(_secret_task_ids)) is not None:
        service.write(_mask, secret_ids)


def _secret_task_ids(db: Db) -> dict[str, str] | None:
    if db.get(Fact, _DONE):
        return None
    given = db.execute(select(Run.task_id).distinct().execution_options(yield_per=10_000)).scalars()
    return {text: stored for text in given if (stored := stored_identifier(db.context.keyring, text)) != text}


def _mask(tx: Tx, secret_ids: dict[str, str]) -> None:
    if tx.get_for_update(Fact, _DONE):
        return
    tx.add(Fact, id=_DONE, value="")
    for given, stored in secret_ids.items():
        renamed = update(Run).where(col(Run.task_id) == given).values(task_id=stored).returning(col(Run.key_id))
        for key_id in set(tx.execute(renamed).scalars()):
            task = tx.require_for_update(Task, task_row_id(tx.context, key_id, given))
            tx.add(Task, id=task_row_id(tx.context, key_id, stored), latest_run_id=task.latest_run_id)
