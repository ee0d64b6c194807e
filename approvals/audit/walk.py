"""Following the chains of a log, one after another, against their heads and the checkpointed heads."""

from collections.abc import Iterator

from approvals.audit.chain import label, link
from approvals.audit.checkpointed_heads import CheckpointedHead
from approvals.audit.files import BrokenLog
from approvals.audit.records import ChainStart, End, Event

_NO_CHAIN = ChainStart(0, "", 0, b"")


class ChainChecker:
    def __init__(self, signed_heads: Iterator[CheckpointedHead], kept_number: int, dropped: int) -> None:
        self.head = _NO_CHAIN
        self.events = 0
        # The events that the checkpoints kept elsewhere vouch for.
        self.kept_events = 0
        self._signed_heads, self._next_signed = signed_heads, next(signed_heads, None)
        self._kept_number, self._dropped = kept_number, dropped
        self._number, self._hash = 0, b""
        self._last_signed = self._last_kept = 0

    def begin(self, head: ChainStart) -> None:
        self._finish_chain(before=head.chain)
        last = self.head
        if head.chain <= last.chain:
            raise BrokenLog(f"{head.chain} is repeated or out of order")
        if head.position != last.position + 1:
            raise BrokenLog(f"a whole chain is missing between {last.chain or 'the start'} and {head.chain}")
        if (signed := self._next_signed) and signed.chain == head.chain and signed.events == 0:
            raise BrokenLog(f"{head.chain} has been put back, since checkpoint {signed.checkpoint} deleted it")
        self.head, self._number, self._hash, self._last_signed, self._last_kept = head, 0, b"", 0, 0

    def add(self, event: Event) -> None:
        chain, number = event.chain, event.number
        if chain != self.head.chain or number != self._number + 1 or number > self.head.events:
            raise BrokenLog(self._misplaced(event))
        self._hash = link(self._hash, label(chain, number, event.at_ms, event.kind), event.sealed)
        # A line break would let bytes pass between the kind and the details under one hash.
        if self._hash != event.hash or "\n" in event.kind:
            raise BrokenLog(f"event {number} of {chain} was altered: it does not match its hash")
        self._number = number
        self.events += 1
        while (signed := self._next_signed) and signed.events == number and signed.chain == chain:
            self._check_signed(signed)

    def end(self, end: End) -> None:
        self._finish_chain(before=None)
        if end.chains != self.head.position:
            raise BrokenLog(f"a whole chain is missing after {self.head.chain or 'the start'}")

    def place(self) -> str:
        return f"event {self._number} of {self.head.chain}" if self.head.position else "its checkpoints"

    def _check_signed(self, signed: CheckpointedHead) -> None:
        if signed.hash != self._hash:
            first = min(self._last_signed + 1, signed.events)
            span = f"event {first}" if first == signed.events else f"events {first} to {signed.events}"
            raise BrokenLog(
                f"{signed.chain} was rewritten in {span}: checkpoint {signed.checkpoint} signed another hash"
            )
        self._last_signed = signed.events
        if signed.checkpoint <= self._kept_number:
            self.kept_events += signed.events - self._last_kept
            self._last_kept = signed.events
        self._next_signed = next(self._signed_heads, None)

    def _finish_chain(self, before: str | None) -> None:
        head, signed = self.head, self._next_signed
        if self._number < head.events:
            raise BrokenLog(f"{head.chain} is cut short: event {self._number + 1} of its {head.events} is missing")
        if signed and signed.chain == head.chain:
            raise BrokenLog(
                f"{head.chain} is cut short: event {self._number + 1} is missing, "
                f"and checkpoint {signed.checkpoint} signed {signed.events}"
            )
        if self._hash != head.hash:
            raise BrokenLog(f"{head.chain} was rewritten: its last event does not match its head")
        while (signed := self._next_signed) and (before is None or signed.chain < before):
            # A kept checkpoint can be older than the log's first, and name runs whose deletion has itself been dropped.
            if signed.events and signed.checkpoint > self._dropped:
                raise BrokenLog(f"all of {signed.chain} is missing, though checkpoint {signed.checkpoint} signed it")
            self._next_signed = next(self._signed_heads, None)

    def _misplaced(self, event: Event) -> str:
        head, expected, found = self.head, self._number + 1, f"event {event.number} of {event.chain}"
        if event.chain == head.chain and event.number < expected:
            return f"{found} is repeated or out of order"
        if expected <= head.events:
            return f"event {expected} of {head.chain} is missing or out of order: {found} is in its place"
        if event.chain == head.chain:
            return f"{found} lies past its chain's head, which counts {head.events}"
        return f"{found} has no head: its run was removed, or it is out of place"
