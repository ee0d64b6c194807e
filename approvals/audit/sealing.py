"""Encrypting an event's details."""

import os
from functools import lru_cache
from typing import Any

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from approvals.enforcer.durations import DAY_MS
from approvals.keyring import Keyring

_NONCE_BYTES = 12
_encode = msgspec.json.Encoder().encode


@lru_cache(maxsize=64)
def _cipher(keyring: Keyring, day: int) -> AESGCM:
    # A key for each day keeps the number of random nonces under one key far below AES-GCM's limit.
    return AESGCM(keyring.derive(f"audit details {day}"))


def seal(keyring: Keyring, at_ms: int, details: dict[str, Any]) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + _cipher(keyring, at_ms // DAY_MS).encrypt(nonce, _encode(details), None)


def unseal(keyring: Keyring, at_ms: int, sealed: bytes) -> dict[str, Any]:
    plain = _cipher(keyring, at_ms // DAY_MS).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
    return msgspec.json.decode(plain, type=dict[str, Any])
