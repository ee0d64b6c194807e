"""Keeping the beginning and the end of what a command prints, with any echo of the key masked."""

from base64 import b64encode

from approvals.connections.echoes import Replacer, masks_for
from approvals.connections.ssh.documents import SshOutput

# Kept on the far side of each cut until masking is over, so that no cut leaves half of a secret. A line of a key is
# at most 70 characters.
_MARGIN = 1024


def masks_for_key(private_key: str) -> dict[bytes, bytes]:
    """Line by line, since `grep` and `head` print only some."""
    return masks_for(line.strip() for line in private_key.splitlines() if "-----" not in line)


class BoundedOutput:
    def __init__(self, most_bytes: int) -> None:
        self._half = most_bytes // 2
        self._head, self._tail, self._size = bytearray(), bytearray(), 0

    def add(self, piece: bytes) -> None:
        kept = self._half + _MARGIN
        room = kept - len(self._head)
        self._size += len(piece)
        self._head += piece[:room]
        self._tail += piece[room:]
        del self._tail[:-kept]

    def shown(self, masks: dict[bytes, bytes], *, is_whole: bool) -> SshOutput:
        """Masking may take tens of milliseconds, so call this on a thread."""
        masking, half = Replacer(masks), self._half
        masked = masking.feed(bytes(self._head + self._tail))
        masked += masking.end() if is_whole else b""
        if left_out := max(0, self._size - 2 * half):
            # A cut through a character would make text look like binary.
            head, tail = masked[: _start_of_character(masked, half)], masked[_start_of_character(masked, -half) :]
            left_out = self._size - len(head) - len(tail)
            masked = head + f"\n[{left_out:,} bytes left out]\n".encode() + tail
        try:
            return SshOutput(masked.decode(), None, left_out)
        except UnicodeDecodeError:
            return SshOutput(masked.decode(errors="replace"), b64encode(masked).decode(), left_out)


def _start_of_character(text: bytes, at: int) -> int:
    """Moves towards the nearer end."""
    step = -1 if at > 0 else 1
    return next((near for near in range(at, at + 4 * step, step) if text[near] & 0xC0 != 0x80), at)
