"""Hands a hook event to a standby process, which has the client loaded and connected. See `standby.py`.

Claude Code waits for this around each tool call. So it also runs as a script, and imports only what is built into
Python: `os` alone would add a sixth to its time, and `socket` would double it.
"""

import _socket
import posix
import sys

READY = b"+"
_READY_WITHIN_S = 1
_SETTINGS = (b"APPROVALS_", b"CLAUDE_PROJECT_DIR", b"HOME", b"PYTHON", b"SSL_", b"XDG_STATE_HOME")


def identity(options: list[str]) -> bytes:
    """All that an answer depends on, apart from the event. A container has another root, and an upgrade a new file."""
    variables = sorted(pair for pair in posix.environ.items() if pair[0].startswith(_SETTINGS))
    root, own = posix.stat("/"), posix.stat(__file__)
    return repr((options, variables, root.st_dev, root.st_ino, own.st_ino, own.st_mtime_ns)).encode() + b"\n"


def sockets_folder(identity: bytes) -> bytes | None:
    """None unless Claude Code runs this, for a user who could change it anyway. Others must not get to answer."""
    home = posix.environ.get(b"HOME")
    if not (home and b"CLAUDE_PROJECT_DIR" in posix.environ and posix.access(__file__, posix.W_OK)):
        return None
    state = posix.environ.get(b"XDG_STATE_HOME") or home + b"/.local/state"
    return b"%b/approvals/standby/%x" % (state, int.from_bytes(identity) % (2**64 - 59))


def forward(options: list[str]) -> None:
    """Ends the process with the answer. If it returns, no standby was free, and standard input has not been read."""
    own = identity(options)
    standby = _free_standby(own)
    if standby is None:
        return
    event, answer = sys.stdin.buffer.read(), b""
    standby.settimeout(None)
    try:
        standby.sendall(b"%d\n%b" % (len(event), event))
        while not answer.endswith(b"\n") and (part := standby.recv(65536)):
            answer += part
    except OSError:
        pass
    if not answer.endswith(b"\n"):
        print("The approvals hook's standby process ended without an answer.", file=sys.stderr)
        sys.exit(2)  # On any other status, Claude Code would run the tool.
    sys.stdout.buffer.write(answer)
    sys.stdout.buffer.flush()
    posix._exit(0)


def _free_standby(own: bytes) -> _socket.socket | None:
    folder = sockets_folder(own)
    if folder is None:
        return None
    try:
        started_in = posix.getcwd()
        if posix.stat(folder).st_uid != posix.getuid():
            return None
        posix.chdir(folder)  # A socket's whole path may be too long to connect to.
    except OSError:
        return None
    try:
        return next(filter(None, (_connect(name, own) for name in sorted(posix.listdir()))), None)
    finally:
        posix.chdir(started_in)


def _connect(name: str, own: bytes) -> _socket.socket | None:
    standby = _socket.socket(_socket.AF_UNIX)
    standby.settimeout(_READY_WITHIN_S)
    try:
        standby.connect(name)
        standby.sendall(own)
        if standby.recv(1) == READY:
            return standby
    except (ConnectionRefusedError, TimeoutError):
        try:  # noqa: SIM105
            posix.unlink(name)  # Its process was killed, or is stuck.
        except OSError:
            pass
    except OSError:
        pass  # Another event has taken it.
    standby.close()
    return None


if __name__ == "__main__":
    forward(sys.argv[1:])
    sys.exit(1)
