"""Encrypting a connection's secret, so that it opens only for the address that it was given for."""

import msgspec

from approvals.errors import ServerFault
from approvals.keyring import Keyring
from approvals.store.tables.connections import Connection, Target

_PURPOSE = "connection secrets"


def seal_secret(keyring: Keyring, name: str, target: Target, secret: str) -> bytes:
    return keyring.seal(_PURPOSE, secret.encode(), _bound_to(name, target))


def unseal_secret(keyring: Keyring, row: Connection) -> str:
    if (secret := keyring.unseal(_PURPOSE, row.sealed_secret, _bound_to(row.id, row.target))) is not None:
        return secret.decode()
    raise ServerFault(
        "connection_altered",
        f"The secret of {row.id} was not given for its present address. An admin must add the connection again.",
    )


def _bound_to(name: str, target: Target) -> bytes:
    return msgspec.json.encode([name, target.kind, target.address, target.auth, sorted(target.options.items())])
