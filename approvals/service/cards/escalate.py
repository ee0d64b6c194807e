"""Escalation. The sweep is idempotent, so any number of schedulers may run it."""

from collections.abc import Iterator

from sqlalchemy import ColumnElement
from sqlmodel import and_, case, col, literal, select

from approvals.service.cards.recount import voted_on_by
from approvals.service.context import Db, Tx
from approvals.service.events import record
from approvals.service.notifications.announce import announce
from approvals.service.notifications.deciders import away_deciders, away_people, deciders
from approvals.service.permissions.card_groups import card_groups, in_groups
from approvals.service.runs.deadline import enforce_deadline
from approvals.service.service import SWEEP_BATCH, Service
from approvals.store import ids
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Run


def escalate_waiting(service: Service) -> None:
    """Opens to the second group each card that has waited for `escalate_after`, or would wait for someone away."""
    while card_ids := service.read(_cards_to_escalate):
        service.write(_escalate, card_ids)


def _cards_to_escalate(db: Db) -> list[str]:
    for is_due in (col(Card.escalates_ms) <= db.now_ms, *_short_of_approvers(db)):
        if card_ids := list(db.execute(select(Card.id).where(is_due).limit(SWEEP_BATCH)).scalars()):
            return card_ids
    return []


def _short_of_approvers(db: Db) -> Iterator[ColumnElement[bool]]:
    """Where someone is away: those who are here, and those who approved before they left, are too few."""
    if not away_people(db):
        return
    waits = col(Card.escalates_ms) > db.now_ms
    for name, owner in card_groups(db, waits):
        if away := away_deciders(db, name, owner):
            here = literal(len(deciders(db, name, owner)))
            votes = sum((case((voted_on_by(user), 1), else_=0) for user in away), here)
            yield and_(waits, in_groups(db, [(name, owner)]), col(Card.quorum) > votes)


def _escalate(tx: Tx, card_ids: list[str]) -> None:
    tx.lock(Run, map(ids.run_id_of, card_ids))
    for card_id in card_ids:
        run = enforce_deadline(tx, tx.require_for_update(Run, ids.run_id_of(card_id)))
        card = tx.require_for_update(Card, card_id)
        if card.escalates_ms is not None:
            is_early = card.escalates_ms > tx.now_ms
            card.escalates_ms, card.escalated = None, True
            record(tx, run, "card.escalated", card=card.id, approvers_away=is_early or None)
            announce(tx, run, "card.escalated", card.id)
