"""One pass of retention. Any number of servers may run it at once, and one that is cut off loses nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from approvals.audit.files import BrokenLog
from approvals.service.context import Db
from approvals.service.events import record_admin
from approvals.service.retention.archive import archive_tasks
from approvals.service.retention.delete_tasks import delete_ended_standing, delete_tasks
from approvals.service.retention.old_checkpoints import drop_old_checkpoints, oldest_checkpoint_ms
from approvals.service.retention.old_openings import delete_old_openings
from approvals.service.retention.old_tasks import Found, OldTask, find_old_tasks
from approvals.service.retention.totals import Addition, additions_of
from approvals.service.service import Service
from approvals.store.tables.runs import Run
from approvals.values.durations import DAY_MS

# Agents' requests get their turn between two transactions. A larger task has one to itself.
_TASKS_AT_ONCE = 25
_EVENTS_AT_ONCE = 2000


@dataclass
class PurgedRuns:
    runs: int = 0
    # Why something that was old enough was left.
    flaws: list[str] = field(default_factory=list)


def purge_runs(service: Service, keep_ms: int, archive: Path | None, by: str) -> PurgedRuns:
    purged, before_ms, after = PurgedRuns(), service.clock.now_ms() - keep_ms, ""
    while not service.is_stopping:
        found, additions = service.read(_prepare, before_ms, after, archive)
        if found.last is None:
            break
        after = found.last
        purged.flaws += [f"{run_id} is not as it was written" for run_id in found.altered]
        for tasks in _batches(found.tasks):
            locks = [(Run, run.id) for task in tasks for run in task.runs]
            purged.runs += service.store.write(partial(delete_tasks, tasks=tasks, additions=additions), locks)
    if purged.runs:
        service.write(delete_ended_standing, before_ms)
        service.write(lambda tx: record_admin(tx, "runs.purged", count=purged.runs, ended_before_ms=before_ms, by=by))
    # These two read all that is kept, so they are done about once a day.
    oldest_ms = service.read(oldest_checkpoint_ms)
    if oldest_ms is not None and oldest_ms < before_ms - DAY_MS and not service.is_stopping:
        delete_old_openings(service)
        try:
            drop_old_checkpoints(service, before_ms)
        except BrokenLog as flaw:
            purged.flaws.append(str(flaw))
    return purged


def _prepare(db: Db, before_ms: int, after: str, archive: Path | None) -> tuple[Found, dict[str, list[Addition]]]:
    found = find_old_tasks(db, before_ms, after)
    if archive and found.tasks:
        archive_tasks(db, found.tasks, archive)
    return found, {task.stem: additions_of(db, task) for task in found.tasks}


def _batches(tasks: list[OldTask]) -> Iterator[list[OldTask]]:
    batch: list[OldTask] = []
    for task in tasks:
        if len(batch) == _TASKS_AT_ONCE or (batch and sum(one.events for one in [*batch, task]) > _EVENTS_AT_ONCE):
            yield batch
            batch = []
        batch.append(task)
    if batch:
        yield batch
