"""The whole server in one process: the API, the pages, the channels and the scheduler, on Uvicorn."""

import socket
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Self

import uvicorn
from starlette.routing import Router

from approvals.api.bearer import Bearers
from approvals.api.gateway import Gateway
from approvals.api.routes import api_routes
from approvals.clock import Clock
from approvals.errors import SetupError
from approvals.notifiers import Channels
from approvals.scheduler import start_scheduler
from approvals.service.service import Service
from approvals.settings import DEFAULT_PORT
from approvals.web import create_site

_BACKLOG = 8192
_KEEP_ALIVE_SECONDS = 75
_GRACE_SECONDS = 10


class Server:
    """`run()` serves until SIGINT or SIGTERM. As a context manager it serves from a thread. Port 0 takes a free one."""

    def __init__(
        self,
        environ: Mapping[str, str],
        *,
        host: str = "127.0.0.1",
        port: int = DEFAULT_PORT,
        listener: socket.socket | None = None,
        clock: Clock | None = None,
        scheduler: bool = True,
    ) -> None:
        with ExitStack() as parts:
            self.listener = parts.enter_context(listener or _listen(host, port))
            self.port: int = self.listener.getsockname()[1]
            reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
            self.url = f"http://[{reachable}]:{self.port}" if ":" in host else f"http://{reachable}:{self.port}"
            public_url = environ.get("APPROVALS_PUBLIC_URL", "").strip() or self.url
            self.service = parts.enter_context(Service({**environ, "APPROVALS_PUBLIC_URL": public_url}, clock))
            parts.enter_context(self.service.store.relay)
            channels = parts.enter_context(Channels(self.service))
            bearers = Bearers(self.service)
            gateway = Gateway(self.service, bearers)
            routes = [*api_routes(self.service, bearers), *gateway.routes, *channels.routes]
            app = Router(routes, redirect_slashes=False, default=create_site(self.service))
            if scheduler:
                parts.callback(start_scheduler(self.service).shutdown)
            self._http = _Http(app, self.service, gateway)
            self._parts = parts.pop_all()

    def run(self) -> None:
        with self._parts:
            self._http.run([self.listener])

    def __enter__(self) -> Self:
        # The socket already listens, so a request made straight away waits its turn.
        self._thread = threading.Thread(target=self.run, name="approvals-server", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._http.should_exit = True
        self._thread.join()


class _Http(uvicorn.Server):
    def __init__(self, app: Router, service: Service, gateway: Gateway) -> None:
        config = uvicorn.Config(
            app,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        super().__init__(config)
        self._service = service
        self._gateway = gateway

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Waiting agents get `pending` at once, and ask the next server.
        self._service.store.wakeups.close()
        await super().shutdown(sockets)
        await self._gateway.close()


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SetupError(f"cannot listen on {host} port {port}: {error.strerror}") from None
