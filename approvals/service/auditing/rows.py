"""Reading the audit tables a page at a time, so that memory does not grow with the log."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import starmap
from typing import Any

import msgspec
from sqlalchemy import LargeBinary, Select, cast, literal, select, tuple_
from sqlmodel import col

from approvals.audit import records
from approvals.audit.signing import Signer, former_keys, key_of_checkpoint
from approvals.service.context import Db
from approvals.store.tables.audit import Chain, Checkpoint, Event
from approvals.store.tables.runs import Run

# In the order of their ids: `admin` comes before `run_`.
HEAD_TABLES = (Chain, Run)

_ROWS_A_PAGE = 2000
_CHECKPOINTS_A_PAGE = 20
_decode_heads = msgspec.json.Decoder(list[records.Head]).decode


def _bytes(*columns: Any) -> list[Any]:
    """SQLite lets whoever edits a row put text where bytes belong."""
    return [cast(column, LargeBinary) for column in columns]


EVENTS = select(
    col(Event.chain), col(Event.number), col(Event.at_ms), col(Event.kind), *_bytes(Event.sealed_details, Event.hash)
)
_CHECKPOINTS = select(
    col(Checkpoint.number),
    col(Checkpoint.at_ms),
    *_bytes(Checkpoint.previous, Checkpoint.heads_hash, Checkpoint.signature),
)


def scan(db: Db, statement: Select[Any], key_columns: int = 1, page: int = _ROWS_A_PAGE) -> Iterator[Any]:
    """Every row, in the order of the first columns, which must be unique together."""
    key = list(statement.selected_columns)[:key_columns]
    ordered = statement.order_by(*key).limit(page)
    rows = db.execute(ordered).all()
    yield from rows
    while len(rows) == page:
        rows = db.execute(ordered.where(tuple_(*key) > tuple_(*map(literal, rows[-1][:key_columns])))).all()
        yield from rows


def all_events(db: Db) -> Iterator[records.Event]:
    return starmap(records.Event, scan(db, EVENTS, key_columns=2))


def select_heads(table: Any) -> Select[Any]:
    return select(table.id, table.event_count, *_bytes(table.last_event_hash))


def all_heads(db: Db) -> Iterator[records.Head]:
    for table in HEAD_TABLES:
        yield from starmap(records.Head, scan(db, select_heads(table)))


def all_checkpoints(db: Db) -> Iterator[records.Checkpoint]:
    key_of = _keys(db)
    for *row, heads in scan(db, _CHECKPOINTS.add_columns(col(Checkpoint.heads)), page=_CHECKPOINTS_A_PAGE):
        checkpoint = _checkpoint(key_of(row[0]), *row)
        try:
            checkpoint.heads = _decode_heads(heads)
        except msgspec.DecodeError:
            checkpoint.heads = []
        yield checkpoint


def latest_checkpoint(db: Db) -> records.Checkpoint | None:
    """Without its heads."""
    row = db.execute(_CHECKPOINTS.order_by(col(Checkpoint.number).desc()).limit(1)).first()
    return _checkpoint(_keys(db)(row[0]), *row) if row else None


def _keys(db: Db) -> Callable[[int], str]:
    keyring = db.context.keyring
    return partial(key_of_checkpoint, former=former_keys(keyring), public_key=Signer(keyring).public_key)


def _checkpoint(
    public_key: str, number: int, at_ms: int, previous: bytes, heads_hash: bytes, signature: bytes
) -> records.Checkpoint:
    return records.Checkpoint(number, at_ms, previous, heads_hash, public_key, signature)
