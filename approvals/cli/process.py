"""Setting up a process that serves until it is told to stop."""

import logging
import signal
import sys
from contextlib import suppress

_ENOUGH_OPEN_FILES = 65_536


def log_to_stderr(level: int = logging.INFO) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("approvals").setLevel(level)


def raise_open_files_limit() -> None:
    """Each waiting agent holds a socket, and the usual soft limit is 1,024 or less."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = _ENOUGH_OPEN_FILES if hard == resource.RLIM_INFINITY else hard
        # macOS has a ceiling of its own, below the hard limit that it reports.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


def stop_quietly_on_signals() -> None:
    """Uvicorn raises the signal again once it has drained. By default that would end the process before clean-up."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
