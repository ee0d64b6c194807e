"""The transport of `AsyncClient`, on asyncio."""

import asyncio
import weakref
from collections.abc import AsyncGenerator, Awaitable, Coroutine
from contextlib import suppress
from time import monotonic
from typing import Any

from approvals.client.messages import IDLE_SECONDS, KEPT_CONNECTIONS, Address, ReplyReader
from approvals.client.transport import Reply

# As RFC 8305 advises, before a host's next address is tried as well.
_NEXT_ADDRESS_SECONDS = 0.25


class _Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.reader = ReplyReader()
        self._reply: asyncio.Future[Reply] | None = None
        self._answered_at = 0.0

    def is_usable(self) -> bool:
        return not self.transport.is_closing() and monotonic() - self._answered_at < IDLE_SECONDS

    async def exchange(self, loop: asyncio.AbstractEventLoop, message: bytes, timeout: float) -> Reply:
        if self.transport.is_closing():
            raise ConnectionError("the connection closed at once")
        self._reply = loop.create_future()
        timer = loop.call_later(timeout, self.connection_lost, TimeoutError())
        try:
            self.transport.write(message)
            return await self._reply
        except BaseException:
            self.close()
            raise
        finally:
            timer.cancel()
            self._answered_at = monotonic()

    def close(self) -> None:
        with suppress(RuntimeError):  # Its loop has closed.
            self.transport.abort()

    def connection_made(self, transport: Any) -> None:
        self.transport: asyncio.Transport = transport

    def data_received(self, data: bytes) -> None:
        if self._reply is None or self._reply.done():
            self.close()
            return
        try:
            if reply := self.reader.read(data):
                self._reply.set_result(reply)
        except ConnectionError as error:
            self._reply.set_exception(error)

    def connection_lost(self, error: Exception | None) -> None:
        if error is None:
            self.data_received(b"")
        elif self._reply and not self._reply.done():
            self._reply.set_exception(error)


class _Pool:
    """One event loop's idle connections."""

    def __init__(self) -> None:
        self.idle: list[_Connection] = []
        self.is_closed = False

    def take(self) -> _Connection | None:
        while self.idle:
            if (connection := self.idle.pop()).is_usable():
                return connection
            connection.close()
        return None

    def keep(self, connection: _Connection) -> None:
        if connection.reader.is_reusable and len(self.idle) < KEPT_CONNECTIONS and not self.is_closed:
            self.idle.append(connection)
        else:
            connection.close()


_Pools = dict[asyncio.AbstractEventLoop, tuple[_Pool, AsyncGenerator[_Pool, None]]]


class AsyncTransport:
    def __init__(self, url: str) -> None:
        self._address = Address(url)
        self._cleanups: set[asyncio.Task[None]] = set()
        self._pools: _Pools = {}
        # Held from outside too, so that the garbage collector never meets a connection before its loop has closed it.
        weakref.finalize(self, self._pools.clear)

    async def send(self, method: str, path: str, headers: dict[str, str], body: bytes | None, timeout: float) -> Reply:
        message, loop = self._address.message(method, path, headers, body), asyncio.get_running_loop()
        # Some frameworks close a loop's generators after each call, and then use the loop again.
        if loop not in self._pools or self._pools[loop][0].is_closed:
            await self._open_pool(loop)
        pool = self._pools[loop][0]
        try:
            connection = pool.take() or await self._connect(loop, timeout)
            reply = await connection.exchange(loop, message, timeout)
        except OSError as error:
            raise ConnectionError(str(error) or "timed out") from error
        pool.keep(connection)
        return reply

    async def _open_pool(self, loop: asyncio.AbstractEventLoop) -> None:
        lifetime = _pool_lifetime()
        self._pools[loop] = (await anext(lifetime), lifetime)
        for ended in [other for other in list(self._pools) if other.is_closed()]:
            self._pools.pop(ended, None)

    async def _connect(self, loop: asyncio.AbstractEventLoop, timeout: float) -> _Connection:
        address = self._address
        options: dict[str, Any] = {"ssl": address.tls}
        if isinstance(loop, asyncio.BaseEventLoop):  # uvloop has no such option.
            options["happy_eyeballs_delay"] = _NEXT_ADDRESS_SECONDS
        async with asyncio.timeout(timeout):
            _, connection = await loop.create_connection(_Connection, address.host, address.port, **options)
        return connection

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def resolve(self, result: Any) -> Any:
        return await result if isinstance(result, Awaitable) else result

    async def shield(self, cleanup: Coroutine[Any, Any, None]) -> None:
        # In a task of its own, because a cancel scope cancels every later await of the caller as well.
        task = asyncio.create_task(cleanup)
        self._cleanups.add(task)
        task.add_done_callback(self._cleanups.discard)
        await asyncio.shield(task)

    async def close(self) -> None:
        loop = asyncio.get_running_loop()
        await asyncio.gather(*(task for task in list(self._cleanups) if task.get_loop() is loop))
        if loop in self._pools:
            await self._pools.pop(loop)[1].aclose()


async def _pool_lifetime() -> AsyncGenerator[_Pool, None]:
    """A loop closes its open generators when they are dropped or it ends, so closing the client is optional."""
    pool = _Pool()
    try:
        yield pool
    finally:
        pool.is_closed = True
        while pool.idle:
            pool.idle.pop().close()
