"""Encrypting an event's details."""

import os
from functools import lru_cache

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from approvals.audit.chain import label
from approvals.audit.records import Details, Event
from approvals.keyring import Keyring
from approvals.values.durations import DAY_MS

_NONCE_BYTES = 12
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Details).decode


@lru_cache(maxsize=64)
def _cipher(keyring: Keyring, day: int) -> AESGCM:
    # A key for each day keeps the number of random nonces under one key far below AES-GCM's limit.
    return AESGCM(keyring.derive(f"audit details {day}"))


def encrypt(cipher: AESGCM, plain: bytes, bound_to: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + cipher.encrypt(nonce, plain, bound_to)


def decrypt(cipher: AESGCM, sealed: bytes, bound_to: bytes) -> bytes | None:
    try:
        return cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], bound_to)
    except (InvalidTag, ValueError):
        return None


def seal(keyring: Keyring, at_ms: int, event_label: bytes, details: Details) -> bytes:
    """Bound to the label, so that an event cannot be moved, renumbered or renamed without the secret."""
    return encrypt(_cipher(keyring, at_ms // DAY_MS), _encode(details), event_label)


def unseal(keyring: Keyring, event: Event) -> Details | None:
    """None if the event is not as it was written."""
    event_label = label(event.chain, event.number, event.at_ms, event.kind)
    plain = decrypt(_cipher(keyring, event.at_ms // DAY_MS), event.sealed, event_label)
    return _decode(plain) if plain else None
