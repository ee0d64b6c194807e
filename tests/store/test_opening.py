import os
import stat
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text

from approvals.errors import SetupError
from approvals.service.service import Service
from approvals.store.tables import all_tables

pytestmark = pytest.mark.both_databases


@pytest.fixture
def environ(database, tmp_path):
    return database | {"APPROVALS_DATA_DIR": str(tmp_path / "data")}


def test_the_migrations_make_exactly_the_tables_of_the_code(environ):
    with Service(environ) as service, service.store.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), all_tables()) == []


def test_the_data_folder_is_private_whatever_the_umask(environ):
    folder, umask = Path(environ["APPROVALS_DATA_DIR"]), os.umask(0)
    try:
        with Service(environ):
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())}
    finally:
        os.umask(umask)

    assert (modes.pop("data"), set(modes.values())) == (0o700, {0o600})


def test_another_secret_is_refused_and_the_right_one_still_works(environ):
    Service(environ).close()
    with pytest.raises(SetupError, match="another secret"):
        Service(environ | {"APPROVALS_SECRET_KEY": "not the secret it began with"})
    Service(environ).close()


def test_a_newer_format_is_refused(environ):
    with Service(environ) as service:
        service.write(lambda tx: tx.execute(text("UPDATE alembic_version SET version_num = '9999'")))

    with pytest.raises(SetupError, match="format 9999, from a newer release"):
        Service(environ)
