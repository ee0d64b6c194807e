"""Deleting what is no longer needed: expired tokens, cards' arguments, sent notifications and whole runs."""

import logging
from dataclasses import dataclass, field

from sqlalchemy import delete
from sqlmodel import col, or_, select

from approvals.enforcer.verdicts import Why
from approvals.service.context import Db, Tx
from approvals.service.events import record_admin
from approvals.service.permissions.callers import CONSOLE
from approvals.service.retention.old_payouts import forget_old_payouts
from approvals.service.retention.purge_runs import PurgedRuns, purge_runs
from approvals.service.service import Service
from approvals.settings import OperationsSettings, load_settings
from approvals.store.tables.cards import Card, CardArguments
from approvals.store.tables.deliveries import Delivery
from approvals.store.tables.people import GuessCount, UserToken

PURGE_SECONDS = 3600
# Arguments can be megabytes each, and agents' requests get their turn between two batches.
_BATCH = 50

log = logging.getLogger(__name__)


@dataclass
class Purged:
    cards: int = 0
    deliveries: int = 0
    tokens: int = 0
    old: PurgedRuns = field(default_factory=PurgedRuns)


def purge_by_settings(service: Service) -> None:
    purged = purge(service, load_settings(OperationsSettings, service.context.environ), by="scheduler")
    if flaws := purged.old.flaws:
        log.error("Retention left part of the audit log, which does not verify: %s. Run `audit verify`.", flaws[0])


def purge(service: Service, keep: OperationsSettings, *, by: str = CONSOLE) -> Purged:
    """By default only expired sign-ins and links go. Any number of servers may run it at once."""
    purged, now_ms = Purged(tokens=service.write(_delete_expired_tokens)), service.clock.now_ms()
    card_ids, delivery_ids = [""], [""]
    if keep.keep_runs is not None:
        purged.old = purge_runs(service, keep.keep_runs, keep.archive_dir, by)
    forget_old_payouts(service, keep.keep_runs)
    if keep.keep_arguments is not None:
        before_ms = now_ms - keep.keep_arguments
        while card_ids := service.read(_cards_with_arguments, before_ms, card_ids[-1]):
            purged.cards += service.write(_delete_arguments, card_ids, before_ms, by)
    if ages := [age for age in (keep.keep_arguments, keep.keep_runs) if age is not None]:
        while delivery_ids := service.read(_sent_deliveries, now_ms - min(ages), delivery_ids[-1]):
            purged.deliveries += service.write(_delete, Delivery, delivery_ids)
    return purged


def _cards_with_arguments(db: Db, before_ms: int, after: str) -> list[str]:
    # An approval that has not been claimed is still about to happen.
    is_over = or_(col(Card.status) != "approved", col(Card.approval).is_not(None))
    ended = select(Card.id).where(Card.id == CardArguments.id, col(Card.ended_ms) <= before_ms, is_over)
    due = select(CardArguments.id).where(ended.exists(), col(CardArguments.arguments).is_not(None))
    return list(db.execute(due.where(CardArguments.id > after).order_by(CardArguments.id).limit(_BATCH)).scalars())


def _sent_deliveries(db: Db, before_ms: int, after: str) -> list[str]:
    sent = select(Delivery.id).where(Delivery.id > after, col(Delivery.sent_ms) <= before_ms)
    return list(db.execute(sent.order_by(Delivery.id).limit(_BATCH)).scalars())


def _delete_arguments(tx: Tx, card_ids: list[str], before_ms: int, by: str) -> int:
    tx.lock(Card, card_ids)
    for card_id in card_ids:
        # The marked part of a command is a piece of the arguments.
        if card := tx.get_for_update(Card, card_id):
            card.concerns.why = [Why(why.reason, why.text) for why in card.concerns.why]
    if count := _delete(tx, CardArguments, card_ids):
        record_admin(tx, "cards.purged", count=count, ended_before_ms=before_ms, by=by)
    return count


def _delete(tx: Tx, table: type[CardArguments | Delivery], row_ids: list[str]) -> int:
    return len(tx.execute(delete(table).where(col(table.id).in_(row_ids)).returning(col(table.id))).all())


def _delete_expired_tokens(tx: Tx) -> int:
    tx.execute(delete(GuessCount).where(col(GuessCount.ends_ms) <= tx.now_ms))
    expired = delete(UserToken).where(col(UserToken.expires_ms) <= tx.now_ms)
    return len(tx.execute(expired.returning(col(UserToken.id))).all())
