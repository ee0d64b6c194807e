"""Keeping time in step across servers, and from running backwards across a restart."""

from sqlmodel import func, select

from approvals.service.context import Context, Db, Tx
from approvals.service.installation.facts import locked_fact
from approvals.service.live import RUN_IS_LIVE
from approvals.store.store import Store
from approvals.store.tables.installation import Fact
from approvals.store.tables.runs import Run


def keep_time(store: Store[Context]) -> None:
    store.time.sample()
    with store.reading() as db:
        any_live = db.execute(select(Run.id).where(RUN_IS_LIVE).limit(1)).first()
    if any_live:
        store.write(_note_time)


def _note_time(tx: Tx) -> None:
    locked_fact(tx, "time").value = str(tx.now_ms)


def latest_live_moment_ms(db: Db) -> int:
    """The latest time that a live run has seen. It is 0 if none is live, so that a fast clock can be set back."""
    latest_event_ms = db.execute(select(func.max(Run.last_event_ms)).where(RUN_IS_LIVE)).scalar()
    noted = db.get(Fact, "time")
    return 0 if latest_event_ms is None else max(latest_event_ms, int(noted.value) if noted else 0)
