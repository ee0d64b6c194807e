"""The transport of `Client`, on urllib3. Its coroutines block and never suspend."""

import os
import time
from collections.abc import Awaitable, Coroutine
from typing import Any
from urllib.parse import urlsplit

import urllib3

from approvals.client.errors import ApprovalsError
from approvals.client.transport import Reply

# Callers beyond this still get a connection at once; it is only not kept afterwards.
KEPT_CONNECTIONS = 128


class SyncTransport:
    def __init__(self, url: str) -> None:
        self._url = url
        self._prefix = urlsplit(url).path
        self._pools: dict[int, urllib3.HTTPConnectionPool] = {}

    async def send(self, method: str, path: str, headers: dict[str, str], body: bytes | None, timeout: float) -> Reply:
        try:
            response = self._pool().urlopen(
                method, self._prefix + path, body, headers, retries=False, redirect=False, timeout=timeout
            )
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(str(error.__cause__ or error)) from error
        return Reply(response.status, response.data, response.headers.get("Retry-After", ""))

    def _pool(self) -> urllib3.HTTPConnectionPool:
        # A forked child on its parent's sockets could read an allow that was meant for the parent.
        process = os.getpid()
        return self._pools.get(process) or self._pools.setdefault(
            process, urllib3.connection_from_url(self._url, maxsize=KEPT_CONNECTIONS)
        )

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def resolve(self, result: Any) -> Any:
        if isinstance(result, Awaitable):
            if isinstance(result, Coroutine):
                result.close()
            raise ApprovalsError("The sync client cannot await this function. Use AsyncClient or run.as_async().")
        return result

    async def shield(self, cleanup: Coroutine[Any, Any, None]) -> None:
        await cleanup

    async def close(self) -> None:
        # urllib3 closes a pool's sockets once nothing refers to it, which spares requests that are under way.
        self._pools.clear()
