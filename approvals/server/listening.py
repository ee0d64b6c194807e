"""The socket, and Uvicorn on it."""

import asyncio
import math
import socket
from collections.abc import Awaitable, Callable

import uvicorn
from starlette.types import ASGIApp

from approvals.errors import SetupError
from approvals.server.connection_limits import IDLE_SECONDS, LimitedProtocol
from approvals.settings import OperationsSettings

_BACKLOG = 8192


class Http(uvicorn.Server):
    """Uvicorn's server, with a list of callbacks for each step of starting and stopping."""

    def __init__(self, app: ASGIApp, settings: OperationsSettings) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=LimitedProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=math.ceil(settings.shutdown_grace / 1000),
        )
        super().__init__(config)
        self._delay_seconds = settings.shutdown_delay / 1000
        self.before_serving: list[Callable[[], Awaitable[None]]] = []
        self.when_told_to_stop: list[Callable[[], None]] = []
        self.before_draining: list[Callable[[], None]] = []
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
        await super().shutdown(sockets)
        for close in self.after_draining:
            await close()


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SetupError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    # Connections inherit this. Only uvloop sets it by itself, and without it a reply's body lags its head by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
