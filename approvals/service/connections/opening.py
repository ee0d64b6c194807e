"""A connection with its secret in clear, for the code that makes the call."""

from dataclasses import dataclass, field

from approvals.errors import Conflict
from approvals.service.connections.manage import existing_connection
from approvals.service.connections.sealing import unseal_secret
from approvals.service.context import Db, Tx
from approvals.service.events import record_admin
from approvals.service.permissions.access import require_admin
from approvals.service.permissions.callers import Manager
from approvals.store.tables.connections import Connection, Target


class ConnectionChanged(Conflict):
    """The caller must open the connection again."""


@dataclass(frozen=True, slots=True)
class OpenConnection:
    name: str
    target: Target
    environment: str | None
    # As `read_secret` gave it.
    secret: str = field(repr=False)
    sealed_secret: bytes = field(repr=False)


def open_connection(db: Db, name: str) -> OpenConnection:
    row = existing_connection(db, name)
    return OpenConnection(
        row.id, row.target, row.environment, unseal_secret(db.context.keyring, row), row.sealed_secret
    )


def open_for_check(tx: Tx, manager: Manager, name: str) -> OpenConnection:
    """A check is a use of the secret, so it is recorded too."""
    by, connection = require_admin(tx, manager), open_connection(tx, name)
    record_admin(tx, "connection.checked", connection=connection.name, address=connection.target.address, by=by)
    return connection


def require_unchanged(db: Db, connection: OpenConnection) -> None:
    """A server keeps connections open. Each decision checks, so that a removal or a new secret counts at once."""
    row = db.get(Connection, connection.name)
    if row is None or (row.sealed_secret, row.environment) != (connection.sealed_secret, connection.environment):
        raise ConnectionChanged("connection_changed", f"The connection {connection.name} has just changed. Try again.")
