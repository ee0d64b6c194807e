"""Real servers in processes of their own, on one database, with a wall clock that can be stepped."""

import logging
import multiprocessing
import os
import sqlite3
import threading
import time
from contextlib import closing, contextmanager

import psycopg

PATIENCE_S = 90

# A fork of a process that has already imported the server starts in a fraction of the time.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["approvals.cli.process", "approvals.server.assembly", "sqlalchemy.dialects.postgresql.psycopg", __name__]
)


class WallClock:
    """The servers' wall clock: this machine's, plus an offset that they all read."""

    def __init__(self):
        self.offset_ms = processes.RawValue("q", 0)
        self.offsets_ms = [0]

    def step(self, by_ms):
        self.offsets_ms.append(self.offsets_ms[-1] + by_ms)
        self.offset_ms.value = self.offsets_ms[-1]

    def watch(self):
        """A function that gives a time before which the clock has not stood since now."""
        # A step is listed just before it takes effect, so the offset before it counts too.
        began_ms, first, in_force_ms = time.time_ns() // 10**6, len(self.offsets_ms) - 1, self.offset_ms.value
        return lambda: began_ms + min(in_force_ms, *self.offsets_ms[first:])


class Node:
    """One server. `life` is its process id and port, or None while it is down."""

    def __init__(self, environ, wall_clock, log_path):
        self._arguments = (environ, wall_clock.offset_ms, log_path)
        self._process = self.life = None

    def start(self):
        hear, tell = processes.Pipe(duplex=False)
        self._process = processes.Process(target=_serve, args=(*self._arguments, tell), daemon=True)
        self._process.start()
        tell.close()
        with hear:
            assert hear.poll(PATIENCE_S), "the server did not start"
            self.life = (self._process.pid, hear.recv())

    def kill(self):
        self.life = None
        if self._process:
            self._process.kill()
            self._process.join()
            self._process = None


def _serve(environ, offset_ms, log_path, tell):
    from approvals.cli.process import collect_garbage_seldom
    from approvals.clock import Clock
    from approvals.server.assembly import Server

    logging.basicConfig(filename=log_path, level=logging.WARNING, format="%(asctime)s %(process)d %(message)s")
    server = Server(environ, port=0, clock=Clock(lambda: time.time_ns() + offset_ms.value * 10**6))
    threading.Thread(target=_end_with_parent, daemon=True).start()
    collect_garbage_seldom()  # As `approvals serve` does.
    tell.send(server.port)
    server.run()


def _end_with_parent():
    multiprocessing.parent_process().join()
    os._exit(1)


@contextmanager
def connect(environ):
    """A plain connection to the servers' database."""
    url = environ.get("APPROVALS_DATABASE_URL")
    path = f"{environ['APPROVALS_DATA_DIR']}/approvals.db"
    with closing(psycopg.connect(url) if url else sqlite3.connect(path)) as connection:
        yield connection
        connection.commit()
