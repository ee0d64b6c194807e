"""Standby processes, which spare Claude Code's hook the time that it takes to load the client and connect.

A hook that finds none free answers by itself and starts one. Each answers one event at a time, by the same code, and
keeps nothing but its connection: any of them may be killed. It is free while its socket is in the folder.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import chdir, suppress
from pathlib import Path

from approvals.adapters.claude_code.forward import READY, identity, sockets_folder

IDLE_S = 600
_MOST_FREE = 4
# The longest that a standby goes on after it has been dismissed, or waits for a hook that has connected to speak.
_LOOK_AGAIN_S = 2


def start(options: list[str]) -> None:
    """The socket is opened here, so that the next event waits for this standby and does not start another."""
    if (folder := _folder(options)) is None:
        return
    command, quiet = [sys.executable, "-P", "-m", "approvals", "hook", "--standby", *options], subprocess.DEVNULL
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with chdir(folder):
            listener = _listen(os.urandom(8).hex())
        if listener:
            with listener:
                subprocess.Popen(command, stdin=listener.fileno(), stdout=quiet, stderr=quiet, start_new_session=True)


def dismiss(options: list[str]) -> None:
    """Ends every standby that has these options. Another session that shared them starts its own."""
    if folder := _folder(options):
        shutil.rmtree(folder, ignore_errors=True)


class Caller:
    """A hook process that has handed over its event. If it ends unanswered, this process gets its SIGTERM."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._answered = False

    def read(self) -> bytes:
        self._connection.settimeout(None)
        with self._connection.makefile("rb") as stream:
            event = stream.read(int(stream.readline()))
        threading.Thread(target=self._watch, daemon=True).start()
        return event

    def _watch(self) -> None:
        with suppress(OSError):
            self._connection.recv(1)
        if not self._answered:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    def write(self, answer: bytes) -> None:
        self._answered = True
        with suppress(OSError):
            self._connection.sendall(answer)


def callers(options: list[str]) -> Iterator[Caller]:
    """For a process that `start` has started. It ends once it is dismissed, idle or one too many."""
    own, folder = identity(options), _folder(options)
    if folder is None:
        return
    with suppress(OSError):
        os.chdir(folder)
        listener: socket.socket | None = socket.socket(fileno=0)
        while listener:
            name = listener.getsockname()
            with _accept(listener, Path(name)) as connection:
                if _greet(connection, own):
                    yield Caller(connection)
            listener = _listen(name)
    with suppress(OSError):
        folder.rmdir()


def _folder(options: list[str]) -> Path | None:
    folder = sockets_folder(identity(options))
    return Path(os.fsdecode(folder)) if folder else None


def _listen(name: str) -> socket.socket | None:
    if len(list(Path().iterdir())) >= _MOST_FREE:
        return None
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(name)
    listener.listen()
    return listener


def _accept(listener: socket.socket, path: Path) -> socket.socket:
    """Closing the listener sends any other hook that is waiting on to the next standby."""
    listener.settimeout(_LOOK_AGAIN_S)
    with listener:
        try:
            for _ in range(IDLE_S // _LOOK_AGAIN_S):
                path.stat()
                with suppress(TimeoutError):
                    return listener.accept()[0]
            raise TimeoutError
        finally:
            path.unlink()


def _greet(connection: socket.socket, own: bytes) -> bool:
    """A folder's name is only a checksum, so the hook's identity is compared whole."""
    connection.settimeout(_LOOK_AGAIN_S)
    with suppress(OSError), connection.makefile("rb") as stream:
        if stream.readline(len(own)) == own:
            connection.sendall(READY)
            return True
    return False
