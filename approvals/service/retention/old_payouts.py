"""Forgetting the payouts that no other is compared with any longer."""

from typing import cast

from sqlmodel import select

from approvals.enforcer.history import Payouts
from approvals.service.context import Db, Tx
from approvals.service.service import Service
from approvals.store import ids
from approvals.store.tables.runs import HistorySummary

_ROWS_AT_ONCE = 200


def forget_old_payouts(service: Service, keep_runs_ms: int | None) -> None:
    """A payout is forgotten with its task at the latest, however long the policy's window is."""
    window_ms = service.context.policy.longest_payout_window
    before_ms, after = service.clock.now_ms() - min(window_ms, keep_runs_ms or window_ms), ids.PAYOUTS_PREFIX
    while not service.is_stopping and (page := service.read(_page, after)):
        after = page[-1][0]
        if old := [row_id for row_id, one in page if not one.made or one.since(before_ms) != one.made]:
            service.write(_forget, old, before_ms)


def _page(db: Db, after: str) -> list[tuple[str, Payouts]]:
    rows = select(HistorySummary).where(HistorySummary.id > after).order_by(HistorySummary.id).limit(_ROWS_AT_ONCE)
    return [(row.id, cast(Payouts, row.summary)) for row in db.all(rows)]


def _forget(tx: Tx, row_ids: list[str], before_ms: int) -> None:
    tx.lock(HistorySummary, row_ids)
    for row_id in row_ids:
        row = tx.get_for_update(HistorySummary, row_id)
        if row and (recent := cast(Payouts, row.summary).since(before_ms)):
            row.summary = Payouts(recent)
        elif row:
            tx.delete(HistorySummary, row_id)
