"""What is signed, and with which key: checkpoints, and each export as a whole."""

import hashlib
from collections.abc import Iterable

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from approvals.audit.records import ChainStart, Checkpoint, Details, FormerKey, Head, Start
from approvals.keyring import Keyring

_canonical = msgspec.json.Encoder(order="sorted").encode


class Signer:
    def __init__(self, keyring: Keyring) -> None:
        key = Ed25519PrivateKey.from_private_bytes(keyring.derive("audit signatures"))
        self.sign = key.sign
        self.public_key = key.public_key().public_bytes_raw().hex()

    def checkpoint(self, before: Checkpoint | None, at_ms: int, heads: list[Head]) -> Checkpoint:
        number, previous = (before.number + 1, checkpoint_hash(before)) if before else (1, b"")
        checkpoint = Checkpoint(number, at_ms, previous, heads_hash(heads), self.public_key, b"", heads)
        checkpoint.signature = self.sign(checkpoint_hash(checkpoint))
        return checkpoint


def former_keys(keyring: Keyring) -> list[FormerKey]:
    return [
        FormerKey(Signer(former).public_key, retired.checkpoint, retired.checkpoint_hash)
        for former, retired in zip(keyring.former, keyring.retired, strict=True)
    ]


def key_of_checkpoint(number: int, former: Iterable[FormerKey], public_key: str) -> str:
    return next((one.public_key for one in former if number <= one.checkpoint), public_key)


def is_signed(public_key: str, signature: bytes, digest: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key)).verify(signature, digest)
    except (InvalidSignature, ValueError):
        return False
    return True


def checkpoint_hash(checkpoint: Checkpoint) -> bytes:
    return _hash(_lines("checkpoint", checkpoint.number, checkpoint.at_ms, checkpoint.previous, checkpoint.heads_hash))


def heads_hash(heads: Iterable[Head]) -> bytes:
    return _hash(b"".join(_lines(head.chain, head.events, head.hash) for head in heads))


def details_hash(event_hash: bytes, details: Details) -> bytes:
    return _hash(event_hash + _canonical(details))


class ExportDigest:
    """The digest of a whole export. It covers the events through the heads of their chains."""

    def __init__(self, start: Start) -> None:
        running = hashlib.sha256(_lines("export", start.format, start.at_ms, int(start.details)))
        for former in start.former_keys:
            running.update(_lines(former.public_key, former.checkpoint, former.hash))
        self.add_hash = running.update
        self.digest = running.digest

    def add_chain(self, chain: ChainStart) -> None:
        self.add_hash(_lines(chain.chain, chain.events, chain.hash))


def _lines(*values: str | int | bytes) -> bytes:
    return "".join(f"{value.hex() if isinstance(value, bytes) else value}\n" for value in values).encode()


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
