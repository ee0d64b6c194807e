"""Letting a crowd of agents in a few at a time, and making way for people.

The event loop runs all that is ready before it looks at its sockets again, so a person who came just after five
thousand requests would wait until every one had been read. A loop that never rests also keeps the interpreter from the
threads that serve that person.
"""

import asyncio
import re
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from approvals.server.connection_limits import LimitedProtocol
from approvals.service.permissions.tokens import AGENT_KEY_PREFIX, RUN_TOKEN_PREFIX

# Agents' requests in one turn of the loop. Queueing costs a little, so a batch's worth of them never has to.
AT_A_TIME = 64
# The same from the queue, or while way is made.
_FEW = 16
# While way is made, the loop rests after so many queued requests or new connections. It slows them, and never stops.
_BETWEEN_RESTS = 2
_REST_SECONDS = 0.001
# A stream or a slow upload gets no longer than an answer needs.
_WAY_MADE_FOR_SECONDS = 0.05

# Nothing but a place in the queue depends on this, so the look of a token is enough.
_find_agents_token = re.compile(f" (?:{AGENT_KEY_PREFIX}|{RUN_TOKEN_PREFIX})".encode()).search
_BYTES_SEARCHED = 2048


class Crowd:
    def __init__(self) -> None:
        self.queue: deque[Callable[[], None]] = deque()
        self._this_turn = self._connections = 0
        self._making_way_for: object = None
        self._making_way_until = 0.0

    def make_way_for(self, connection: object) -> None:
        self._making_way_for, self._making_way_until = connection, time.monotonic() + _WAY_MADE_FOR_SECONDS

    def note_answer(self, connection: object) -> None:
        if connection is self._making_way_for:
            self._making_way_for, self._making_way_until = None, 0

    def note_connection(self) -> None:
        """The loop cannot be told to stop accepting, so here it is put to sleep."""
        self._connections = self._connections + 1 if self._is_making_way else 0
        if self._connections >= _BETWEEN_RESTS:
            self._connections = 0
            time.sleep(_REST_SECONDS)

    def let_in(self) -> bool:
        """False if the request must join the queue."""
        if not self._this_turn:
            asyncio.get_running_loop().call_soon(self._next_turn)
        self._this_turn += 1
        return not self.queue and self._this_turn <= (_FEW if self._is_making_way else AT_A_TIME)

    @property
    def _is_making_way(self) -> bool:
        return time.monotonic() < self._making_way_until

    def _next_turn(self) -> None:
        if not self.queue:
            self._this_turn = 0
            return
        loop, is_making_way = asyncio.get_running_loop(), self._is_making_way
        for _ in range(min(len(self.queue), _BETWEEN_RESTS if is_making_way else _FEW)):
            loop.call_soon(self.queue.popleft())
        loop.call_later(_REST_SECONDS * is_making_way, self._next_turn)


class QueueingProtocol(LimitedProtocol):
    """A request waits unparsed, and the rest of it stays in the network, just as if the server had yet to look."""

    _unparsed = b""

    def __init__(self, crowd: Crowd, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._crowd = crowd

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._crowd.note_connection()

    def data_received(self, data: bytes) -> None:
        if self.cycle is None or self.cycle.response_complete:
            if not _find_agents_token(data, 0, _BYTES_SEARCHED):
                self._crowd.make_way_for(self)
            elif not self._crowd.let_in():
                self._queue(data)
                return
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._crowd.note_answer(self)
        super().on_response_complete()

    def shutdown(self) -> None:
        """Uvicorn would take a queued connection for an idle one, and close it unanswered."""
        self._take_turn()
        super().shutdown()

    def _queue(self, data: bytes) -> None:
        self._unparsed = data
        self._unset_keepalive_if_required()
        self.transport.pause_reading()
        self._crowd.queue.append(self._take_turn)

    def _take_turn(self) -> None:
        data, self._unparsed = self._unparsed, b""
        if data and not self.transport.is_closing():
            self.transport.resume_reading()
            super().data_received(data)
