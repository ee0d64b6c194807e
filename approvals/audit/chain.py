"""How an event is tied to the one before it."""

import hashlib


def link(previous_hash: bytes, chain: str, number: int, at_ms: int, kind: str, sealed_details: bytes) -> bytes:
    """An event's hash. The first event of a chain has an empty `previous_hash`."""
    return hashlib.sha256(previous_hash + f"{chain}\n{number}\n{at_ms}\n{kind}\n".encode() + sealed_details).digest()
