"""Calls that a server began for an agent and never settled, because it stopped in between."""

from sqlalchemy import text
from sqlmodel import col, select

from approvals.service.actions.settle import settle_unknown
from approvals.service.context import Db
from approvals.service.service import SWEEP_BATCH, Service
from approvals.store.tables.runs import BEING_RELAYED, Action

# A live server cuts a call off at its timeout, and has settled it well within this.
GRACE_MS = 10_000


def settle_abandoned(service: Service) -> None:
    """They become `unknown`, which a person, or a settlement that was saved in a file, can still correct."""
    for action_id in service.read(_overdue):
        service.write(settle_unknown, action_id)


def _overdue(db: Db) -> list[str]:
    is_overdue = col(Action.allowed_ms) + col(Action.timeout_ms) < db.now_ms - GRACE_MS
    return list(db.execute(select(Action.id).where(text(BEING_RELAYED), is_overdue).limit(SWEEP_BATCH)).scalars())
