"""Ends a job whose `exec` has been killed, which would otherwise run on with no deadline.

This file is also the guard's whole program, so it imports only the standard library.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def guarding(grace: float) -> Iterator[Callable[[int], object]]:
    """Gives a function that names the process group to end if this process dies inside the block."""
    program, quiet = [sys.executable, "-I", "-S", __file__, str(grace)], subprocess.DEVNULL
    # In a session of its own, it outlives a kill that is aimed at our whole group.
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True) as guard:
        assert guard.stdin
        pipe = guard.stdin.fileno()
        try:
            yield lambda group: os.write(pipe, b"%d" % group)
        finally:
            guard.kill()


def _end(group: int, grace: float) -> None:
    give_up = time.monotonic() + grace
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGTERM)
        os.killpg(group, signal.SIGCONT)
        while time.monotonic() < give_up:
            time.sleep(0.02)
            os.killpg(group, 0)
        os.killpg(group, signal.SIGKILL)


# The read returns when the pipe closes, however `exec` died.
if __name__ == "__main__" and (named := sys.stdin.read()):
    _end(int(named), float(sys.argv[1]))
