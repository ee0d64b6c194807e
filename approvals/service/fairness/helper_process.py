"""Calling a function in another process. On a thread, long work would hold the interpreter's lock against the rest.

`multiprocessing` would import the main script again, and so run a script that uses `TestServer` twice.
"""

import asyncio
import atexit
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from approvals.errors import Unavailable

T = TypeVar("T")

MOST_HELPERS = 4
_NICENESS = 5

# Each is started when first needed, and ends when its input does, however the server ends.
_idle: list[subprocess.Popen[bytes]] = []
_threads = ThreadPoolExecutor(MOST_HELPERS, "approvals-helper")


async def call_in_helper(function: Callable[..., T], *args: object) -> T:
    """The function, its arguments and its result or exception travel as pickles."""
    given_up: Future[None] = Future()
    try:
        result, error = await asyncio.wrap_future(_threads.submit(_call, function, args, given_up))
    except asyncio.CancelledError:
        # A server that is stopping must not wait for the work to end.
        given_up.set_result(None)
        raise
    if error:
        raise error
    answer: T = result
    return answer


def _call(function: Callable[..., Any], args: tuple[object, ...], given_up: Future[None]) -> Any:
    job, helper = pickle.dumps((function, args)), _take_helper()
    is_at_work = True
    given_up.add_done_callback(lambda _: helper.kill() if is_at_work else None)
    assert helper.stdin
    assert helper.stdout
    try:
        helper.stdin.write(job)
        helper.stdin.flush()
        outcome = pickle.load(helper.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        _end(helper)
        raise Unavailable("helper_ended", "The process that was reading this request ended. Try again.") from None
    is_at_work = False
    _idle.append(helper)
    return outcome


def _take_helper() -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        while (helper := _idle.pop()).poll() is not None:
            _end(helper)
        return helper
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        # Ctrl-C must leave it to finish the requests that the server is draining.
        start_new_session=True,
    )


def _end(helper: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), helper:
        helper.kill()


@atexit.register
def _end_all() -> None:
    while _idle:
        _end(_idle.pop())


def _serve() -> None:
    jobs, outcomes, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    if sys.platform != "win32":
        os.nice(_NICENESS)
    with suppress(EOFError, BrokenPipeError):
        while True:
            outcomes.write(_outcome_of(*pickle.load(jobs)))
            outcomes.flush()


def _outcome_of(function: Callable[..., Any], args: tuple[object, ...]) -> bytes:
    try:
        return pickle.dumps((function(*args), None))
    except Exception as error:
        return pickle.dumps((None, error))


if __name__ == "__main__":
    _serve()
