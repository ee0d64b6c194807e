"""What the fakes share: a server in a thread, and a way to wait for what it has seen."""

import asyncio
import ssl
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, Self, TypeVar

from aiohttp import web

T = TypeVar("T")


class LoopbackServer:
    """Serves `routes()` at `url` for the length of a `with` block. A crash in a handler fails the block."""

    tls: ssl.SSLContext | None = None
    decompresses = True

    def routes(self) -> list[web.RouteDef]:
        raise NotImplementedError

    def __enter__(self) -> Self:
        self._change = threading.Condition()
        self._version = 0
        self._crashes: list[Exception] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name=type(self).__name__, daemon=True)
        self._thread.start()
        self.run(self._listen())
        return self

    def __exit__(self, *exception: object) -> None:
        self.run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._crashes:
            raise self._crashes[0]

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def changed(self) -> None:
        with self._change:
            self._version += 1
            self._change.notify_all()

    def wait_until(self, predicate: Callable[[], T], timeout_s: float = 30) -> T:
        """Return the predicate's first true value. It runs again the moment that anything in this fake changes."""
        deadline = time.monotonic() + timeout_s
        while True:
            version = self._version
            if value := predicate():
                return value
            if time.monotonic() > deadline:
                raise AssertionError(f"The condition was still false after {timeout_s} s. {self.summary()}")
            with self._change:
                if version == self._version:
                    self._change.wait(0.1)  # The predicate may also read state that lives elsewhere.

    def summary(self) -> str:
        """What to tell someone whose wait timed out."""
        return ""

    @staticmethod
    def hang_up(request: web.Request) -> web.Response:
        """Close the connection. The response returned goes nowhere."""
        if request.transport:
            request.transport.close()
        return web.Response()

    async def _listen(self) -> None:
        app = web.Application(client_max_size=32 << 20, middlewares=[self._watch])
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, auto_decompress=self.decompresses)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024, ssl_context=self.tls).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"

    async def _close(self) -> None:
        await self._runner.cleanup()
        leftovers = asyncio.all_tasks() - {asyncio.current_task()}
        for task in leftovers:
            task.cancel()
        await asyncio.gather(*leftovers, return_exceptions=True)

    @web.middleware
    async def _watch(self, request: web.Request, handler: Callable) -> web.StreamResponse:
        try:
            return await handler(request)
        except web.HTTPException:
            raise
        except ConnectionError:
            return self.hang_up(request)
        except Exception as crash:
            self._crashes.append(crash)
            raise
        finally:
            self.changed()
