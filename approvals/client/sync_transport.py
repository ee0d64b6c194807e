"""The transport of `Client`, on sockets. Its coroutines block and never suspend."""

import os
import selectors
import socket
import weakref
from collections import defaultdict, deque
from collections.abc import Awaitable, Coroutine
from time import monotonic, sleep
from typing import Any

from approvals.client.errors import ApprovalsError
from approvals.client.messages import IDLE_SECONDS, KEPT_CONNECTIONS, Address, ReplyReader
from approvals.client.transport import Reply

# Windows has only `select`, which elsewhere fails in a process with many open files.
_Selector: type[selectors.BaseSelector] = getattr(selectors, "PollSelector", selectors.SelectSelector)


class _Connection:
    """It closes when it is dropped."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        self._selector = _Selector()
        self._selector.register(connected, selectors.EVENT_READ)
        self._answered_at = 0.0
        self.reader = ReplyReader()
        self.close = weakref.finalize(self, connected.close)

    def is_usable(self) -> bool:
        """An idle connection has something to read only if it has closed, or has been sent what nobody asked for."""
        return monotonic() - self._answered_at < IDLE_SECONDS and not self._selector.select(0)

    def exchange(self, message: bytes, timeout: float) -> Reply:
        give_up_at = monotonic() + timeout
        if self._socket.timeout != timeout:
            self._socket.settimeout(timeout)
        self._socket.sendall(message)
        while (reply := self.reader.read(self._socket.recv(65536))) is None:
            if (left := give_up_at - monotonic()) <= 0:
                raise TimeoutError("timed out")
            self._socket.settimeout(left)
        self._answered_at = monotonic()
        return reply


class SyncTransport:
    def __init__(self, url: str) -> None:
        self._address = Address(url)
        # By process: a forked child on its parent's sockets could read an allow that was meant for the parent.
        self._idle: dict[int, deque[_Connection]] = defaultdict(lambda: deque(maxlen=KEPT_CONNECTIONS))

    async def send(self, method: str, path: str, headers: dict[str, str], body: bytes | None, timeout: float) -> Reply:
        message, idle = self._address.message(method, path, headers, body), self._idle[os.getpid()]
        try:
            connection = _take_usable(idle) or self._connect(timeout)
            try:
                reply = connection.exchange(message, timeout)
            except BaseException:
                connection.close()  # At once, since that tells the service that its caller has gone.
                raise
        except OSError as error:
            raise ConnectionError(str(error)) from error
        if connection.reader.is_reusable:
            idle.append(connection)
        return reply

    def _connect(self, timeout: float) -> _Connection:
        address = self._address
        plain = socket.create_connection((address.host, address.port), timeout)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return _Connection(address.tls.wrap_socket(plain, server_hostname=address.host) if address.tls else plain)

    async def sleep(self, seconds: float) -> None:
        sleep(seconds)

    async def resolve(self, result: Any) -> Any:
        if isinstance(result, Awaitable):
            if isinstance(result, Coroutine):
                result.close()
            raise ApprovalsError("The sync client cannot await this function. Use AsyncClient or run.as_async().")
        return result

    async def shield(self, cleanup: Coroutine[Any, Any, None]) -> None:
        await cleanup

    async def close(self) -> None:
        self._idle.clear()


def _take_usable(idle: deque[_Connection]) -> _Connection | None:
    try:
        while not (connection := idle.pop()).is_usable():
            pass
    except IndexError:
        return None
    return connection
