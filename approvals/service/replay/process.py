"""A replay's own process, so that it takes no turn from agents. It reads its orders, and writes lines of JSON."""

import gc
import os
import pickle
import signal
import sys
import time
from pathlib import Path

import msgspec

from approvals.errors import SetupError, Unavailable
from approvals.service.installation.ownership import open_as_it_is
from approvals.service.policy_file import load_policy
from approvals.service.replay.replayer import replay

_SECONDS_BETWEEN_LINES = 0.25


class _Progress:
    def __init__(self) -> None:
        self._next_at = 0.0

    def __call__(self, done: int, total: int) -> None:
        if done == total or time.monotonic() >= self._next_at:
            self._next_at = time.monotonic() + _SECONDS_BETWEEN_LINES
            _say(done=done, total=total)


def _say(**news: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(news) + b"\n")
    sys.stdout.buffer.flush()


def main() -> None:
    os.nice(5)
    # It ends quietly with its server: at Ctrl-C, or when nobody reads its next line.
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    environ, text, window, span = pickle.load(sys.stdin.buffer)
    trial = load_policy(Path(), text)
    # It makes many records and few cycles.
    gc.freeze()
    gc.set_threshold(50_000)
    try:
        with open_as_it_is(environ) as store, store.reading() as db:
            _say(report=replay(db, trial, window, span, _Progress()))
    except (SetupError, Unavailable) as error:
        _say(fault=f"It could not read the database: {error}")


if __name__ == "__main__":
    main()
