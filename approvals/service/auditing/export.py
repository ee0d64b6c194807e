"""The whole audit log as it stands in one snapshot, signed. Damage is exported as it is, for the verifier to name."""

import heapq
from collections.abc import Iterator

from approvals.audit.records import ChainStart, End, Event, Record, Start
from approvals.audit.sealing import unseal
from approvals.audit.signing import ExportDigest, Signer, checkpoint_hash, details_hash, former_keys
from approvals.service.auditing.rows import all_checkpoints, all_events, all_heads
from approvals.service.context import Db


def export_records(db: Db, *, details: bool = False) -> Iterator[Record]:
    signer = Signer(db.context.keyring)
    start = Start(1, db.now_ms, signer.public_key, details, former_keys(db.context.keyring))
    digest, chains = ExportDigest(start), 0
    yield start
    for checkpoint in all_checkpoints(db):
        digest.add_hash(checkpoint_hash(checkpoint))
        yield checkpoint
    for record in _heads_and_events(db):
        if isinstance(record, ChainStart):
            digest.add_chain(record)
            chains += 1
        elif details and (plain := unseal(db.context.keyring, record)) is not None:
            record.details, record.details_hash = plain, details_hash(record.hash, plain)
            digest.add_hash(record.details_hash)
        yield record
    yield End(chains, signer.sign(digest.digest()))


def _heads_and_events(db: Db) -> Iterator[ChainStart | Event]:
    """Each head, and then its events: a merge gives a tie to its first input."""
    heads = (ChainStart(position, head.chain, head.events, head.hash) for position, head in enumerate(all_heads(db), 1))
    inputs: list[Iterator[ChainStart | Event]] = [heads, all_events(db)]
    return heapq.merge(*inputs, key=lambda record: record.chain)
