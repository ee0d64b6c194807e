"""A throw-away PostgreSQL server on loopback."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
from psycopg import sql

from tests.ports import free_port

PATIENCE_S = 60


class Postgres:
    """A private server that lives as long as the `with` block.

        with Postgres() as server:
            url = server.create_database()            # postgresql+psycopg://...
            copy = server.create_database(template=url)
            server.stop(immediate=True)               # as in a crash
            server.start()                            # same port, same data

    Commits skip the disk flush unless `durable` is set. `settings` are further server parameters.
    With `follows` it begins as a replica of that server.
    """

    def __init__(self, *, durable: bool = False, follows: "Postgres | None" = None, **settings: object):
        self._follows = follows
        self._settings = {
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "max_connections": 300,
            **({} if durable else {"fsync": "off", "full_page_writes": "off"}),
            **settings,
        }
        self._process: subprocess.Popen | None = None

    @staticmethod
    def available() -> bool:
        return _find_binaries() is not None

    def __enter__(self) -> "Postgres":
        self.binaries = _find_binaries()
        if self.binaries is None:
            raise RuntimeError("PostgreSQL's initdb and postgres programs are not installed.")
        self._home = Path(tempfile.mkdtemp(prefix="approvals-postgres-"))
        try:
            if account := unprivileged():
                os.chown(self._home, account["user"], account["group"])
            self.port = free_port()
            if self._follows:
                self.follow(self._follows)
            else:
                self._run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C")
                self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop(immediate=True)
        shutil.rmtree(self._home)

    def start(self) -> None:
        options = [f"--{name}={value}" for name, value in {**self._settings, "port": self.port}.items()]
        self._process = self._spawn("postgres", "-D", "data", *options)
        deadline = time.monotonic() + PATIENCE_S
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                return self._connect().close()
            except psycopg.OperationalError:
                time.sleep(0.02)
        raise RuntimeError(f"PostgreSQL did not start:\n{self.log()}")

    def stop(self, immediate: bool = False) -> None:
        """Drop every connection and exit. `immediate` skips the checkpoint, so the next start has to recover."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT if immediate else signal.SIGINT)
            self._process.wait(PATIENCE_S)
            self._process = None

    def follow(self, primary: "Postgres") -> None:
        """Starts afresh as a replica, on the same port."""
        self.stop(immediate=True)
        shutil.rmtree(self._home / "data", ignore_errors=True)
        source = f"--dbname=host=127.0.0.1 port={primary.port} user=postgres application_name=replica"
        self._run("pg_basebackup", source, "--write-recovery-conf", "--checkpoint=fast", "--no-manifest")
        self.start()

    def promote(self) -> None:
        assert self.sql("SELECT pg_promote()") == [(True,)]

    @contextmanager
    def frozen(self):
        """Every process of the server is stopped with SIGSTOP, so its connections stay open and say nothing."""
        pids = [self._process.pid]
        os.kill(pids[0], signal.SIGSTOP)
        try:
            pids += map(int, Path(f"/proc/{pids[0]}/task/{pids[0]}/children").read_text().split())
            _signal(pids, signal.SIGSTOP)
            yield
        finally:
            _signal(pids, signal.SIGCONT)

    def sql(self, statement: str) -> list[tuple]:
        with self._connect() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def create_database(self, template: str | None = None) -> str:
        """Return the URL of a new database. `template` is the URL or name of one to copy, with no open connections."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        self._execute("CREATE DATABASE {} TEMPLATE {}", name, _database_name(template or "template0"))
        return f"postgresql+psycopg://postgres@127.0.0.1:{self.port}/{name}"

    def drop_database(self, url: str) -> None:
        self._execute("DROP DATABASE {} WITH (FORCE)", _database_name(url))

    def log(self) -> str:
        return (self._home / "log").read_text(errors="replace")

    def _run(self, program: str, *options: str) -> None:
        if self._spawn(program, *options, "--no-sync", "--pgdata=data").wait(PATIENCE_S):
            raise RuntimeError(f"{program} failed:\n{self.log()}")

    def _spawn(self, program: str, *arguments: str) -> subprocess.Popen:
        with (self._home / "log").open("ab") as log:
            command = [self.binaries / program, *arguments]
            return subprocess.Popen(command, cwd=self._home, stdout=log, stderr=log, **unprivileged())

    def _connect(self) -> psycopg.Connection:
        return psycopg.connect(host="127.0.0.1", port=self.port, user="postgres", dbname="postgres", autocommit=True)

    def _execute(self, statement: str, *names: str) -> None:
        with self._connect() as connection:
            connection.execute(sql.SQL(statement).format(*map(sql.Identifier, names)))


def _signal(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _find_binaries() -> Path | None:
    folders = []
    if initdb := shutil.which("initdb"):
        folders.append(Path(initdb).resolve().parent)
    if pg_config := shutil.which("pg_config"):
        folders.append(Path(subprocess.run([pg_config, "--bindir"], capture_output=True, text=True).stdout.strip()))
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return next((f for f in folders if (f / "initdb").is_file() and (f / "postgres").is_file()), None)


def unprivileged() -> dict:
    """PostgreSQL and PgBouncer refuse to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _database_name(url_or_name: str) -> str:
    return url_or_name.rpartition("/")[2]
