"""Bringing a database up to this release's format."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from approvals.errors import SetupError
from approvals.store.database import Database

_MIGRATION_LOCK = 0x617070726F76


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config


def migrate(database: Database) -> None:
    """All or nothing, and safe when several processes start together."""
    with _opened(database) as connection:
        config = alembic_config(connection)
        if _is_current(config, connection):
            return
        connection.exec_driver_sql(database.dialect.begin_long_write)
        if not database.is_sqlite:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        command.upgrade(config, "head")
        connection.exec_driver_sql("COMMIT")


def require_current(database: Database) -> None:
    """For commands that must change nothing by looking."""
    with _opened(database) as connection:
        if not _is_current(alembic_config(connection), connection):
            raise SetupError(
                f"the database at {database.url.set(query={})} is empty or from an older release: "
                "start the server once to set it up"
            )


@contextmanager
def _opened(database: Database) -> Iterator[Connection]:
    try:
        with database.engine.connect() as connection:
            yield connection
    except DBAPIError as error:
        cause = " ".join(str(error.orig).split())
        raise SetupError(f"cannot open the database at {database.url.set(query={})}: {cause}") from None


def _is_current(config: Config, connection: Connection) -> bool:
    scripts = ScriptDirectory.from_config(config)
    stored = MigrationContext.configure(connection).get_current_revision()
    if stored and stored not in {script.revision for script in scripts.walk_revisions()}:
        raise SetupError(f"the database has format {stored}, from a newer release: upgrade approvals to open it")
    return stored == scripts.get_current_head()
