"""Setting up a process that serves until it is told to stop."""

import gc
import logging
import signal
import sys
import threading
import time
from contextlib import suppress

import click

from approvals.server.logs import JsonFormatter, TextFormatter

_ENOUGH_OPEN_FILES = 65_536
_FULL_COLLECTION_SECONDS = 300


def _host(context: click.Context, option: click.Parameter, typed: str) -> str:
    """To a socket a blank host means every interface, which `--host "$UNSET"` must not open."""
    host = typed.strip().removeprefix("[").removesuffix("]")
    if not host or not host.isascii():
        raise click.ClickException("--host must be an address, such as 127.0.0.1, or 0.0.0.0 for every interface")
    return host


host_option = click.option(
    "--host", default="127.0.0.1", show_default=True, callback=_host, help="The address to listen on."
)


def log_to_stderr(level: int = logging.INFO, log_format: str = "text") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if log_format == "json" else TextFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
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


def collect_garbage_seldom() -> None:
    """Nothing is served during a collection, and a full one takes longer the more agents are waiting.

    So new objects are collected a few at a time, and the old ones by the clock, never because a crowd has arrived.
    """

    def collect_all() -> None:
        while True:
            time.sleep(_FULL_COLLECTION_SECONDS)
            gc.collect()

    gc.freeze()
    gc.set_threshold(2000, 0, 2**31 - 1)
    threading.Thread(target=collect_all, name="approvals-garbage", daemon=True).start()


def stop_quietly_on_signals() -> None:
    """Uvicorn raises the signal again once it has drained. By default that would end the process before clean-up."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
