"""Finding the tasks whose runs have all stopped, and have been left alone, for long enough."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, starmap
from typing import Any

from sqlalchemy import ColumnElement, and_, or_
from sqlmodel import col, select

from approvals.audit.chain import label, link
from approvals.audit.records import Event
from approvals.audit.sealing import unseal
from approvals.service.auditing.rows import EVENTS, scan
from approvals.service.context import Db
from approvals.store import ids
from approvals.store.tables import audit
from approvals.store.tables.runs import Run

# What is read, checked and archived at one time.
_MOST_TASKS = 1000
_MOST_EVENTS = 100_000


@dataclass
class OldTask:
    stem: str
    runs: list[Run]

    @property
    def events(self) -> int:
        return sum(run.event_count for run in self.runs)


@dataclass
class Found:
    tasks: list[OldTask] = field(default_factory=list)
    # The runs that are not as they were written. Deleting one would destroy the evidence.
    altered: list[str] = field(default_factory=list)
    # The stem of the last task that was looked at, if any was.
    last: str | None = None


def of_tasks(column: Any, prefix: str, tasks: list[OldTask]) -> ColumnElement[bool]:
    """The rows whose `column` is `prefix` and then one of these tasks' stems."""
    return or_(*(and_(column >= prefix + task.stem, column < f"{prefix}{task.stem}g") for task in tasks))


def events_of(db: Db, task: OldTask) -> Iterator[Event]:
    return starmap(Event, scan(db, EVENTS.where(of_tasks(col(audit.Event.chain), "run_", [task])), key_columns=2))


def find_old_tasks(db: Db, before_ms: int, after: str) -> Found:
    """Some of those that come after the stem `after`."""
    found, events = Found(), 0
    begun = select(Run.id).where(Run.id > f"run_{after}g" if after else Run.id > "", Run.id < ids.runs_from(before_ms))
    for stem, _ in groupby(db.execute(begun.order_by(Run.id).limit(_MOST_TASKS)).scalars().all(), ids.task_stem):
        task, found.last = OldTask(stem, []), stem
        task.runs = db.all(select(Run).where(of_tasks(Run.id, "run_", [task])).order_by(Run.id))
        if any(run.status != "stopped" or run.last_event_ms > before_ms for run in task.runs):
            continue
        if altered := _altered(db, task, before_ms):
            found.altered += altered
        else:
            found.tasks.append(task)
        if (events := events + task.events) >= _MOST_EVENTS:
            break
    return found


def _altered(db: Db, task: OldTask, before_ms: int) -> list[str]:
    """The sealed events, and not only the row, must say that a run is old and has stopped."""
    heads, stopped, altered = {run.id: (0, b"") for run in task.runs}, set(), set()
    for event in events_of(db, task):
        count, last = heads.get(event.chain, (0, b""))
        heads[event.chain] = count + 1, link(last, label(event.chain, count + 1, event.at_ms, event.kind), event.sealed)
        if event.at_ms > before_ms or event.hash != heads[event.chain][1] or unseal(db.context.keyring, event) is None:
            altered.add(event.chain)
        if event.kind == "run.stopped":
            stopped.add(event.chain)
    whole = {run.id for run in task.runs if heads[run.id] == (run.event_count, run.last_event_hash)}
    return sorted(heads.keys() - (whole & stopped - altered))
