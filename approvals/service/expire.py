"""The sweeps. Each is idempotent, so any number of schedulers may run them."""

from sqlmodel import col, select

from approvals.service.context import Db, Tx
from approvals.service.events import record
from approvals.service.live import RUN_IS_LIVE
from approvals.service.notifying.announce import announce
from approvals.service.service import Service
from approvals.service.stop import enforce_deadline
from approvals.store import ids
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Action, Run

# Small enough that agents' requests get their turn between two batches.
_BATCH = 200


def expire_overdue(service: Service) -> None:
    """Stops every run that is past its deadline, which auto-denies its cards."""
    while run_ids := service.read(_overdue_runs):
        service.write(_expire, run_ids)


def _overdue_runs(db: Db) -> list[str]:
    overdue = select(Run.id).where(RUN_IS_LIVE, Run.deadline_ms <= db.now_ms)
    return list(db.execute(overdue.limit(_BATCH)).scalars())


def _expire(tx: Tx, run_ids: list[str]) -> None:
    tx.lock(Run, run_ids)
    runs = [tx.require(Run, run_id) for run_id in run_ids]
    held = [action_id for run in runs for action_id in run.ledger.holds]
    tx.lock(Action, held)
    tx.lock(Card, map(ids.card_id_of, held))
    for run in runs:
        enforce_deadline(tx, run)


def escalate_waiting(service: Service) -> None:
    """Opens each card that has waited for its profile's `escalate_after` to the second group."""
    while card_ids := service.read(_cards_to_escalate):
        service.write(_escalate, card_ids)


def _cards_to_escalate(db: Db) -> list[str]:
    return list(db.execute(select(Card.id).where(col(Card.escalates_ms) <= db.now_ms).limit(_BATCH)).scalars())


def _escalate(tx: Tx, card_ids: list[str]) -> None:
    tx.lock(Run, map(ids.run_id_of, card_ids))
    for card_id in card_ids:
        run = enforce_deadline(tx, tx.require(Run, ids.run_id_of(card_id)))
        card = tx.require(Card, card_id)
        if card.escalates_ms is not None:
            card.escalates_ms, card.escalated = None, True
            record(tx, run, "card.escalated", card=card.id)
            announce(tx, run, "card.escalated", card.id)
