"""Verifying the live audit log, and comparing every run's row with its events."""

from collections.abc import Iterable
from itertools import groupby, repeat
from typing import Any

import msgspec
from sqlalchemy import select

from approvals.audit.figures import Replay, differences, stored_figures
from approvals.audit.files import Flaw
from approvals.audit.records import Checkpoint, Event
from approvals.audit.sealing import unseal
from approvals.audit.signing import Signer
from approvals.audit.verify import Verdict, verify
from approvals.service.audit_export import export_records
from approvals.service.audit_rows import all_events, scan
from approvals.service.context import Db
from approvals.store.tables.runs import Run

_FACTS = ("status", "stop_reason", "stopped_by", "parent_id", "successor_id", "granted_by")
_RUNS = select(*(getattr(Run, name) for name in ("id", "limits", "ledger", *_FACTS)))


def check_log(db: Db, public_key: str | None = None, kept: Iterable[Checkpoint] = ()) -> Verdict:
    """The log is sound if the verdict has no flaws."""
    verdict = verify(zip(repeat(0), export_records(db)), public_key or Signer(db.context.keyring).public_key, kept)
    if not verdict.flaws:
        try:
            _check_figures(db)
        except Flaw as flaw:
            verdict.flaws.append(str(flaw))
    return verdict


def _check_figures(db: Db) -> None:
    runs = scan(db, _RUNS)
    run = next(runs, None)
    for chain, events in groupby(all_events(db), lambda event: event.chain):
        replay = _replay(db, events)
        if run is not None and run.id == chain:
            _compare(replay, *run)
            run = next(runs, None)
    if run is not None:
        raise Flaw(f"{run.id} has no events")


def _replay(db: Db, events: Iterable[Event]) -> Replay:
    replay = Replay()
    for event in events:
        details = unseal(db.context.keyring, event)
        if details is None:
            raise Flaw(f"event {event.number} of {event.chain} was altered: its details do not decrypt")
        replay.add(event.kind, details)
    return replay


def _compare(replay: Replay, run_id: str, limits: str, ledger: str, *facts: Any) -> None:
    try:
        stored = stored_figures(dict(zip(_FACTS, facts, strict=True)), *map(msgspec.json.decode, (limits, ledger)))
    except (msgspec.DecodeError, AttributeError, TypeError):
        raise Flaw(f"the limits or ledger of {run_id} cannot be read") from None
    if found := "; ".join(differences(replay.figures(), stored)):
        raise Flaw(f"{run_id} does not agree with its events: {found}")
