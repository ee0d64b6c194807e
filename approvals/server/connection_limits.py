"""Limits on what one connection may hold of the server before anyone knows whose it is.

They time only what the client owes. While the server owes an answer, a wait or a stream may last as long as it likes.
"""

import asyncio
from http import HTTPStatus
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from approvals.asgi.line import LINE, Line
from approvals.asgi.replies import problem_reply
from approvals.errors import HeadersTooLarge, Refusal, TooSlow

MAX_HEAD_BYTES = 64 * 1024
# A request's headers must arrive within one period, and its body must bring this much in each.
PERIOD_SECONDS: float = 30
LEAST_BYTES_A_PERIOD = 4096
# Longer than the 60 seconds for which load balancers keep a connection, so that they are the ones to close it.
IDLE_SECONDS = 75
UNREAD_SECONDS: float = 300
MAX_PIPELINED = 32


class LimitedProtocol(HttpToolsProtocol):
    """Uvicorn has no setting for any of these. A request that arrives in one piece sets no timer."""

    # Since the parser last got anywhere. It keeps headers and trailers in memory until they are whole.
    _held_bytes = 0
    _in_body = False
    _unanswered = 0
    # When the present period began, and how much of a body has arrived in it.
    _owed_since: float | None = None
    _body_bytes = 0
    _timer: asyncio.TimerHandle | None = None
    _unread_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._line: Any = Line(transport)
        self._timer = self.loop.call_later(PERIOD_SECONDS, self._look)
        self._heard_at = self.loop.time()

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in filter(None, (self._timer, self._unread_timer)):
            timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            room = MAX_HEAD_BYTES - self._held_bytes
            if not room:
                message = f"The address and headers are larger than {MAX_HEAD_BYTES // 1024} KiB."
                self._refuse(HeadersTooLarge("headers_too_large", message))
                return
            piece, data = data[:room], data[room:]
            self._held_bytes += len(piece)
            super().data_received(piece)
        is_partial = self._in_body or self._held_bytes
        # A body can end after its answer, and Uvicorn then starts no timer for the idleness that follows.
        if is_partial or not self._unanswered:
            self._heard_at = self.loop.time()
            self._owed_since = (self._owed_since or self._heard_at) if is_partial else None
            self._timer = self._timer or self.loop.call_later(PERIOD_SECONDS, self._look)

    def on_headers_complete(self) -> None:
        self._held_bytes, self._body_bytes, self._in_body, self._owed_since = 0, 0, True, None
        self._unanswered += 1
        if self._unanswered > MAX_PIPELINED:
            self.transport.abort()
        scope: Any = self.scope
        scope[LINE] = self._line
        super().on_headers_complete()
        if self.cycle:
            self.cycle.transport = self._line

    def on_body(self, body: bytes) -> None:
        self._held_bytes = 0
        self._body_bytes += len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._held_bytes, self._in_body, self._owed_since = 0, False, None
        super().on_message_complete()
        if self.flow.read_paused and not self.pipeline:
            # A large body pauses reading, and a hang-up would then go unnoticed.
            self.flow.resume_reading()

    def on_response_complete(self) -> None:
        self._unanswered -= 1
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._drop_unless_read(None)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._unread_timer:
            self._unread_timer.cancel()

    def _drop_unless_read(self, unread_before: int | None) -> None:
        unread = self.transport.get_write_buffer_size()
        if unread == unread_before:
            self.transport.abort()
        else:
            self._unread_timer = self.loop.call_later(UNREAD_SECONDS, self._drop_unless_read, unread)

    def _look(self) -> None:
        self._timer, now = None, self.loop.time()
        if self._unanswered and not self._in_body:
            # The server owes an answer, and Uvicorn times the idleness that follows it.
            return
        if self._in_body or self._held_bytes:
            if (self._in_body and self._body_bytes >= LEAST_BYTES_A_PERIOD) or not self._is_clients_turn():
                self._owed_since, self._body_bytes = now, 0
            due = (self._owed_since or now) + PERIOD_SECONDS
            if now >= due:
                self._refuse(TooSlow("request_timeout", "The rest of the request did not arrive in time."))
                return
        elif self.timeout_keep_alive_task:
            return
        elif now >= (due := self._heard_at + IDLE_SECONDS):
            self.transport.close()
            return
        self._timer = self.loop.call_later(due - now, self._look)

    def _is_clients_turn(self) -> bool:
        """The server stops reading a body that it is not ready for, and a client may wait to be asked for one."""
        return self.transport.is_reading() and not (self._in_body and self.cycle.waiting_for_100_continue)

    def _refuse(self, refusal: Refusal) -> None:
        # A reply must not land in the middle of another, or be a request's second.
        if self._unanswered == self._in_body and not (self._in_body and self.cycle.response_started):
            reply = problem_reply(refusal, connection="close")
            status = f"HTTP/1.1 {refusal.status} {HTTPStatus(refusal.status).phrase}".encode()
            self.transport.write(b"\r\n".join([status, *map(b": ".join, reply.raw_headers), b"", bytes(reply.body)]))
        self.transport.close()
