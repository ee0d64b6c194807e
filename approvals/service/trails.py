"""Keeping the enforcer's summaries of a task's history in the store."""

from collections.abc import Callable
from typing import TypeVar, cast

from approvals.enforcer.history import History, Loop, Operation, Summary, Writes
from approvals.service.context import Tx
from approvals.store import ids
from approvals.store.tables.runs import Trail

S = TypeVar("S", bound=Summary)

# An id's letter says which summary it holds, and whether that spans the task or one run.
_OPERATION, _WRITES, _LOOP, _ASKED, _SEEN = "o", "w", "l", "a", "s"
_HISTORY_FIELDS: dict[str, tuple[str, Callable[[], Summary]]] = {
    _OPERATION: ("operation", Operation),
    _WRITES: ("same_digest", Writes),
    _LOOP: ("loop", Loop),
}


def operation_id(run_id: str, digest: str) -> str:
    return f"{ids.task_stem(run_id)}/{_OPERATION}{digest}"


def writes_id(run_id: str, digest: str) -> str:
    return f"{ids.task_stem(run_id)}/{_WRITES}{digest}"


def loop_id(run_id: str, digest: str) -> str:
    return f"{ids.stem(run_id)}/{_LOOP}{digest}"


def asked_id(run_id: str, digest: str) -> str:
    return f"{ids.stem(run_id)}/{_ASKED}{digest}"


def seen_id(run_id: str, digest: str) -> str:
    return f"{ids.stem(run_id)}/{_SEEN}{digest}"


def read_trail(tx: Tx, trail_id: str, blank: Callable[[], S]) -> S:
    trail = tx.get(Trail, trail_id)
    return cast(S, trail.summary) if trail else blank()


def write_trail(tx: Tx, trail_id: str, summary: Summary) -> None:
    (tx.get(Trail, trail_id) or tx.add(Trail, id=trail_id, summary=summary)).summary = summary


def read_history(tx: Tx, trail_ids: list[str]) -> History:
    history = History()
    for trail_id in trail_ids:
        field, blank = _field_of(trail_id)
        setattr(history, field, read_trail(tx, trail_id, blank))
    return history


def write_history(tx: Tx, trail_ids: list[str], history: History) -> None:
    for trail_id in trail_ids:
        write_trail(tx, trail_id, getattr(history, _field_of(trail_id)[0]))


def _field_of(trail_id: str) -> tuple[str, Callable[[], Summary]]:
    return _HISTORY_FIELDS[trail_id.partition("/")[2][0]]
