"""A command in a process group of its own, which gets our signals and terminal and can be ended whole."""

import os
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from approvals.adapters.exec.guard import guarding
from approvals.adapters.exec.terminal import Terminal

_PASSED_ON = [signal.Signals[f"SIG{name}"] for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2", "WINCH", "TSTP")]
_TICK_S = 0.02


class ProcessGroup:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str], grace: float) -> None:
        self._command, self._environment, self._grace = command, environment, grace
        self._terminal = Terminal.controlling()
        self._status: int | None = None

    def run(self, overdue: Callable[[], bool]) -> int | None:
        """Its exit status as a shell gives it, or None if it had to be ended. Raises OSError if it cannot start."""
        with _collecting_signals() as signals, guarding(self._grace) as guard:
            # Python ignores these two, and a child would inherit that.
            restored = (signal.SIGPIPE, signal.SIGXFSZ)
            self._id = os.posix_spawnp(
                self._command[0], list(self._command), self._environment, setpgroup=0, setsigdef=restored
            )
            try:
                guard(self._id)
                self._resume()
                while not self._has_exited() and not overdue():
                    while signals:
                        self._signal(signals.pop(0))
                    time.sleep(_TICK_S)
                return self._status
            finally:
                killed = self._status is None or self._status > 128
                self._end()
                if self._terminal:
                    self._terminal.take_back(reset=killed)

    def _resume(self) -> None:
        # In a pipeline, a neighbour such as a pager may need the terminal: there the child gets it once it asks.
        if self._terminal and os.isatty(0) and os.isatty(1):
            self._terminal.lend(self._id)
        self._signal(signal.SIGCONT)

    def _has_exited(self, *, follow_stops: bool = True) -> bool:
        if self._status is None:
            changed, status = os.waitpid(self._id, os.WNOHANG | (os.WUNTRACED if follow_stops else 0))
            if changed and os.WIFSTOPPED(status):
                self._follow_stop(os.WSTOPSIG(status))
            elif changed:
                code = os.waitstatus_to_exitcode(status)
                self._status = code if code >= 0 else 128 - code
        return self._status is not None

    def _follow_stop(self, cause: int) -> None:
        """Job control. A child that stops itself is not followed, or it could stop its own deadline."""
        if self._terminal is None or cause == signal.SIGSTOP:
            return
        if cause != signal.SIGTSTP and self._terminal.lend(self._id):
            self._signal(signal.SIGCONT)
            return
        self._signal(signal.SIGSTOP)  # Nothing of the group may go on while nobody watches it.
        self._terminal.take_back()
        handler = signal.signal(cause, signal.SIG_DFL)
        os.killpg(0, cause)
        signal.signal(cause, handler)
        self._resume()

    def _end(self) -> None:
        """Ends the whole group, even after a normal exit, since what the command left running has no budget."""
        give_up = time.monotonic() + self._grace
        self._signal(signal.SIGTERM)
        self._signal(signal.SIGCONT)
        while not (self._has_exited(follow_stops=False) and not self._signal(0)):
            if time.monotonic() >= give_up:
                self._signal(signal.SIGKILL)
                return
            time.sleep(_TICK_S)

    def _signal(self, number: int) -> bool:
        try:
            os.killpg(self._id, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True


@contextmanager
def _collecting_signals() -> Iterator[list[int]]:
    received: list[int] = []
    # What we were started to ignore, as under nohup, the child ignores too.
    heeded = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, lambda number, _: received.append(number)) for number in heeded}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
