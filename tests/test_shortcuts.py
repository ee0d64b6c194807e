"""What `tests/shortcuts.py` replaces is still as it should be."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from approvals.service.service import Service


def test_a_test_server_has_the_tables_of_a_new_installation(server, tmp_path):
    def schema(folder):
        with closing(sqlite3.connect(Path(folder, "approvals.db"))) as connection:
            return set(connection.execute("SELECT type, name, tbl_name FROM sqlite_master"))

    with Service({"APPROVALS_DATA_DIR": str(tmp_path)}):
        assert schema(server.environ["APPROVALS_DATA_DIR"]) == schema(tmp_path)


def test_outside_the_tests_a_password_is_slow_to_hash():
    code = "from approvals.service.people_and_keys.sign_in import _hash; print(_hash('a password'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).startswith("scrypt:32768:8:1$")
