"""How a checkpoint says that a run, or the oldest checkpoints, were deleted on purpose, and when that is believed."""

from dataclasses import dataclass

from approvals.audit.files import BrokenLog
from approvals.audit.records import Head
from approvals.store import ids

# The name of a pseudo-chain, whose head has the number and hash of the last checkpoint that was dropped.
CHECKPOINTS = "checkpoints"


def deletion_of(head: Head) -> list[Head]:
    """The run's last head, and then one of no events."""
    return [head, Head(head.chain, 0, b"")]


def start_after(number: int, checkpoint_hash: bytes) -> Head:
    return Head(CHECKPOINTS, number, checkpoint_hash)


@dataclass
class Retention:
    """Whoever has the secret can sign a deletion. So against a kept checkpoint, the reader says what may be gone."""

    before_ms: int | None
    is_required: bool = False

    def allow(self, what: str, at_ms: int) -> None:
        if self.before_ms is None and self.is_required:
            raise BrokenLog(f"{what} was deleted as old: say with --keep-runs how long this installation keeps runs")
        if self.before_ms is not None and at_ms > self.before_ms:
            raise BrokenLog(f"{what} was deleted sooner than --keep-runs allows")

    def allow_run(self, run_id: str) -> None:
        try:
            began_ms = ids.task_began_ms(run_id)
        except ValueError:
            raise BrokenLog(f"{run_id} was deleted, and is no run") from None
        self.allow(run_id, began_ms)
