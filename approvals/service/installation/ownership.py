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
from approvals.service.policy_file import PolicyFile
from approvals.settings import Settings, load_settings
from approvals.store.backup_file import LABEL
from approvals.store.database import Database
from approvals.store.database_url import parse_url
from approvals.store.migrate import require_current
from approvals.store.store import Store
from approvals.store.tables.installation import Fact

MOVED = "moved"
_SECRET = "secret"


def claim_database(tx: Tx) -> str | None:
    """A new database takes this installation's secret. Returns why it must not be used, or None."""
    if tx.get_for_update(Fact, _SECRET) is None:
        tx.add(Fact, id=_SECRET, value=_fingerprint(tx))
    return _fault(tx)


def _fingerprint(db: Db) -> str:
    return db.context.keyring.digest("fingerprint")


def _fault(db: Db) -> str | None:
    if db.get(Fact, LABEL):
        return "this file is a backup: put it into an empty database with `approvals db restore`"
    if moved := db.get(Fact, MOVED):
        return f"this SQLite database was moved to {moved.value}: set APPROVALS_DATABASE_URL to that database"
    # Under another secret no stored digest would match, and finished writes could be repeated.
    if (known := db.get(Fact, _SECRET)) and known.value != _fingerprint(db):
        return "this database was set up with another secret: set APPROVALS_SECRET_KEY to it, or restore secret.key"
    return None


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
        # Opening it in earnest names the cause.
        return True


def _has_tables(database: Database) -> bool:
    try:
        return inspect(database.engine).has_table(str(Fact.__tablename__))
    finally:
        database.engine.dispose()


def present_secret(settings: Settings) -> str | None:
    if settings.secret_key:
        return settings.secret_key.get_secret_value()
    return settings.secret_file.read_text().strip() if settings.secret_file.exists() else None


@contextmanager
def open_as_it_is(environ: Mapping[str, str]) -> Iterator[Store[Context]]:
    """Unlike a `Service`, it creates no folder, database or secret, and migrates nothing. It has the shipped policy."""
    settings, policy_file = load_settings(Settings, environ), PolicyFile(DEFAULT_POLICY)
    try:
        database = Database(settings.database, direct_url=settings.direct_database, create=False)
        secret = present_secret(settings)
    except OSError as error:
        raise SetupError(f"cannot use {error.filename}: {error.strerror}") from None
    try:
        require_current(database)
        if secret is None:
            raise SetupError(f"the secret is missing: set APPROVALS_SECRET_KEY, or restore {settings.secret_file}")
        with closing(Store(database, None, Context(environ, settings, Keyring(secret), policy_file))) as store:
            with store.reading() as db:
                if fault := _fault(db):
                    raise SetupError(fault)
            yield store
    finally:
        database.engine.dispose()
