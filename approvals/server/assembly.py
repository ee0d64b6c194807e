"""The whole server in one process: the API, the pages, the channels and the scheduler, on Uvicorn."""

import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Self

from starlette.routing import Route, Router
from starlette.types import ASGIApp

from approvals.api.routes import api_routes
from approvals.asgi.bearer import Bearers
from approvals.clock import Clock
from approvals.connections.doors import ConnectionDoors
from approvals.gateway import Gateway
from approvals.notifiers import Channels
from approvals.relay.relay import Relay
from approvals.server.listening import Http, listen
from approvals.server.metrics import Metrics
from approvals.server.observer import Observer
from approvals.server.proxy import at_public_host, trusting, under_prefix
from approvals.server.readiness import Readiness
from approvals.server.scheduler import start_scheduler
from approvals.service.counters import Counters
from approvals.service.maintenance.old_task_ids import mask_old_task_ids
from approvals.service.maintenance.reload_policy import sharing_policy
from approvals.service.service import Service
from approvals.settings import DEFAULT_PORT, OperationsSettings, load_settings
from approvals.web import create_site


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
        counters: Counters | None = None,
    ) -> None:
        self.operations = load_settings(OperationsSettings, environ)
        with ExitStack() as parts:
            self.listener = parts.enter_context(listener or listen(host, port))
            self.port: int = self.listener.getsockname()[1]
            reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
            self.url = f"http://[{reachable}]:{self.port}" if ":" in host else f"http://{reachable}:{self.port}"
            public_url = environ.get("APPROVALS_PUBLIC_URL", "").strip() or self.url
            self.service = parts.enter_context(Service({**environ, "APPROVALS_PUBLIC_URL": public_url}, clock))
            self.service.counters = counters or self.service.counters
            mask_old_task_ids(self.service)
            parts.enter_context(self.service.store.serving())
            channels = parts.enter_context(Channels(self.service))
            bearers = Bearers(self.service, self.operations.rate_limit)
            relay = Relay(self.service)
            connections = ConnectionDoors(relay, bearers)
            routes = api_routes(self.service, bearers, connections.ssh)
            routes += [*Gateway(relay, bearers).routes, *connections.routes, *channels.routes]
            self._readiness = Readiness(self.service)
            self._http = Http(self._app(routes), self.operations)
            self.when_stopping(self._readiness.stop)
            # Waiting agents get `pending` at once, and ask the next server.
            self._http.before_draining.append(self.service.store.wakeups.close)
            self._http.before_serving.append(relay.start)
            self._http.when_grace_is_over.append(self.service.store.wakeups.end_grace)
            self._http.after_draining.append(relay.close)
            # Only now, so that a server that fails to start changes no other's policy.
            parts.enter_context(sharing_policy(self.service, f"{socket.gethostname()}:{self.port}"))
            if scheduler:
                parts.callback(start_scheduler(self.service).shutdown)
                parts.callback(setattr, self.service, "is_stopping", True)
            self._parts = parts.pop_all()

    def _app(self, routes: list[Route]) -> ASGIApp:
        service, operations, public_url = self.service, self.operations, self.service.context.settings.public_url
        metrics = Metrics(service, operations.metrics_token)
        probes = [Route("/readyz", self._readiness.answer), Route("/metrics", metrics.answer)]
        pages = at_public_host(create_site(service), public_url)
        router = Router([*routes, *probes], redirect_slashes=False, default=pages)
        observed = Observer(router, service.counters, operations.log_requests)
        return trusting(under_prefix(observed, public_url), operations.trusted_proxies)

    def when_stopping(self, callback: Callable[[], None]) -> None:
        """The callback runs as soon as the server is told to stop, while it still answers requests."""
        self._http.when_told_to_stop.append(callback)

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
