"""How an event is tied to the one before it."""

import hashlib


def label(chain: str, number: int, at_ms: int, kind: str) -> bytes:
    """The part of an event that is not encrypted."""
    return f"{chain}\n{number}\n{at_ms}\n{kind}\n".encode()


def link(previous_hash: bytes, event_label: bytes, sealed_details: bytes) -> bytes:
    """An event's hash. The first event of a chain has an empty `previous_hash`."""
    return hashlib.sha256(previous_hash + event_label + sealed_details).digest()
