"""Checking a log from start to end, with no secret and in constant memory."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from approvals.audit.files import Flaw
from approvals.audit.records import ChainStart, Checkpoint, End, Event, Record, Start
from approvals.audit.signing import ExportDigest, checkpoint_hash, details_hash, is_signed
from approvals.audit.walk import Chains
from approvals.audit.witness import Witness

# A record and its line. The live database has no lines, and gives 0.
Numbered = tuple[int, Record]


@dataclass
class Verdict:
    # The first flaw in the chains, and the first in the checkpoints. The counts stand only if there is none.
    flaws: list[str] = field(default_factory=list)
    start: Start | None = None
    newest_kept: Checkpoint | None = None
    checkpoints: int = 0
    chains: int = 0
    events: int = 0
    kept_events: int = 0


def verify(records: Iterable[Numbered], public_key: str | None = None, kept: Iterable[Checkpoint] = ()) -> Verdict:
    """With no public key and no kept checkpoint, the key that the log itself names is used."""
    verdict = Verdict()
    with closing(Witness(public_key)) as witness:
        try:
            for checkpoint in kept:
                witness.keep(checkpoint)
            _Reading(iter(records), witness, verdict).read()
        except Flaw as flaw:
            verdict.flaws.insert(0, str(flaw))
    return verdict


class _Reading:
    def __init__(self, records: Iterator[Numbered], witness: Witness, verdict: Verdict) -> None:
        self._records, self._witness, self._verdict = records, witness, verdict
        self._line = 0
        self._start = verdict.start = self._read_start()
        self._digest = ExportDigest(self._start)

    def read(self) -> None:
        witness, verdict = self._witness, self._verdict
        record = self._next()
        while isinstance(record, Checkpoint):
            with self._going_on():
                witness.follow(record)
            self._digest.add_hash(checkpoint_hash(record))
            record = self._next()
        with self._going_on():
            witness.require_kept()
        chains = Chains(witness.marks(), witness.kept_number)
        self._read_end(self._read_chains(chains, record))
        verdict.newest_kept, verdict.checkpoints = witness.newest_kept, witness.last_number
        verdict.chains, verdict.events = chains.head.position, chains.events
        verdict.kept_events = chains.kept_events

    def _read_start(self) -> Start:
        start = self._next()
        if not isinstance(start, Start):
            raise self._here("the opening line of an export is missing" if start else "the file is empty")
        if self._witness.public_key not in (None, start.public_key):
            raise self._here(f"the log is signed with another key, {start.public_key[:64]}")
        self._witness.public_key = start.public_key
        return start

    def _read_chains(self, chains: Chains, record: Record | None) -> End:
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
                    raise Flaw(f"it is out of place after {chains.place()}")
            except Flaw as flaw:
                raise self._here(flaw) from None
            record = self._next()
        raise self._here(f"the export is cut short after {chains.place()}: its closing line is missing")

    def _check_details(self, event: Event) -> None:
        details, stated = event.details, event.details_hash
        if self._start.details and details is not None and stated == details_hash(event.hash, details):
            self._digest.add_hash(stated)
        elif self._start.details or details is not None or stated is not None:
            raise Flaw(f"the plain details of event {event.number} of {event.chain} were altered, added or removed")

    def _read_end(self, end: End) -> None:
        signed = is_signed(self._start.public_key, end.signature, self._digest.digest())
        # A flaw in the checkpoints already accounts for a signature that fails.
        if not (signed or self._verdict.flaws):
            raise self._here("the closing signature fails: the export was changed after it was made")
        if self._next() is not None:
            raise self._here("more follows the closing line")

    def _next(self) -> Record | None:
        self._line, record = next(self._records, (self._line, None))
        return record

    def _here(self, flaw: object) -> Flaw:
        return Flaw(f"line {self._line}: {flaw}" if self._line else str(flaw))

    @contextmanager
    def _going_on(self) -> Iterator[None]:
        """The chains are still read after a bad checkpoint, since they may show which run it was meant to hide."""
        try:
            yield
        except Flaw as flaw:
            if not self._verdict.flaws:
                self._verdict.flaws.append(str(self._here(flaw)))
