"""What the checkpoints say that the log must hold."""

import sqlite3
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from approvals.audit.deletions import CHECKPOINTS, Retention
from approvals.audit.files import BrokenLog
from approvals.audit.records import Checkpoint, FormerKey, Head, Start
from approvals.audit.signing import checkpoint_hash, heads_hash, is_signed, key_of_checkpoint


class CheckpointedHead(NamedTuple):
    """A checkpoint signed that event `events` of `chain` has this hash or, with no events, that it was deleted."""

    chain: str
    events: int
    hash: bytes
    checkpoint: int


class CheckpointedHeads:
    """Heads come by checkpoint and are needed by chain, so they are sorted in a temporary file, not in memory."""

    def __init__(self, public_key: str | None, deletable_before_ms: int | None = None) -> None:
        self._public_key = public_key
        self._former: list[FormerKey] = []
        # A kept checkpoint's number, by the key that signed it.
        self._kept_keys: dict[str, int] = {}
        self.newest_kept: Checkpoint | None = None
        self.last_number = 0
        self._last_hash = b""
        self._retention = Retention(deletable_before_ms)
        # How many checkpoints the log begins after, and the head that must explain it.
        self.dropped = self.deleted_runs = self._first_ms = 0
        self._unexplained: Head | None = None
        self._scratch = sqlite3.connect("")
        self._scratch.execute("CREATE TABLE heads (chain, events, hash, checkpoint)")
        self._scratch.execute("CREATE TABLE kept (number, hash, at_ms, PRIMARY KEY (number, hash))")

    def keep(self, checkpoint: Checkpoint) -> None:
        """Adds a checkpoint that was kept outside the log."""
        own_hash = self._accept(checkpoint, "kept checkpoint", checkpoint.public_key)
        self._kept_keys.setdefault(checkpoint.public_key, checkpoint.number)
        self._scratch.execute(
            "INSERT OR IGNORE INTO kept VALUES (?, ?, ?)", (checkpoint.number, own_hash, checkpoint.at_ms)
        )
        self._retention.is_required = True
        if checkpoint.number > self.kept_number:
            self.newest_kept = checkpoint

    @property
    def kept_number(self) -> int:
        return self.newest_kept.number if self.newest_kept else 0

    def trust(self, start: Start) -> None:
        """A replaced key may have leaked, so it cannot vouch for its successor. The successor vouches for it."""
        key, former = start.public_key, {one.public_key for one in start.former_keys}
        known = {self._public_key} if self._public_key else set(self._kept_keys)
        if known and key not in known:
            rotated = ", which it says replaced yours. Check that with `approvals audit public-key`, and pass it"
            raise BrokenLog(f"the log is signed with another key, {key[:64]}{rotated if known <= former else ''}")
        if others := self._kept_keys.keys() - former - {key}:
            raise BrokenLog(f"kept checkpoint {self._kept_keys[min(others)]} was altered, or signed with another key")
        self._public_key, self._former = key, start.former_keys

    def follow(self, checkpoint: Checkpoint) -> None:
        """Adds the next checkpoint of the log itself."""
        if self.last_number == 0 and checkpoint.number > 1:
            self.last_number, self._last_hash = checkpoint.number - 1, checkpoint.previous
            self.dropped, self._first_ms = self.last_number, checkpoint.at_ms
            self._unexplained = Head(CHECKPOINTS, self.dropped, checkpoint.previous)
        number, expected = checkpoint.number, self.last_number + 1
        key = key_of_checkpoint(number, self._former, self._public_key or "")
        own_hash = self._accept(checkpoint, "checkpoint", key)
        previous, self._last_hash, self.last_number = self._last_hash, own_hash, number
        if number != expected:
            raise BrokenLog(f"checkpoint {expected} is missing or out of order: checkpoint {number} is in its place")
        if checkpoint.heads is None:
            raise BrokenLog(f"checkpoint {number} has lost its heads")
        if checkpoint.previous != previous:
            raise BrokenLog(f"checkpoint {number} follows another checkpoint {number - 1} than the one in the log")
        if any(one.checkpoint == number and one.hash != own_hash for one in self._former):
            raise BrokenLog(f"checkpoint {number} was signed again with a key that has been replaced")
        if self._scratch.execute("SELECT 1 FROM kept WHERE number = ? AND hash != ?", (number, own_hash)).fetchone():
            raise BrokenLog(f"checkpoint {number} is not the one that was kept: the log was rewritten or restored")
        if self._unexplained and self._unexplained in checkpoint.heads:
            self._unexplained = None

    def require_all(self) -> None:
        if self._unexplained:
            raise BrokenLog(f"checkpoint {self.dropped} is missing, and no later one says that it was dropped")
        if self.dropped:
            kept_ms = self._scratch.execute("SELECT max(at_ms) FROM kept WHERE number <= ?", [self.dropped]).fetchone()
            self._retention.allow(f"checkpoint {self.dropped}", max(self._first_ms, kept_ms[0] or 0))
        if self._former and self._former[-1].checkpoint > self.last_number:
            raise BrokenLog(f"checkpoint {self.last_number + 1} is missing, though it was there at a change of key")
        if self.kept_number > self.last_number:
            raise BrokenLog(
                f"checkpoint {self.last_number + 1} is missing, though checkpoint {self.kept_number} was kept: "
                "the log was cut back, or this copy is older than that checkpoint"
            )

    def in_order(self) -> Iterator[CheckpointedHead]:
        """By chain and event. A deleted run has only the head that says so."""
        rows = self._scratch.execute("SELECT * FROM heads ORDER BY chain, events, checkpoint")
        for _, group in groupby(map(CheckpointedHead._make, rows), lambda head: head.chain):
            yield from self._of_one_chain(group)

    def _of_one_chain(self, heads: Iterator[CheckpointedHead]) -> Iterator[CheckpointedHead]:
        yield (first := next(heads))
        if first.events:
            yield from heads
        else:
            self._check_deleted(first, list(heads))

    def signed_only_before(self, number: int) -> Iterator[Head]:
        """The furthest head of each chain that is not deleted, if no checkpoint from `number` on has it."""
        for _, heads in groupby(self.in_order(), lambda head: head.chain):
            *_, last = heads
            if last.events and last.checkpoint < number:
                yield Head(last.chain, last.events, last.hash)

    def _check_deleted(self, deletion: CheckpointedHead, heads: list[CheckpointedHead]) -> None:
        """A run's deletion must not hide that its chain had been cut short or rewritten."""
        furthest = [head for head in heads if head.events == heads[-1].events]
        if deletion.checkpoint not in {head.checkpoint for head in furthest} or len({one.hash for one in furthest}) > 1:
            raise BrokenLog(f"{deletion.chain} had been altered before checkpoint {deletion.checkpoint} deleted it")
        self._retention.allow_run(deletion.chain)
        self.deleted_runs += 1

    def close(self) -> None:
        self._scratch.close()

    def _accept(self, checkpoint: Checkpoint, noun: str, key: str) -> bytes:
        number, heads, own_hash = checkpoint.number, checkpoint.heads, checkpoint_hash(checkpoint)
        if key != checkpoint.public_key or not is_signed(key, checkpoint.signature, own_hash):
            raise BrokenLog(f"{noun} {number} was altered, or signed with another key")
        if heads is not None and heads_hash(heads) != checkpoint.heads_hash:
            raise BrokenLog(f"{noun} {number} no longer lists the heads that it signed: one was altered or removed")
        rows = [(head.chain, head.events, head.hash, number) for head in heads or () if head.chain != CHECKPOINTS]
        self._scratch.executemany("INSERT INTO heads VALUES (?, ?, ?, ?)", rows)
        return own_hash
