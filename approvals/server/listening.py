"""The socket, and Uvicorn on it."""

import asyncio
import math
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from approvals.asgi.replies import problem_reply
from approvals.errors import SetupError, ShuttingDown
from approvals.server.connection_limits import IDLE_SECONDS
from approvals.server.crowd import Crowd, QueueingProtocol
from approvals.settings import OperationsSettings

_BACKLOG = 8192
# After the grace, for calls that were cut off to be settled and answered. Then Uvicorn cancels every request.
_LAST_SECONDS = 2


class Http(uvicorn.Server):
    """Uvicorn's server, with a list of callbacks for each step of starting and stopping."""

    def __init__(self, app: ASGIApp, settings: OperationsSettings) -> None:
        config = uvicorn.Config(
            partial(_refusing_if_cancelled, app),
            interface="asgi3",
            http=partial(QueueingProtocol, Crowd()),  # type: ignore[arg-type]
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=math.ceil(settings.shutdown_grace / 1000) + _LAST_SECONDS,
        )
        super().__init__(config)
        self._delay_seconds = settings.shutdown_delay / 1000
        self._grace_seconds = settings.shutdown_grace / 1000
        self.before_serving: list[Callable[[], Awaitable[None]]] = []
        self.when_told_to_stop: list[Callable[[], None]] = []
        self.before_draining: list[Callable[[], None]] = []
        self.when_grace_is_over: list[Callable[[], None]] = []
        self.after_draining: list[Callable[[], Awaitable[None]]] = []

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        for start in self.before_serving:
            await start()
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for callback in self.when_told_to_stop:
            callback()
        # A load balancer needs time to notice, and until then its requests are served as ever.
        await asyncio.sleep(self._delay_seconds)
        for callback in self.before_draining:
            callback()
        for callback in self.when_grace_is_over:
            asyncio.get_running_loop().call_later(self._grace_seconds, callback)
        await super().shutdown(sockets)
        for close in self.after_draining:
            await close()


async def _refusing_if_cancelled(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Uvicorn would answer 500 to a request that it has cancelled, and log a traceback."""
    try:
        await app(scope, receive, send)
    except asyncio.CancelledError:
        # If an answer has begun, Uvicorn refuses a second and closes the connection.
        with suppress(RuntimeError):
            await problem_reply(ShuttingDown())(scope, receive, send)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SetupError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    # Connections inherit this. Only uvloop sets it by itself, and without it a reply's body lags its head by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
