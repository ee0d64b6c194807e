"""Dropping the oldest checkpoints. What they alone had signed, and has not been deleted, is signed again first."""

from contextlib import closing

from sqlalchemy import delete, func
from sqlmodel import col, select

from approvals.audit.checkpointed_heads import CheckpointedHeads
from approvals.audit.deletions import start_after
from approvals.audit.records import Head
from approvals.service.auditing.checkpoint import HEADS_A_CHECKPOINT, add_checkpoint, lock_checkpoints
from approvals.service.auditing.export import start_of_export
from approvals.service.auditing.rows import all_checkpoints, latest_checkpoint
from approvals.service.context import Db, Tx
from approvals.service.service import Service
from approvals.store.tables.audit import Checkpoint

_DROPPED_AT_ONCE = 200


def oldest_checkpoint_ms(db: Db) -> int | None:
    return db.execute(select(Checkpoint.at_ms).order_by(col(Checkpoint.number)).limit(1)).scalar()


def drop_old_checkpoints(service: Service, before_ms: int) -> None:
    """Raises `BrokenLog` if the checkpoints are flawed, since dropping them could hide that."""
    dropping, latest, heads = service.read(_plan, before_ms)
    for start in range(0, len(heads), HEADS_A_CHECKPOINT):
        if not service.write(_sign_again, heads[start : start + HEADS_A_CHECKPOINT], latest):
            return
        latest += 1
    for start in dropping[::_DROPPED_AT_ONCE]:
        service.write(_drop, min(start + _DROPPED_AT_ONCE, dropping.stop))


def _plan(db: Db, before_ms: int) -> tuple[range, int, list[Head]]:
    """The log goes on beginning with an old checkpoint, which shows that no recent one was dropped."""
    numbers = select(func.min(Checkpoint.number), func.max(Checkpoint.number))
    first, latest = db.execute(numbers).one()
    recent, _ = db.execute(numbers.where(Checkpoint.at_ms > before_ms)).one()
    dropping = range(first, recent - 1 if recent else latest) if first else range(0)
    if not dropping:
        return dropping, 0, []
    with closing(CheckpointedHeads(None)) as checkpointed:
        checkpointed.trust(start_of_export(db))
        for checkpoint in all_checkpoints(db):
            checkpointed.follow(checkpoint)
        checkpointed.require_all()
        return dropping, latest, list(checkpointed.signed_only_before(dropping.stop))


def _sign_again(tx: Tx, heads: list[Head], latest: int) -> bool:
    """False if another server has signed since, as it would have to delete one of these runs."""
    lock_checkpoints(tx)
    if (last := latest_checkpoint(tx)) is None or last.number != latest:
        return False
    add_checkpoint(tx, heads)
    return True


def _drop(tx: Tx, first_kept: int) -> None:
    lock_checkpoints(tx)
    if previous := tx.execute(select(Checkpoint.previous).where(Checkpoint.number == first_kept)).scalar():
        add_checkpoint(tx, [start_after(first_kept - 1, previous)])
        tx.execute(delete(Checkpoint).where(col(Checkpoint.number) < first_kept))
