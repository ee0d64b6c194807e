"""Deleting kept requests once their profile's `keep_requests` is up, and replays after a week."""

from sqlalchemy import delete
from sqlmodel import col, select

from approvals.service.context import Db
from approvals.service.service import Service
from approvals.store.tables.replays import KeptRequest, Replay
from approvals.values.durations import DAY_MS

PURGE_REPLAYS_SECONDS = 60
KEEP_REPLAYS_MS = 7 * DAY_MS
# Agents' requests get their turn between two batches.
_BATCH = 100


def purge_for_replay(service: Service) -> None:
    """The policy in force decides, so lowering `keep_requests`, or removing it, also deletes what is already kept."""
    for table, due in ((KeptRequest, _overdue_requests), (Replay, _old_replays)):
        while row_ids := service.read(due):
            statement = delete(table).where(col(table.id).in_(row_ids))
            service.write(lambda tx, deletion: tx.execute(deletion).close(), statement)


def _overdue_requests(db: Db) -> list[str]:
    name = ""
    # One step along the index for each profile that has any, whether or not it is still in the policy.
    names = select(KeptRequest.profile).order_by(KeptRequest.profile).limit(1)
    while name := db.execute(names.where(KeptRequest.profile > name)).scalar() or "":
        profile = db.context.policy.profiles.get(name)
        due = select(KeptRequest.id).where(KeptRequest.profile == name).limit(_BATCH)
        if profile and profile.keep_requests:
            due = due.where(KeptRequest.kept_ms <= db.now_ms - profile.keep_requests)
        if row_ids := list(db.execute(due).scalars()):
            return row_ids
    return []


def _old_replays(db: Db) -> list[str]:
    old = select(Replay.id).where(Replay.heard_ms <= db.now_ms - KEEP_REPLAYS_MS)
    return list(db.execute(old.limit(_BATCH)).scalars())
