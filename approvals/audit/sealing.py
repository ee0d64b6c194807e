"""Encrypting an event's details."""

import msgspec

from approvals.audit.chain import label
from approvals.audit.records import Details, Event
from approvals.keyring import Keyring
from approvals.values.durations import DAY_MS

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Details).decode


def _purpose(at_ms: int) -> str:
    # A key for each day keeps the number of random nonces under one key far below AES-GCM's limit.
    return f"audit details {at_ms // DAY_MS}"


def seal(keyring: Keyring, at_ms: int, event_label: bytes, details: Details) -> bytes:
    """Bound to the label, so that an event cannot be moved, renumbered or renamed without the secret."""
    return keyring.seal(_purpose(at_ms), _encode(details), event_label)


def unseal(keyring: Keyring, event: Event) -> Details | None:
    """None if the event is not as it was written."""
    event_label = label(event.chain, event.number, event.at_ms, event.kind)
    plain = keyring.unseal(_purpose(event.at_ms), event.sealed, event_label, event.at_ms)
    return _decode(plain) if plain else None
