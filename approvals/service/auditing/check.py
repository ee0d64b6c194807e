"""Verifying the live audit log, and comparing the rows of runs, actions and cards with their events."""

from collections.abc import Iterable, Iterator
from itertools import groupby, repeat
from typing import Any

import msgspec
from sqlalchemy import select

from approvals.audit.figures import Figures, RebuiltRun, differences, run_figures
from approvals.audit.files import BrokenLog
from approvals.audit.records import Checkpoint, Event
from approvals.audit.sealing import unseal
from approvals.audit.signing import Signer
from approvals.audit.verify import Verification, verify
from approvals.service.auditing.export import export_records
from approvals.service.auditing.rows import all_events, scan
from approvals.service.context import Db
from approvals.service.events import ADMIN_CHAIN
from approvals.store import ids
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Action, Run

_RUN_COLUMNS = ("limits", "ledger", "status", "stop_reason", "stopped_by", "parent_id", "successor_id", "granted_by")
_ACTION_COLUMNS = ("status", "charge", "resolved_by")
_CARD_COLUMNS = ("status", "decided_by")
_JSON_COLUMNS = ("limits", "ledger", "charge")


def check_log(
    db: Db, public_key: str | None = None, kept: Iterable[Checkpoint] = (), deletable_before_ms: int | None = None
) -> Verification:
    """The log is sound if the result has no `flaws`."""
    public_key = public_key or Signer(db.context.keyring).public_key
    verification = verify(zip(repeat(0), export_records(db)), public_key, kept, deletable_before_ms)
    if not verification.flaws:
        try:
            _check_figures(db)
        except BrokenLog as flaw:
            verification.flaws.append(str(flaw))
    return verification


def _check_figures(db: Db) -> None:
    """Ids begin with their run's, so one pass over each table meets its rows in the order of the chains."""
    tables = [_Rows(db, Run, _RUN_COLUMNS), _Rows(db, Action, _ACTION_COLUMNS), _Rows(db, Card, _CARD_COLUMNS)]
    # A run's figures take in those of the runs within it, whose chains follow its own.
    tree: dict[str, RebuiltRun] = {}

    def compare_tree() -> None:
        for run_id, rebuilt in tree.items():
            stored = dict(row for table in tables for row in table.through(ids.stem(run_id)))
            own = {row_id: row for row_id, row in rebuilt.rows.items() if ids.run_id_of(row_id) == run_id}
            _compare({run_id: rebuilt.figures(), **own}, stored)
        tree.clear()

    for chain, events in groupby(all_events(db), lambda event: event.chain):
        rebuilt = _rebuild(db, events, tree)
        if not rebuilt.above:
            compare_tree()
        if chain != ADMIN_CHAIN:
            tree[chain] = rebuilt
    compare_tree()
    if left := next((table.next_row for table in tables if table.next_row), None):
        raise BrokenLog(f"{left[0]} is in the table, but no event tells of it")


class _Rows:
    def __init__(self, db: Db, table: Any, columns: tuple[str, ...]) -> None:
        self._columns = columns
        self._rows = scan(db, select(table.id, *(getattr(table, name) for name in columns)))
        self.next_row = next(self._rows, None)

    def through(self, run_stem: str) -> Iterator[tuple[str, Figures]]:
        while (row := self.next_row) and ids.stem(row[0])[: len(run_stem)] <= run_stem:
            yield row[0], dict(zip(self._columns, row[1:], strict=True))
            self.next_row = next(self._rows, None)


def _rebuild(db: Db, events: Iterable[Event], tree: dict[str, RebuiltRun]) -> RebuiltRun:
    rebuilt = RebuiltRun()
    for event in events:
        details = unseal(db.context.keyring, event)
        if details is None:
            raise BrokenLog(f"event {event.number} of {event.chain} was altered: its details do not decrypt")
        rebuilt.add(event.kind, details)
        for run_id in tree.keys() & rebuilt.above:
            tree[run_id].add_from_below(run_id, event.kind, details)
    return rebuilt


def _compare(rebuilt: dict[str, Figures], stored: dict[str, Figures]) -> None:
    for row_id in rebuilt | stored:
        if row_id not in stored:
            raise BrokenLog(f"{row_id} has events, but its row is missing")
        if row_id not in rebuilt:
            raise BrokenLog(f"{row_id} is in the table, but no event tells of it")
        if found := "; ".join(differences(rebuilt[row_id], _decoded(row_id, stored[row_id]))):
            raise BrokenLog(f"{row_id} does not agree with its events: {found}")


def _decoded(row_id: str, row: Figures) -> Figures:
    try:
        row.update({name: msgspec.json.decode(row[name]) for name in _JSON_COLUMNS if row.get(name) is not None})
        return run_figures(**row) if "ledger" in row else row
    except (msgspec.DecodeError, AttributeError, TypeError):
        raise BrokenLog(f"the row of {row_id} cannot be read") from None
