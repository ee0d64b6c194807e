"""Work that every server in a test's process would repeat with the same result, done once.

A server in a process of its own takes none of these shortcuts, and a bare `Service` still migrates its own database.
"""

import sqlite3
import tempfile
from contextlib import closing
from functools import cache, partial
from pathlib import Path

from flask import Flask
from jinja2 import BytecodeCache
from sqlalchemy import create_engine
from sqlalchemy.util import LRUCache
from werkzeug.routing import Rule
from werkzeug.security import generate_password_hash

from approvals.service.people_and_keys import sign_in
from approvals.store.database import Database
from approvals.store.migrate import migrate
from approvals.testing import TestServer


def take_shortcuts(patch):
    _copy_a_migrated_file(patch)
    _compile_each_url_once(patch)
    _compile_each_query_once(patch)
    patch.setattr(Flask, "jinja_options", {"bytecode_cache": _CompiledTemplates()})
    patch.setattr(sign_in, "generate_password_hash", partial(generate_password_hash, method="scrypt:128:8:1"))


def migrated(url):
    """The URL, once its database has every table and nobody is connected to it."""
    database = Database(url)
    try:
        migrate(database)
    finally:
        database.drop_connections()
    return url


@cache
def _migrated_file():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "approvals.db")
        migrated(f"sqlite:///{path}")
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return path.read_bytes()


def _copy_a_migrated_file(patch):
    start = TestServer.start

    def start_on_a_copy(server):
        folder = Path(server.environ["APPROVALS_DATA_DIR"])
        if not (server.environ.get("APPROVALS_DATABASE_URL") or folder.exists()):
            folder.mkdir(mode=0o700, parents=True)
            (folder / "approvals.db").touch(mode=0o600)
            (folder / "approvals.db").write_bytes(_migrated_file())
        start(server)

    patch.setattr(TestServer, "start", start_on_a_copy)


def _compile_each_url_once(patch):
    """Werkzeug writes and compiles two functions for each route. They take the rule as an argument."""
    compile_builder, builders = Rule._compile_builder, {}

    def builder(rule, append_unknown=True):
        key = (tuple(rule._trace), repr(rule.defaults), append_unknown)
        if key not in builders:
            builders[key] = compile_builder(rule, append_unknown)
        return builders[key]

    patch.setattr(Rule, "_compile_builder", builder)


def _compile_each_query_once(patch):
    queries = _CompiledQueries(2000)

    def engine(url, **options):
        shared = {"compiled_cache": queries} if url.get_backend_name() == "sqlite" else {}
        return create_engine(url, execution_options=shared, **options)

    patch.setattr("approvals.store.database.create_engine", engine)


class _CompiledQueries(LRUCache):
    """A key begins with its engine's own dialect object, and those of SQLite are all alike."""

    def get(self, key, default=None):
        return super().get(key[1:], default)

    def __setitem__(self, key, value):
        super().__setitem__(key[1:], value)


class _CompiledTemplates(BytecodeCache):
    def __init__(self):
        self._code = {}

    def load_bytecode(self, bucket):
        bucket.code = self._code.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket):
        self._code[bucket.key, bucket.checksum] = bucket.code
