"""Taking a command's output as it comes. It imports asyncssh, so load it only once that is loaded."""

import asyncio
from collections.abc import Callable

import asyncssh

# Output is decrypted on the event loop, which a command such as `yes` would otherwise keep busy.
_BURST_BYTES = 1024 * 1024
_PAUSE_SECONDS = 0.1


class Session(asyncssh.SSHClientSession[bytes]):
    """asyncssh's own streams go on buffering while they are read slowly, so none is used."""

    def __init__(self, on_output: Callable[[bytes, bool], None]) -> None:
        self._on_output, self._since_pause = on_output, 0

    def connection_made(self, chan: asyncssh.SSHClientChannel[bytes]) -> None:
        self._channel = chan

    def data_received(self, data: bytes, datatype: asyncssh.DataType) -> None:
        self._on_output(data, datatype is not None)
        before, self._since_pause = self._since_pause, self._since_pause + len(data)
        if before < _BURST_BYTES <= self._since_pause:
            # Not at once, so that all that has already arrived is taken first.
            asyncio.get_running_loop().call_soon(self._pause)

    def _pause(self) -> None:
        self._since_pause = 0
        self._channel.pause_reading()
        asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self._channel.resume_reading)
