"""The load generator's HTTP: one kept-alive connection, one request at a time, and as little work as can be."""

import asyncio
import os
from time import perf_counter
from typing import NamedTuple

import httptools
import msgspec


class WrongAnswer(Exception):
    """A fast wrong answer is no result, so the scenario ends."""


def expect(found: object, wanted: object, context: object = "") -> None:
    if found != wanted:
        raise WrongAnswer(f"expected {wanted!r} but found {found!r}: {context!s:.600}")


class Reply(NamedTuple):
    status: int
    body: bytes
    first_byte_at: float  # of the body
    ended_at: float

    def json(self) -> dict:
        expect(self.status in (200, 201), True, (self.status, self.body))
        return msgspec.json.decode(self.body)


def new_key() -> str:
    return os.urandom(16).hex()


class Connection(asyncio.Protocol):
    def __init__(self, port: int, headers: str) -> None:
        self._headers = f"Host: 127.0.0.1:{port}\r\n{headers}"
        self._parser = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[Reply] | None = None

    @classmethod
    async def to(cls, port: int, token: str = "", cookie: str = "") -> "Connection":
        headers = (token and f"Authorization: Bearer {token}\r\n") + (cookie and f"Cookie: {cookie}\r\n")
        headers += f"Content-Type: application/{'x-www-form-urlencoded' if cookie else 'json'}\r\n"
        loop = asyncio.get_running_loop()
        return (await loop.create_connection(lambda: cls(port, headers), "127.0.0.1", port))[1]

    def send(self, method: str, path: str, body: bytes = b"", headers: str = "") -> asyncio.Future[Reply]:
        if self._transport.is_closing():
            raise ConnectionError("the server closed the connection")
        self._reply, self._pieces, self._first_byte_at = asyncio.get_running_loop().create_future(), [], 0.0
        head = f"{method} {path} HTTP/1.1\r\n{self._headers}{headers}Content-Length: {len(body)}\r\n\r\n"
        self._transport.write(head.encode() + body)
        return self._reply

    def submit(self, path: str, body: dict, key: str | None = None) -> asyncio.Future[Reply]:
        """Like the client, it names every POST but a settlement with an Idempotency-Key."""
        named = "" if path.endswith("/settle") else f"Idempotency-Key: {key or new_key()}\r\n"
        return self.send("POST", path, msgspec.json.encode(body), named)

    async def post(self, path: str, body: dict, key: str | None = None) -> dict:
        return (await self.submit(path, body, key)).json()

    async def get(self, path: str) -> dict:
        return (await self.send("GET", path)).json()

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, piece: bytes) -> None:
        self._first_byte_at = self._first_byte_at or perf_counter()
        self._pieces.append(piece)

    def on_message_complete(self) -> None:
        if not self._reply.done():
            status = self._parser.get_status_code()
            self._reply.set_result(Reply(status, b"".join(self._pieces), self._first_byte_at, perf_counter()))

    def connection_lost(self, error: Exception | None) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_exception(ConnectionError(f"the connection was lost before the reply: {error}"))
