"""Replacing the secret while the servers run. The new one is on disk before the database names it."""

from contextlib import suppress

from sqlalchemy import delete, func
from sqlmodel import col, select

from approvals.audit.signing import checkpoint_hash
from approvals.errors import ServerFault, SetupError
from approvals.keyring import Keyring, Retired
from approvals.service.auditing.checkpoint import lock_checkpoints, make_checkpoint
from approvals.service.auditing.rows import HEAD_TABLES, latest_checkpoint
from approvals.service.connections.sealing import seal_secret, unseal_secret
from approvals.service.context import Db, Tx
from approvals.service.events import record_admin
from approvals.service.installation.secret_files import next_secret, read_or_create_secret, sync_folder
from approvals.service.installation.secret_in_force import SECRET, put_in_force
from approvals.service.permissions.callers import CONSOLE
from approvals.service.permissions.tokens import API_PURPOSE
from approvals.service.service import Service
from approvals.store.tables.connections import Connection
from approvals.store.tables.installation import Fact
from approvals.store.tables.people import UserToken


def rotate_secret(service: Service) -> Keyring:
    """Run again after a crash, it finishes the rotation that was begun."""
    settings, old = service.context.settings, service.context.keyring
    is_in_files = not (settings.secret_key or settings.next_secret_key)
    secret = read_or_create_secret(settings.next_secret_file) if is_in_files else next_secret(settings)
    if not secret or (secret == old.secret and not (is_in_files and old.retired)):
        where = "secret.key.next" if is_in_files else "APPROVALS_NEXT_SECRET_KEY"
        raise SetupError(f"put a new secret in {where}, for every server and for this command, and run it again")
    if any(secret == one.secret for one in old.retired):
        raise SetupError("the next secret has been in use before: make a new one")
    if secret != old.secret:
        service.write(_replace, old, secret, service.read(_latest_event_ms))
    if is_in_files:
        settings.next_secret_file.replace(settings.secret_file)
        sync_folder(settings.data_dir)
    # The new key's first checkpoint vouches for all that the old one signed.
    make_checkpoint(service)
    return service.context.keyring


def _latest_event_ms(db: Db) -> int:
    """A clock that was ahead may have dated events later than now, and the old secret must go on opening those."""
    return max(db.execute(select(func.max(table.last_event_ms))).scalar() or 0 for table in HEAD_TABLES)


def _replace(tx: Tx, old: Keyring, secret: str, latest_event_ms: int) -> None:
    lock_checkpoints(tx)
    if tx.require_for_update(Fact, SECRET).value != old.fingerprint:
        raise SetupError("another rotation got there first, so this one did nothing")
    last = latest_checkpoint(tx)
    until_ms = max(tx.now_ms, latest_event_ms)
    retired = Retired(old.secret, until_ms, last.number if last else 0, checkpoint_hash(last) if last else b"")
    new = Keyring(secret, [*old.retired, retired])
    for name in tx.execute(select(Connection.id)).scalars().all():
        row = tx.require_for_update(Connection, name)
        # One that has been altered stays as it is, and goes on being refused.
        with suppress(ServerFault):
            row.sealed_secret = seal_secret(new, row.id, row.target, unseal_secret(old, row))
    tx.execute(delete(UserToken).where(col(UserToken.purpose) != API_PURPOSE))
    put_in_force(tx, new)
    record_admin(tx, "secret.rotated", old=old.id, new=new.id, by=CONSOLE)
