"""Deleting a few tasks in one transaction, with the checkpoint that says so."""

from typing import Any

from sqlalchemy import delete
from sqlmodel import col, select

from approvals.audit.deletions import deletion_of
from approvals.audit.records import Head
from approvals.service.auditing.checkpoint import add_checkpoint, lock_checkpoints
from approvals.service.context import Tx
from approvals.service.retention.old_tasks import OldTask, of_tasks
from approvals.service.retention.totals import Addition, add_to_totals
from approvals.service.runs.tallies import tallies_from
from approvals.service.runs.task_ids import note_purged_task_ids
from approvals.store.tables.accounts import AccountRun
from approvals.store.tables.audit import Covered, Event
from approvals.store.tables.cards import Card, CardArguments, StandingApproval
from approvals.store.tables.deliveries import Delivery, PostedMessage
from approvals.store.tables.replays import KeptRequest
from approvals.store.tables.runs import Action, HistorySummary, IdempotencyRecord, Run
from approvals.store.tables.tallies import Tally

# The columns that begin with a task's stem, and what stands before it.
ROWS_OF_A_TASK: list[tuple[Any, str]] = [
    (Card.id, "card_"),
    (CardArguments.id, "card_"),
    (Action.id, "act_"),
    (KeptRequest.id, "act_"),
    (HistorySummary.id, ""),
    (IdempotencyRecord.id, ""),
    (Delivery.id, "msg_"),
    (PostedMessage.run_id, "run_"),
    (Event.chain, "run_"),
    (Covered.id, "run_"),
]


def delete_tasks(tx: Tx, tasks: list[OldTask], additions: dict[str, list[Addition]]) -> int:
    """Returns how many runs went. A task that has changed since it was read, as by a grant, is left."""
    tasks = [task for task in tasks if all(_is_unchanged(tx, run) for run in task.runs)]
    runs = [run for task in tasks for run in task.runs]
    if not runs:
        return 0
    lock_checkpoints(tx)
    heads = (Head(run.id, run.event_count, run.last_event_hash) for run in runs)
    add_checkpoint(tx, [mark for head in heads for mark in deletion_of(head)])
    for task in tasks:
        add_to_totals(tx, additions[task.stem])
    note_purged_task_ids(tx, [task.runs[0] for task in tasks])
    for column, prefix in ROWS_OF_A_TASK:
        tx.execute(delete(column.class_).where(of_tasks(column, prefix, tasks)))
    tx.execute(delete(Tally).where(col(Tally.id).in_([tallies_from(run.created_ms) + run.id for run in runs])))
    links = [f"{share.account_id}/{run.id}" for run in runs for share in run.shares]
    tx.execute(delete(AccountRun).where(col(AccountRun.id).in_(links)))
    for run in runs:
        tx.delete(Run, run.id)
    return len(runs)


def delete_ended_standing(tx: Tx, before_ms: int) -> None:
    """Those of which no card or action tells any longer."""
    card = select(Card.id).where(Card.id == StandingApproval.card_id)
    uses = select(Action.id).where(Action.standing_id == StandingApproval.id)
    ended = col(StandingApproval.ends_ms) <= before_ms
    tx.execute(delete(StandingApproval).where(ended, ~card.exists(), ~uses.exists()))


def _is_unchanged(tx: Tx, read: Run) -> bool:
    run = tx.get_for_update(Run, read.id)
    return run is not None and run.last_event_hash == read.last_event_hash
