"""The installation's one secret, and the keys that are derived from it."""

import hashlib
import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec

_canonical = msgspec.json.Encoder(order="sorted").encode


class Keyring:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        self._keyed_hash = hashlib.blake2b(key=self.derive("digests"), digest_size=16)

    def __reduce__(self) -> tuple[object, ...]:
        """For a helper process."""
        return Keyring, (self._secret.decode(),)

    def derive(self, purpose: str) -> bytes:
        return hmac.digest(self._secret, purpose.encode(), "sha256")

    def digest(self, *values: object) -> str:
        """Tells JSON values apart. It is keyed, so a stored digest cannot be used to guess at a secret in them."""
        keyed_hash = self._keyed_hash.copy()
        keyed_hash.update(_canonical(values))
        return keyed_hash.hexdigest()


def read_or_create_secret(path: Path, secret: str | None = None) -> str:
    if not path.exists():
        # Linked into place whole, so that two commands started together agree on one secret.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write((secret or secrets.token_urlsafe(32)) + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            path.hardlink_to(draft.name)
    return path.read_text().strip()
