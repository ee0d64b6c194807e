"""The installation's secret, those that it has replaced, and the keys that are derived from them for each purpose."""

import hashlib
import hmac
import os
from collections.abc import Sequence
from functools import lru_cache

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12
# Other servers' clocks, and their transactions that were under way, can be a little ahead of a rotation.
_SLACK_MS = 3_600_000
_canonical = msgspec.json.Encoder(order="sorted").encode


class Retired(msgspec.Struct, forbid_unknown_fields=True):
    """A secret that has been replaced, and the last audit checkpoint that it signed."""

    secret: str
    until_ms: int
    checkpoint: int
    checkpoint_hash: bytes


class Keyring:
    """`retired` is oldest first."""

    def __init__(self, secret: str, retired: Sequence[Retired] = ()) -> None:
        self.secret, self.retired = secret, retired
        self.former = [Keyring(one.secret) for one in retired]
        self._for_proofs = hashlib.blake2b(key=self.derive("digests"), digest_size=16)
        self._for_digests: hashlib.blake2b = (self.former[0] if retired else self)._for_proofs
        self._cipher = lru_cache(maxsize=1024)(lambda purpose: AESGCM(self.derive(purpose)))
        self.fingerprint = self.proof("fingerprint")

    @property
    def id(self) -> str:
        return self.fingerprint[:8]

    def __reduce__(self) -> tuple[object, ...]:
        """For a helper process."""
        return Keyring, (self.secret, self.retired)

    def derive(self, purpose: str) -> bytes:
        return hmac.digest(self.secret.encode(), purpose.encode(), "sha256")

    def digest(self, *values: object) -> str:
        """Tells JSON values apart. It is keyed, so a stored digest cannot be used to guess at a secret in them.

        Its key outlasts a rotation, or no finished write would be recognised again. So it must never admit anyone.
        """
        keyed_hash = self._for_digests.copy()
        keyed_hash.update(_canonical(values))
        return keyed_hash.hexdigest()

    def proof(self, *values: object) -> str:
        """Shows that the present secret vouches for the values, as in a token."""
        keyed_hash = self._for_proofs.copy()
        keyed_hash.update(_canonical(values))
        return keyed_hash.hexdigest()

    def seal(self, purpose: str, plain: bytes, bound_to: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher(purpose).encrypt(nonce, plain, bound_to)

    def unseal(self, purpose: str, sealed: bytes, bound_to: bytes, sealed_ms: int | None = None) -> bytes | None:
        """None if it is not as it was sealed. A retired secret opens only what has a date from before its end."""
        try:
            return self._cipher(purpose).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], bound_to)
        except (InvalidTag, ValueError):
            for former, retired in zip(self.former, self.retired, strict=True):
                was_in_use = sealed_ms is not None and sealed_ms <= retired.until_ms + _SLACK_MS
                if was_in_use and (plain := former.unseal(purpose, sealed, bound_to)) is not None:
                    return plain
            return None
