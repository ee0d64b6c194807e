"""Lending the terminal to a child's process group, as a shell does."""

import os
import signal
import termios
from contextlib import suppress


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._modes = termios.tcgetattr(descriptor)
        self._lent = False

    @classmethod
    def controlling(cls) -> "Terminal | None":
        try:
            return cls(os.open("/dev/tty", os.O_RDWR))
        except OSError:
            return None

    def lend(self, group: int) -> bool:
        """Does nothing in the background, where the terminal is not ours to lend."""
        with suppress(OSError):
            if os.tcgetpgrp(self._descriptor) in (os.getpgrp(), group):
                self._give(group)
                self._lent = True
        return self._lent

    def take_back(self, *, reset: bool = False) -> None:
        """`reset` is for a child that was killed, and so could not turn the echo back on."""
        if self._lent:
            self._lent = False
            with suppress(OSError, termios.error):  # It has hung up.
                self._give(os.getpgrp())
                if reset:
                    termios.tcsetattr(self._descriptor, termios.TCSANOW, self._modes)

    def _give(self, group: int) -> None:
        # A background process that does this is otherwise stopped for it.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
        try:
            os.tcsetpgrp(self._descriptor, group)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
