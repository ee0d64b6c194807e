"""What the model said before a tool call, which Claude Code tells a hook only through the conversation's file."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from approvals.client.fields import Json

_TAIL_BYTES = 256 * 1024
# Claude Code writes a call to the file a tenth of a second after announcing it, or later on a busy machine.
_MOST_WAIT_S, _LOOK_AGAIN_S = 3, 0.01


def words_before(event: Json, *, may_wait: bool) -> str | None:
    """None if the file does not show the call yet. Its format is not documented, so no fault in it stops the call."""
    if "agent_id" in event or "command_name" in event:  # The file has no subagent's call or skill's command.
        return ""
    until = time.monotonic() + _MOST_WAIT_S * may_wait
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        path, call_id = Path(event["transcript_path"]), event["tool_use_id"]
        while call_id.encode() not in (tail := _tail(path)) and time.monotonic() < until:
            time.sleep(_LOOK_AGAIN_S)
        return _words(tail, call_id) if call_id.encode() in tail else None
    return ""


def _tail(path: Path) -> bytes:
    """Whole lines only: the first may be cut, and the last half written."""
    if not path.exists():  # Early in a conversation, it has yet to be made.
        return b""
    with path.open("rb") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        text = file.read(_TAIL_BYTES).rpartition(b"\n")[0]
    return text.partition(b"\n")[2] if start else text


def _words(lines: bytes, call_id: str) -> str:
    """Each block of a message has a line of its own."""
    entries = (json.loads(line) for line in lines.split(b"\n") if b'"assistant"' in line)
    messages = (entry["message"] for entry in entries if entry.get("type") == "assistant")
    blocks = [(message["id"], block) for message in messages for block in message["content"]]
    own = next((message_id for message_id, block in blocks if block.get("id") == call_id), None)
    return "\n".join(block["text"] for message_id, block in blocks if message_id == own and block["type"] == "text")
