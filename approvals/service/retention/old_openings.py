"""Deleting the `Idempotency-Key`s that opened tasks which are gone. Their ids begin with a key's, not the task's."""

from sqlalchemy import delete
from sqlmodel import col, select

from approvals.service.context import Db
from approvals.service.runs.task_ids import task_row_id
from approvals.service.service import Service
from approvals.store import ids
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.runs import IdempotencyRecord, Run, Task

_BATCH = 500


def delete_old_openings(service: Service) -> None:
    for key_id in service.read(lambda db: db.execute(select(AgentKey.id)).scalars().all()):
        after: str | None = f"{ids.stem(key_id)}/"
        while after:
            stale, after = service.read(_stale, key_id, after)
            if stale:
                deletion = delete(IdempotencyRecord).where(col(IdempotencyRecord.id).in_(stale))
                service.write(lambda tx, statement: tx.execute(statement).close(), deletion)


def _stale(db: Db, key_id: str, after: str) -> tuple[list[str], str | None]:
    """A record names a task by its id, or a child run by the run's."""
    of_key = select(IdempotencyRecord).where(
        IdempotencyRecord.id > after, IdempotencyRecord.id < f"{ids.stem(key_id)}0"
    )
    records = db.all(of_key.order_by(IdempotencyRecord.id).limit(_BATCH))
    task_rows = [task_row_id(db.context, key_id, record.target_id) for record in records]
    db.load(Task, task_rows)
    run_ids = [
        task.latest_run_id if (task := db.get(Task, row)) else record.target_id
        for record, row in zip(records, task_rows, strict=True)
    ]
    present = set(db.execute(select(Run.id).where(col(Run.id).in_(run_ids))).scalars())
    stale = [record.id for record, run_id in zip(records, run_ids, strict=True) if run_id not in present]
    return stale, records[-1].id if len(records) == _BATCH else None
