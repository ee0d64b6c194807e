"""Whether a database is this installation's to serve, and opening it without changing it."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import inspect
from sqlalchemy.exc import DBAPIError

from approvals.errors import SetupError
from approvals.keyring import Keyring
from approvals.resources import DEFAULT_POLICY
from approvals.service.context import Context, Db, Tx
from approvals.service.installation.secret_in_force import SECRET, find_keyring, put_in_force
from approvals.service.policy_file import PolicyFile
from approvals.settings import Settings, load_settings
from approvals.store.backup_file import LABEL
from approvals.store.database import Database
from approvals.store.database_url import parse_url
from approvals.store.migrate import require_current
from approvals.store.store import Store
from approvals.store.tables.installation import Fact

MOVED = "moved"


def claim_database(tx: Tx) -> None:
    """A new database takes this installation's secret."""
    is_new = tx.get_for_update(Fact, SECRET) is None
    _open(tx)
    if is_new:
        put_in_force(tx, tx.context.keyring)


def _open(db: Db) -> None:
    if db.get(Fact, LABEL):
        raise SetupError("this file is a backup: put it into an empty database with `approvals db restore`")
    if moved := db.get(Fact, MOVED):
        raise SetupError(
            f"this SQLite database was moved to {moved.value}: set APPROVALS_DATABASE_URL to that database"
        )
    db.context.keyring = find_keyring(db)


def database_place(settings: Settings) -> str:
    """Its file, or its URL with no password."""
    url = parse_url(settings.database)
    return str(url.database if url.get_backend_name() == "sqlite" else url.set(query={}))


def has_database(settings: Settings) -> bool:
    """Whether one was ever set up there. Looking creates nothing."""
    try:
        if settings.database.startswith("sqlite:///"):
            return Path(database_place(settings)).exists()
        return _has_tables(Database(settings.database, create=False))
    except (OSError, DBAPIError):
        # The caller then opens the database, and gets an error that names the cause.
        return True


def _has_tables(database: Database) -> bool:
    try:
        return inspect(database.engine).has_table(str(Fact.__tablename__))
    finally:
        database.engine.dispose()


@contextmanager
def open_as_it_is(environ: Mapping[str, str]) -> Iterator[Store[Context]]:
    """Unlike a `Service`, it creates no folder, database or secret, and migrates nothing. It has the shipped policy."""
    settings, policy_file = load_settings(Settings, environ), PolicyFile(DEFAULT_POLICY)
    try:
        database = Database(settings.database, direct_url=settings.direct_database, create=False)
    except OSError as error:
        raise SetupError(f"cannot use {error.filename}: {error.strerror}") from None
    try:
        require_current(database)
        with closing(Store(database, None, Context(environ, settings, Keyring(""), policy_file))) as store:
            with store.reading() as db:
                _open(db)
            yield store
    finally:
        database.engine.dispose()
