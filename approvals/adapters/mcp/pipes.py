"""MCP messages as lines on two file descriptors.

The MCP library's own transports pass each message through threads and queues, which is slow.
"""

import asyncio
import json
import os
import select
from collections.abc import AsyncIterator
from contextlib import suppress

import anyio
from mcp.types import INVALID_REQUEST, PARSE_ERROR, JSONRPCNotification, jsonrpc_message_adapter
from pydantic_core import to_json

from approvals.client.api import log
from approvals.client.fields import Json


class PipeLink:
    """The descriptors may be shared with other programs, so they are left blocking, and used only when ready."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._is_open, self._is_watched = True, False
        self._chunk: asyncio.Future[bytes] | None = None
        # A sender that is cancelled leaves the rest of its line to the next.
        self._unsent, self._sending = bytearray(), asyncio.Lock()

    def hang_up(self) -> None:
        self._is_open = False
        self._hand_over()

    async def messages(self) -> AsyncIterator[Json]:
        begun = bytearray()
        while chunk := await self._read():
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                line, begun = begun + end, bytearray()
                if message := await self._parse(line):
                    yield message
            begun += rest

    async def discard_the_rest(self) -> None:
        """A program that is blocked on its output cannot exit."""
        while await self._read():
            pass

    async def _read(self) -> bytes:
        loop = asyncio.get_running_loop()
        self._chunk = loop.create_future()
        try:
            if not self._is_open:
                self._hand_over()
            elif not self._is_watched:
                loop.add_reader(self._incoming, self._hand_over)
                self._is_watched = True
        except OSError:  # A plain file is always ready, and cannot be watched.
            self._hand_over()
        return await self._chunk

    def _hand_over(self) -> None:
        """Reads for whoever waits. With nobody waiting it stops watching, so a fast writer has to wait too."""
        if self._chunk is None or self._chunk.done():
            asyncio.get_running_loop().remove_reader(self._incoming)
            self._is_watched = False
            return
        try:
            self._chunk.set_result(os.read(self._incoming, 65536) if self._is_open else b"")
        except OSError:
            self._chunk.set_result(b"")

    async def _parse(self, line: bytearray) -> Json | None:
        with suppress(ValueError):
            message = jsonrpc_message_adapter.validate_json(line, by_name=False)
            # A request whose id is of the wrong type would pass for a notification.
            if not (isinstance(message, JSONRPCNotification) and "id" in json.loads(line)):
                return message.model_dump(by_alias=True, exclude_unset=True)
        log.warning("Dropped a line that is not a JSON-RPC message.")
        # Whoever waits for its answer is told.
        with suppress(ValueError, RecursionError):
            match json.loads(line.decode(errors="replace")):
                case {"id": request_id, "method": _}:
                    await self.send(_error(request_id, INVALID_REQUEST, "Invalid request"))
                case {"id": request_id}:
                    return _error(request_id, PARSE_ERROR, "The response could not be read")
        return None

    async def send(self, message: Json, headers: object = None) -> None:
        self._unsent += to_json(message, inf_nan_mode="null") + b"\n"
        async with self._sending:
            try:
                while self._unsent:
                    if not select.select([], [self._outgoing], [], 0)[1]:
                        await anyio.wait_writable(self._outgoing)
                    del self._unsent[: os.write(self._outgoing, self._unsent[: select.PIPE_BUF])]
            except OSError:
                self._unsent.clear()
                self.hang_up()


def _error(request_id: object, code: int, message: str) -> Json:
    is_usable = type(request_id) is int or (isinstance(request_id, str) and request_id.isprintable())
    return {"jsonrpc": "2.0", "id": request_id if is_usable else None, "error": {"code": code, "message": message}}
