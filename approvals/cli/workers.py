"""More server processes on one listening socket. They share the database, and what they have counted."""

import logging
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait

from approvals.errors import Refusal, SetupError
from approvals.server.assembly import Server
from approvals.service.counters import Counters

_RESTART_PAUSE_SECONDS = 1

log = logging.getLogger(__name__)


@contextmanager
def extra_workers(server: Server, count: int, prepare: Callable[[], None]) -> Iterator[None]:
    """Keeps `count` more processes serving beside `server`. Each calls `prepare` first, and ends when this one does."""
    if count and server.service.store.database.is_sqlite:
        raise SetupError("SQLite serves one process: leave out --workers, or set APPROVALS_DATABASE_URL to PostgreSQL")
    # Closing the sending end, as the system does even on SIGKILL, tells every worker to stop.
    lifeline, sending_end = multiprocessing.Pipe(duplex=False)
    server.when_stopping(sending_end.close)
    with server.listener.dup() as listener:
        arguments = (prepare, dict(server.service.context.environ), listener, lifeline)
        supervisors = [
            threading.Thread(target=_keep_alive, args=((*arguments, counters), lifeline))
            for counters in server.service.counters.share(count)
        ]
        for supervisor in supervisors:
            supervisor.start()
        try:
            yield
        finally:
            sending_end.close()
            for supervisor in supervisors:
                supervisor.join()


def _keep_alive(arguments: tuple[object, ...], lifeline: Connection) -> None:
    while True:
        worker = multiprocessing.get_context("spawn").Process(target=_work, args=arguments)
        worker.start()
        worker.join()
        if wait([lifeline], _RESTART_PAUSE_SECONDS):
            return
        log.error("Worker %s ended with code %s, and is started again", worker.pid, worker.exitcode)


def _work(
    prepare: Callable[[], None],
    environ: Mapping[str, str],
    listener: socket.socket,
    lifeline: Connection,
    counters: Counters,
) -> None:
    def stop_with_the_first_process() -> None:
        wait([lifeline])
        os.kill(os.getpid(), signal.SIGTERM)

    prepare()
    threading.Thread(target=stop_with_the_first_process, daemon=True).start()
    try:
        Server(environ, listener=listener, counters=counters).run()
    except (Refusal, SetupError) as error:
        raise SystemExit(f"Error: {error}") from None
