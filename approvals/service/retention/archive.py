"""Writing tasks to files before they are deleted: their documents, and a signed export of their events."""

import gzip
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from sqlmodel import select

from approvals.audit.files import json_lines
from approvals.audit.records import Head
from approvals.errors import SetupError
from approvals.service.auditing.export import export_chains
from approvals.service.context import Db
from approvals.service.installation.secret_files import sync_folder
from approvals.service.retention.old_tasks import OldTask, events_of, of_tasks
from approvals.service.views.actions import action_view
from approvals.service.views.cards import card_view
from approvals.service.views.runs import run_view
from approvals.store import ids
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Action, Run


def archive_tasks(db: Db, tasks: list[OldTask], folder: Path) -> None:
    """Returns once both files are on disk."""
    name = ids.new_id("runs", db.now_ms)
    heads = (Head(run.id, run.event_count, run.last_event_hash) for task in tasks for run in task.runs)
    events = (event for task in tasks for event in events_of(db, task))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _write(folder / f"{name}.jsonl.gz", (line for task in tasks for line in _documents(db, task)))
        _write(folder / f"{name}.audit.gz", json_lines(export_chains(db, heads, events)))
        sync_folder(folder)
    except OSError as error:
        raise SetupError(f"cannot archive to {folder}, so no more runs were deleted: {error.strerror}") from None


def _documents(db: Db, task: OldTask) -> Iterator[bytes]:
    for run in task.runs:
        yield _line("run", run_view(db, run))
    for action in db.all(select(Action).where(of_tasks(Action.id, "act_", [task])).order_by(Action.id)):
        yield _line("action", action_view(action, db.require(Run, ids.run_id_of(action.id))))
    # Arguments have a retention of their own, which a copy must not outlast.
    for card in db.all(select(Card).where(of_tasks(Card.id, "card_", [task])).order_by(Card.id)):
        yield _line("card", card_view(db, card, with_arguments=False))


def _line(kind: str, view: object) -> bytes:
    return msgspec.json.encode({"type": kind, "data": view}) + b"\n"


def _write(path: Path, pieces: Iterable[bytes]) -> None:
    draft = tempfile.NamedTemporaryFile(dir=path.parent, prefix=".draft-", delete=False)  # noqa: SIM115
    try:
        with draft:
            with gzip.GzipFile(path.name, "wb", 6, draft) as packed:
                packed.writelines(pieces)
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(path)
    finally:
        Path(draft.name).unlink(missing_ok=True)
