"""The audit log as it stands in one snapshot, signed. Damage is exported as it is, for the verifier to name."""

import heapq
from collections.abc import Iterable, Iterator

from approvals.audit.records import ChainStart, Checkpoint, End, Event, Head, Record, Start
from approvals.audit.sealing import unseal
from approvals.audit.signing import ExportDigest, Signer, checkpoint_hash, details_hash, former_keys
from approvals.service.auditing.rows import all_checkpoints, all_events, all_heads
from approvals.service.context import Db


def start_of_export(db: Db, *, details: bool = False) -> Start:
    return Start(1, db.now_ms, Signer(db.context.keyring).public_key, details, former_keys(db.context.keyring))


def export_records(db: Db, *, details: bool = False) -> Iterator[Record]:
    return _signed(db, start_of_export(db, details=details), all_checkpoints(db), all_heads(db), all_events(db))


def export_chains(db: Db, heads: Iterable[Head], events: Iterable[Event]) -> Iterator[Record]:
    """Some of the chains, with their details and no checkpoints."""
    return _signed(db, Start(1, db.now_ms, Signer(db.context.keyring).public_key, True), (), heads, events)


def _signed(
    db: Db, start: Start, checkpoints: Iterable[Checkpoint], heads: Iterable[Head], events: Iterable[Event]
) -> Iterator[Record]:
    keyring, digest, chains = db.context.keyring, ExportDigest(start), 0
    yield start
    for checkpoint in checkpoints:
        digest.add_hash(checkpoint_hash(checkpoint))
        yield checkpoint
    for record in _heads_and_events(heads, events):
        if isinstance(record, ChainStart):
            digest.add_chain(record)
            chains += 1
        elif start.details and (plain := unseal(keyring, record)) is not None:
            record.details, record.details_hash = plain, details_hash(record.hash, plain)
            digest.add_hash(record.details_hash)
        yield record
    yield End(chains, Signer(keyring).sign(digest.digest()))


def _heads_and_events(heads: Iterable[Head], events: Iterable[Event]) -> Iterator[ChainStart | Event]:
    """Each head, and then its events: a merge gives a tie to its first input."""
    starts = (ChainStart(position, head.chain, head.events, head.hash) for position, head in enumerate(heads, 1))
    inputs: list[Iterable[ChainStart | Event]] = [starts, events]
    return heapq.merge(*inputs, key=lambda record: record.chain)
