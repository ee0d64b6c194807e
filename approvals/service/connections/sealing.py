"""Encrypting a connection's secret, so that it opens only for the address that it was given for."""

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from approvals.audit.sealing import decrypt, encrypt
from approvals.errors import ServerFault
from approvals.keyring import Keyring
from approvals.store.tables.connections import Connection, Target


def seal_secret(keyring: Keyring, name: str, target: Target, secret: str) -> bytes:
    return encrypt(_cipher(keyring), secret.encode(), _bound_to(name, target))


def unseal_secret(keyring: Keyring, row: Connection) -> str:
    if secret := decrypt(_cipher(keyring), row.sealed_secret, _bound_to(row.id, row.target)):
        return secret.decode()
    raise ServerFault(
        "connection_altered",
        f"The secret of {row.id} was not given for its present address. An admin must add the connection again.",
    )


def _cipher(keyring: Keyring) -> AESGCM:
    return AESGCM(keyring.derive("connection secrets"))


def _bound_to(name: str, target: Target) -> bytes:
    return msgspec.json.encode([name, target.kind, target.address, target.auth, sorted(target.options.items())])
