"""Applying a verb once for each `Idempotency-Key`."""

from collections.abc import Callable
from typing import Any

from approvals.service.context import Tx
from approvals.service.idempotency import IdempotencyKey, once
from approvals.service.permissions.callers import Caller, Person
from approvals.service.runs.deadline import enforce_deadline
from approvals.service.service import Service
from approvals.store import ids
from approvals.store.tables.runs import Run


async def write_once(
    service: Service,
    name: IdempotencyKey | None,
    caller: Caller,
    target_id: str,
    verb: Callable[..., Any],
    args: tuple[object, ...],
    again: Callable[[Tx, Caller, str], Any],
) -> Any:
    """Applies a verb to a run, or to one of its actions or cards. A repeat gets `again` on what the first one made."""

    def show(tx: Tx, made_id: str) -> Any:
        # `again` is only a query, and would show an overdue run as live.
        if run := tx.get_for_update(Run, ids.run_id_of(made_id)):
            enforce_deadline(tx, run)
        return again(tx, caller, made_id)

    def work(tx: Tx) -> Any:
        return once(tx, name, lambda: verb(tx, caller, target_id, *args), lambda made_id: show(tx, made_id))

    async with service.shares.of(caller).writes:
        locks = [(Run, ids.run_id_of(target_id))]
        return await service.store.write_async(work, locks, routine=not isinstance(caller, Person))
