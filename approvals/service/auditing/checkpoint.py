"""Signing the heads that have moved, and sending the checkpoint out.

Which heads have moved is told by their counts and never by a time, so neither a late commit nor a wrong clock can hide
an event from it. They are found by a read, and no run is locked.
"""

from itertools import starmap
from typing import Any

import msgspec
from sqlalchemy import func, select

from approvals.audit.records import Head
from approvals.audit.signing import Signer
from approvals.service.auditing.rows import HEAD_TABLES, latest_checkpoint, select_heads
from approvals.service.context import Db, Tx
from approvals.service.installation.facts import locked_fact
from approvals.service.installation.secret_in_force import locked_keyring
from approvals.service.notifications.announce import announce_payload
from approvals.service.service import Service
from approvals.store.tables.audit import Checkpoint, Covered
from approvals.store.tables.installation import Fact

CHECKPOINT_SECONDS = 300
# More heads than this make several checkpoints, and agents' requests get their turn between two.
HEADS_A_CHECKPOINT = 250


def make_checkpoint(service: Service) -> None:
    """Afterwards the latest checkpoint covers all that was committed before. Any number of servers may run it."""
    for table in HEAD_TABLES:
        after = ""
        while heads := service.read(_moved_heads, table, after):
            service.write(_sign, table, heads)
            after = heads[-1].chain
    service.write(_send_latest)


def _moved_heads(db: Db, table: Any, after: str) -> list[Head]:
    heads = select_heads(table).outerjoin(Covered, table.id == Covered.id)
    moved = heads.where(table.id > after, table.event_count > func.coalesce(Covered.event_count, 0))
    return list(starmap(Head, db.execute(moved.order_by(table.id).limit(HEADS_A_CHECKPOINT))))


def _sign(tx: Tx, table: Any, heads: list[Head]) -> None:
    lock_checkpoints(tx)
    tx.lock(Covered, (head.chain for head in heads))
    # A run may have been deleted since its head was read.
    present = set(tx.execute(select(table.id).where(table.id.in_([head.chain for head in heads]))).scalars())
    unsigned = []
    for head in (head for head in heads if head.chain in present):
        covered = tx.get_for_update(Covered, head.chain) or tx.add(Covered, id=head.chain)
        if head.events > covered.event_count:
            covered.event_count = head.events
            unsigned.append(head)
    if unsigned:
        add_checkpoint(tx, unsigned)


def add_checkpoint(tx: Tx, heads: list[Head]) -> None:
    """Call `lock_checkpoints` first."""
    signed = Signer(locked_keyring(tx)).checkpoint(latest_checkpoint(tx), tx.now_ms, heads)
    tx.add(
        Checkpoint,
        number=signed.number,
        at_ms=signed.at_ms,
        previous=signed.previous,
        heads_hash=signed.heads_hash,
        signature=signed.signature,
        heads=msgspec.json.encode(heads).decode(),
    )


def _send_latest(tx: Tx) -> None:
    sent = lock_checkpoints(tx)
    latest = latest_checkpoint(tx)
    if latest and sent.value != latest.signature.hex():
        sent.value = latest.signature.hex()
        announce_payload(tx, "audit.checkpoint", msgspec.to_builtins(latest))


def lock_checkpoints(tx: Tx) -> Fact:
    """Locks one row, so that only one server signs at a time. Its value is the last signature that was sent."""
    return locked_fact(tx, "checkpoint_sent")
