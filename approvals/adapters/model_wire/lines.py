import re

from approvals.adapters.model_wire.metering import HAS_USAGE

_NO_CHOICES = re.compile(rb'"choices":\s*\[\s*\]')


class WholeLines:
    """Passes a stream on line by line, so that an event can be taken out or put in.

    `hide_usage` takes out chat's usage chunk: it has no choices, which breaks code that did not ask for it.
    OpenAI's SDK stops reading at `[DONE]`, so that is kept for `rest`, to be sent once the call is settled.
    """

    def __init__(self, *, hide_usage: bool) -> None:
        self._hide_usage = hide_usage
        self._unsent = bytearray()

    def feed(self, piece: bytes) -> bytes:
        self._unsent += piece
        if b"\n" not in piece:
            return b""
        passed = []
        for line in self._unsent.splitlines(keepends=True):
            if not line.endswith((b"\n", b"\r")) or line.startswith(b"data: [DONE]"):
                break
            passed.append(line)
        del self._unsent[: sum(map(len, passed))]
        return b"".join(line for line in passed if not self._hides(line))

    def rest(self) -> bytes:
        return bytes(self._unsent)

    def _hides(self, line: bytearray) -> bool:
        return bool(self._hide_usage and HAS_USAGE.search(line) and _NO_CHOICES.search(line))
