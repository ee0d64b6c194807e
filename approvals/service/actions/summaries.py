"""Keeping the enforcer's summaries of a task's history in the store."""

from collections.abc import Callable
from typing import TypeVar, cast

from approvals.enforcer.history import History, Loop, Operation, Payouts, Summary, Writes
from approvals.service.context import Tx
from approvals.store import ids
from approvals.store.tables.runs import HistorySummary

S = TypeVar("S", bound=Summary)

_HISTORY_FIELDS: dict[str, tuple[str, Callable[[], Summary]]] = {
    ids.OPERATION: ("operation", Operation),
    ids.WRITES: ("identical", Writes),
    ids.PAYOUTS: ("payouts", Payouts),
    ids.LOOP: ("loop", Loop),
}


def read_summary(tx: Tx, summary_id: str, blank: Callable[[], S]) -> S:
    row = tx.get_for_update(HistorySummary, summary_id)
    return cast(S, row.summary) if row else blank()


def write_summary(tx: Tx, summary_id: str, summary: Summary) -> None:
    (
        tx.get_for_update(HistorySummary, summary_id) or tx.add(HistorySummary, id=summary_id, summary=summary)
    ).summary = summary


def read_history(tx: Tx, summary_ids: list[str]) -> History:
    history = History()
    for summary_id in summary_ids:
        field, blank = _field_of(summary_id)
        setattr(history, field, read_summary(tx, summary_id, blank))
    return history


def write_history(tx: Tx, summary_ids: list[str], history: History) -> None:
    for summary_id in summary_ids:
        write_summary(tx, summary_id, getattr(history, _field_of(summary_id)[0]))


def _field_of(summary_id: str) -> tuple[str, Callable[[], Summary]]:
    return _HISTORY_FIELDS[ids.summary_kind(summary_id)]
