"""Adding, listing and removing connections. A secret goes in, as `read_secret` gave it, and never comes out."""

from dataclasses import dataclass

from sqlmodel import col, select

from approvals.enforcer.policy.model import Policy
from approvals.errors import Conflict, NotFound
from approvals.service.connections.inputs import NewConnection
from approvals.service.connections.sealing import seal_secret
from approvals.service.context import Db, Tx
from approvals.service.events import record_admin
from approvals.service.inputs import invalid
from approvals.service.installation.secret_in_force import locked_keyring
from approvals.service.permissions.access import require_admin
from approvals.service.permissions.callers import Manager
from approvals.store.tables.connections import Connection, Target
from approvals.values.fields import safe_name


@dataclass(frozen=True, slots=True)
class ConnectionView:
    name: str
    target: Target
    environment: str | None
    created_ms: int
    secret_set_ms: int


def add_connection(tx: Tx, manager: Manager, new: NewConnection, secret: str) -> None:
    by, target = require_admin(tx, manager), new.target
    if tx.get_for_update(Connection, new.name):
        raise Conflict(
            "name_taken", f"There is already a connection named {new.name}. Replace its secret, or remove it first."
        )
    tx.add(
        Connection,
        id=new.name,
        target=target,
        sealed_secret=seal_secret(locked_keyring(tx), new.name, target, secret),
        created_ms=tx.now_ms,
        secret_set_ms=tx.now_ms,
        environment=new.environment,
    )
    _record_settings(tx, "connection.added", new, by)


def change_connection(tx: Tx, manager: Manager, changed: NewConnection, secret: str | None) -> None:
    """Only the environment can change without the secret, which would otherwise go wherever an admin pointed it."""
    by, row = require_admin(tx, manager), existing_connection(tx, changed.name)
    if secret is None and changed.target != row.target:
        if changed.target.auth != "none":
            raise invalid({"secret": "must be given again for a new address or way of signing in"})
        secret = ""
    if (changed.target, changed.environment) != (row.target, row.environment):
        row.target, row.environment = changed.target, changed.environment
        _record_settings(tx, "connection.changed", changed, by)
    if secret is not None:
        replace_secret(tx, manager, row.id, secret)


def _record_settings(tx: Tx, kind: str, new: NewConnection, by: str) -> None:
    target = new.target
    details = {"type": target.kind, "address": target.address, "auth": target.auth, "environment": new.environment}
    record_admin(tx, kind, connection=new.name, **details, **target.options, by=by)


def replace_secret(tx: Tx, manager: Manager, name: str, secret: str) -> None:
    by, row = require_admin(tx, manager), existing_connection(tx, name)
    row.sealed_secret, row.secret_set_ms = seal_secret(locked_keyring(tx), row.id, row.target, secret), tx.now_ms
    record_admin(tx, "connection.secret_replaced", connection=row.id, address=row.target.address, by=by)


def remove_connection(tx: Tx, manager: Manager, name: str) -> None:
    by, row = require_admin(tx, manager), existing_connection(tx, name)
    tx.delete(Connection, row.id)
    record_admin(tx, "connection.removed", connection=row.id, by=by)


def get_connection(db: Db, manager: Manager, name: str) -> ConnectionView:
    require_admin(db, manager)
    return connection_view(existing_connection(db, name))


def list_connections(db: Db, manager: Manager) -> list[ConnectionView]:
    require_admin(db, manager)
    return [connection_view(row) for row in db.all(select(Connection).order_by(col(Connection.id)))]


def missing_connection_warnings(db: Db, manager: Manager, policy: Policy) -> list[str]:
    """Only a warning, since a policy is often rolled out before its secrets are."""
    known = {connection.name for connection in list_connections(db, manager)}
    return [
        f'profiles.{name}.connections has "{wanted}", which does not exist yet. Run `approvals connections add`.'
        for name, profile in policy.profiles.items()
        for wanted in profile.connections
        if wanted not in known
    ]


def profiles_by_connection(policy: Policy) -> dict[str, list[str]]:
    listed: dict[str, list[str]] = {}
    for name, profile in policy.profiles.items():
        for connection in profile.connections:
            listed.setdefault(connection, []).append(name)
    return listed


def existing_connection(db: Db, name: str) -> Connection:
    row = db.get_for_update(Connection, name.strip().lower())
    if row is None:
        raise NotFound("unknown_connection", f"There is no connection named {safe_name(name)}.")
    return row


def connection_view(row: Connection) -> ConnectionView:
    return ConnectionView(row.id, row.target, row.environment, row.created_ms, row.secret_set_ms)
