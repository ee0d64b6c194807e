"""Checking a log from start to end, with no secret and in constant memory."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from approvals.audit.checkpointed_heads import CheckpointedHeads
from approvals.audit.files import BrokenLog
from approvals.audit.records import ChainStart, Checkpoint, End, Event, Record, Start
from approvals.audit.signing import ExportDigest, checkpoint_hash, details_hash, is_signed
from approvals.audit.walk import ChainChecker

# A record and its line. The live database has no lines, and gives 0.
Numbered = tuple[int, Record]


@dataclass
class Verification:
    # The first flaw in the chains, and the first in the checkpoints. The counts stand only if there is none.
    flaws: list[str] = field(default_factory=list)
    start: Start | None = None
    newest_kept: Checkpoint | None = None
    checkpoints: int = 0
    chains: int = 0
    events: int = 0
    kept_events: int = 0
    deleted_runs: int = 0
    dropped_checkpoints: int = 0


def verify(
    records: Iterable[Numbered],
    public_key: str | None = None,
    kept: Iterable[Checkpoint] = (),
    deletable_before_ms: int | None = None,
) -> Verification:
    """With no public key and no kept checkpoint, the key that the log itself names is used."""
    verification = Verification()
    with closing(CheckpointedHeads(public_key, deletable_before_ms)) as checkpointed:
        try:
            for checkpoint in kept:
                checkpointed.keep(checkpoint)
            _Verifier(iter(records), checkpointed, verification).read()
        except BrokenLog as flaw:
            verification.flaws.insert(0, str(flaw))
    return verification


class _Verifier:
    def __init__(
        self, records: Iterator[Numbered], checkpointed: CheckpointedHeads, verification: Verification
    ) -> None:
        self._records, self._checkpointed, self._verification = records, checkpointed, verification
        self._line = 0
        self._start = verification.start = self._read_start()
        self._digest = ExportDigest(self._start)

    def read(self) -> None:
        checkpointed, verification = self._checkpointed, self._verification
        record = self._next()
        while isinstance(record, Checkpoint):
            with self._noting_flaws():
                checkpointed.follow(record)
            self._digest.add_hash(checkpoint_hash(record))
            record = self._next()
        with self._noting_flaws():
            checkpointed.require_all()
        chains = ChainChecker(checkpointed.in_order(), checkpointed.kept_number, checkpointed.dropped)
        self._read_end(self._read_chains(chains, record))
        verification.newest_kept = checkpointed.newest_kept
        verification.checkpoints = checkpointed.last_number - checkpointed.dropped
        verification.deleted_runs, verification.dropped_checkpoints = checkpointed.deleted_runs, checkpointed.dropped
        verification.chains, verification.events = chains.head.position, chains.events
        verification.kept_events = chains.kept_events

    def _read_start(self) -> Start:
        start = self._next()
        if not isinstance(start, Start):
            raise self._flaw_here("the opening line of an export is missing" if start else "the file is empty")
        try:
            self._checkpointed.trust(start)
        except BrokenLog as flaw:
            raise self._flaw_here(flaw) from None
        return start

    def _read_chains(self, chains: ChainChecker, record: Record | None) -> End:
        while record is not None:
            try:
                if isinstance(record, Event):
                    chains.add(record)
                    self._check_details(record)
                elif isinstance(record, ChainStart):
                    chains.begin(record)
                    self._digest.add_chain(record)
                elif isinstance(record, End):
                    chains.end(record)
                    return record
                else:
                    raise BrokenLog(f"it is out of place after {chains.place()}")
            except BrokenLog as flaw:
                raise self._flaw_here(flaw) from None
            record = self._next()
        raise self._flaw_here(f"the export is cut short after {chains.place()}: its closing line is missing")

    def _check_details(self, event: Event) -> None:
        details, stated = event.details, event.details_hash
        if self._start.details and details is not None and stated == details_hash(event.hash, details):
            self._digest.add_hash(stated)
        elif self._start.details or details is not None or stated is not None:
            raise BrokenLog(
                f"the plain details of event {event.number} of {event.chain} were altered, added or removed"
            )

    def _read_end(self, end: End) -> None:
        signed = is_signed(self._start.public_key, end.signature, self._digest.digest())
        # A flaw in the checkpoints already accounts for a signature that fails.
        if not (signed or self._verification.flaws):
            raise self._flaw_here("the closing signature fails: the export was changed after it was made")
        if self._next() is not None:
            raise self._flaw_here("more follows the closing line")

    def _next(self) -> Record | None:
        self._line, record = next(self._records, (self._line, None))
        return record

    def _flaw_here(self, flaw: object) -> BrokenLog:
        return BrokenLog(f"line {self._line}: {flaw}" if self._line else str(flaw))

    @contextmanager
    def _noting_flaws(self) -> Iterator[None]:
        """The chains are still read after a bad checkpoint, since they may show which run it was meant to hide."""
        try:
            yield
        except BrokenLog as flaw:
            if not self._verification.flaws:
                self._verification.flaws.append(str(self._flaw_here(flaw)))
