"""Backing up an installation, and bringing a backup back into an empty one."""

import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import delete
from sqlmodel import col

from approvals.errors import SetupError
from approvals.service.auditing.check import check_log
from approvals.service.context import Tx
from approvals.service.events import record_admin
from approvals.service.installation.ownership import open_as_it_is
from approvals.service.installation.secret_files import present_secret, read_or_create_secret
from approvals.service.permissions.callers import CONSOLE
from approvals.service.permissions.tokens import API_PURPOSE
from approvals.service.runs.cancel import cancel_live_runs
from approvals.service.service import Service
from approvals.settings import Settings, load_settings
from approvals.store.backup_file import Label, take_label, write_backup
from approvals.store.copying import copy_tables, filling
from approvals.store.database import Database
from approvals.store.tables.people import UserToken


@dataclass(frozen=True)
class Restored:
    backup_ms: int
    rows: int
    cancelled_runs: int
    audit_flaws: list[str]


def back_up(environ: Mapping[str, str], path: Path, *, with_secret: bool) -> int:
    """Returns how many rows it holds."""
    with open_as_it_is(environ) as store:
        with store.reading() as db:
            secret = db.context.keyring.secret if with_secret else None
        return write_backup(store.database, path, Label(store.clock.now_ms(), secret))


def restore(environ: Mapping[str, str], path: Path, *, despite_flaws: bool) -> Restored:
    """All or nothing: a scratch copy is checked, migrated and made safe, and only then copied into place."""
    settings = load_settings(Settings, environ)
    with tempfile.TemporaryDirectory(prefix="approvals-restore-") as folder:
        label = take_label(shutil.copyfile(path, Path(folder, "approvals.db")))
        secret = _secret_for(label, settings)
        with Service({"APPROVALS_DATA_DIR": folder, "APPROVALS_SECRET_KEY": secret}) as scratch:
            flaws = scratch.read(check_log).flaws
            if flaws and not despite_flaws:
                raise SetupError(f"the backup's audit log is flawed: {flaws[0]}. Use another, or --despite-flaws")
            cancelled = scratch.write(_end_what_was_live, label.at_ms)
            return Restored(label.at_ms, _put_in_place(scratch.store.database, settings, secret), cancelled, flaws)


def _secret_for(label: Label, settings: Settings) -> str:
    present = present_secret(settings)
    if present and label.secret and present != label.secret:
        mend = "unset APPROVALS_SECRET_KEY" if settings.secret_key else f"move {settings.secret_file} away"
        raise SetupError(f"the backup has another secret than this installation: {mend}, or use a new data folder")
    if secret := present or label.secret:
        return secret
    raise SetupError("the backup was made without its secret: set APPROVALS_SECRET_KEY to it")


def _end_what_was_live(tx: Tx, backup_ms: int) -> int:
    """Since the backup, a budget may have been spent, an approval claimed and a link used. None may serve twice."""
    cancelled = cancel_live_runs(tx, CONSOLE)
    tx.execute(delete(UserToken).where(col(UserToken.purpose) != API_PURPOSE))
    record_admin(tx, "database.restored", backup_ms=backup_ms, cancelled=cancelled, by=CONSOLE)
    return cancelled


def _put_in_place(scratch: Database, settings: Settings, secret: str) -> int:
    settings.make_data_dir()
    with filling(Database(settings.database)) as target, scratch.begun(scratch.dialect.begin_read) as source:
        rows = copy_tables(source, target)
        if not settings.secret_key:
            read_or_create_secret(settings.secret_file, secret)
    return rows
