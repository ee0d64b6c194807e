"""Starting a replay and following it. Its state is in the database, so any server can show it."""

import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct
from sqlmodel import col, select

from approvals.enforcer.policy.loading import PolicyError, parse_policy
from approvals.errors import Conflict, Unavailable
from approvals.service.context import Db, Tx
from approvals.service.idempotency import IdempotencyKey, once
from approvals.service.inputs import invalid
from approvals.service.insights.window import Span, Window, span_of
from approvals.service.masking import stored_filters
from approvals.service.permissions.access import not_found, require_admin
from approvals.service.permissions.callers import Caller
from approvals.service.replay.recording import has_tasks
from approvals.service.replay.report import Findings, ReplayReport
from approvals.service.service import Service
from approvals.store import ids
from approvals.store.tables.replays import Replay
from approvals.values.durations import MINUTE_MS
from approvals.values.fields import safe_name

MOST_AT_ONCE = 2
_SILENT_FOR_MS = 2 * MINUTE_MS

_REPLACED = "It was stopped, because you started another replay."
_SILENT = "The server that was running it has stopped. Start it again."
_CRASHED = "It met a fault of the server's own, which is in the server's log."


class ReplayInput(Window):
    """`policy` is the text of a policy file. The rest chooses tasks, by their first run."""

    policy: str


class ReplayView(Struct):
    """`done` and `total` count actions, with those of other runs that share a budget with the chosen ones."""

    id: str
    url: str
    status: Literal["running", "done", "failed"]
    done: int
    total: int
    report: ReplayReport | None
    fault: str | None


def start_replay(service: Service, caller: Caller, given: ReplayInput, key: IdempotencyKey | None = None) -> ReplayView:
    """Returns at once. Nothing is applied."""
    service.read(require_admin, caller)
    text = given.policy.removeprefix("\ufeff")
    try:
        trial = parse_policy(text)
    except PolicyError as error:
        raise invalid({"policy": f"cannot be used: {error}"}) from None
    if given.profile not in (None, *trial.profiles, *service.context.policy.profiles):
        raise invalid({"profile": f"{safe_name(given.profile or '')} is in neither policy"})
    window = stored_filters(service.context.keyring, given.model_copy(update={"policy": ""}))
    span = span_of(window, service.clock.now_ms())
    new_id = ids.new_id("replay", service.clock.now_ms())
    report = None if service.read(has_tasks, window, span) else Findings().report(span)
    view = service.store.write(
        lambda tx: once(
            tx, key, lambda: _add(tx, caller, new_id, text, report), lambda made: get_replay(tx, caller, made)
        )
    )
    if view.id == new_id and report is None:
        threading.Thread(target=_run, args=(service, new_id, text, window, span), daemon=True).start()
    return view


def _add(tx: Tx, caller: Caller, replay_id: str, text: str, report: ReplayReport | None) -> ReplayView:
    by = require_admin(tx, caller)
    if report is None:
        _make_room(tx, by)
    row = tx.add(Replay, id=replay_id, started_by=by, policy=text, heard_ms=tx.now_ms)
    row.report = msgspec.to_builtins(report)
    return _view(tx, row)


def _make_room(tx: Tx, by: str) -> None:
    unended = select(Replay).where(col(Replay.report).is_(None), col(Replay.fault).is_(None))
    running = tx.all(unended.where(Replay.heard_ms > tx.now_ms - _SILENT_FOR_MS))
    if len(others := [one.started_by for one in running if one.started_by != by]) >= MOST_AT_ONCE:
        raise Conflict("replays_running", f"{' and '.join(others)} are running replays. Try again when one has ended.")
    for own in (one for one in running if one.started_by == by):
        tx.require_for_update(Replay, own.id).fault = _REPLACED


def get_replay(db: Db, caller: Caller, replay_id: str) -> ReplayView:
    return _view(db, _existing(db, caller, replay_id))


def policy_tried(db: Db, caller: Caller, replay_id: str) -> str:
    return _existing(db, caller, replay_id).policy


def _existing(db: Db, caller: Caller, replay_id: str) -> Replay:
    require_admin(db, caller)
    if row := db.get(Replay, replay_id):
        return row
    raise not_found("replay")


def _view(db: Db, row: Replay) -> ReplayView:
    url = f"{db.context.settings.public_url}/admin/policy/replays/{row.id}"
    if row.report:
        return ReplayView(row.id, url, "done", row.done, row.total, msgspec.convert(row.report, ReplayReport), None)
    fault = row.fault or (_SILENT if db.now_ms - row.heard_ms >= _SILENT_FOR_MS else None)
    return ReplayView(row.id, url, "failed" if fault else "running", row.done, row.total, None, fault)


def _run(service: Service, replay_id: str, text: str, window: Window, span: Span) -> None:
    command = [sys.executable, "-P", "-m", "approvals.service.replay.process"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process, suppress(Unavailable):
        assert process.stdin and process.stdout
        try:
            with suppress(BrokenPipeError), process.stdin as orders:
                pickle.dump((dict(service.context.environ), text, window, span), orders)
            for line in process.stdout:
                if not service.write(_note, replay_id, msgspec.json.decode(line)):
                    return
            service.write(_note, replay_id, {"fault": _CRASHED})
        finally:
            process.kill()


def _note(tx: Tx, replay_id: str, news: dict[str, Any]) -> bool:
    """Returns whether the replay is to go on."""
    row = tx.get_for_update(Replay, replay_id)
    if row is None or row.fault:
        return False
    for name, value in (news | {"heard_ms": tx.now_ms}).items():
        setattr(row, name, value)
    return row.report is None and row.fault is None
