"""The sync and the async transport, over either library."""

from collections.abc import AsyncIterator, Iterator
from types import ModuleType
from typing import Any

from approvals import AsyncRun, Run
from approvals.adapters.gating import Declarations, Keeper
from approvals.adapters.http.exchange import Exchange
from approvals.client.transport import block_on


class Answer:
    """A response's body, which settles the action when it ends, breaks or is closed."""

    def __init__(self, exchange: Exchange, response: Any) -> None:
        self._exchange, self._response = exchange, response

    def __iter__(self) -> Iterator[bytes]:
        exchange, response = self._exchange, self._response
        try:
            yield from map(exchange.passing, response.iter_bytes() if exchange.decodes else response.stream)
        except Exception as error:
            block_on(exchange.end(error))
            raise
        block_on(exchange.end())
        yield exchange.rest()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        exchange, response = self._exchange, self._response
        try:
            async for piece in response.aiter_bytes() if exchange.decodes else response.stream:
                yield exchange.passing(piece)
        except Exception as error:
            await exchange.end(error)
            raise
        await exchange.end()
        yield exchange.rest()

    def close(self) -> None:
        try:
            self._response.close()
        finally:
            block_on(self._exchange.end())

    async def aclose(self) -> None:
        try:
            await self._response.aclose()
        finally:
            await self._exchange.end()


class Transport:
    library: ModuleType
    answer: type[Answer]

    def __init__(
        self, run: Run | AsyncRun | None = None, *, inner: Any = None, declare: Declarations | None = None
    ) -> None:
        """`inner` is the transport that sends, where proxies, TLS and pool limits are set."""
        self._keeper = Keeper(run, declare, blocking=isinstance(self, SyncTransport))
        library = self.library
        self._inner = inner or (library.HTTPTransport() if self._keeper.blocking else library.AsyncHTTPTransport())


class SyncTransport(Transport):
    def handle_request(self, request: Any) -> Any:
        request.read()
        exchange = block_on(Exchange.allowed(self.library, self._keeper, request))
        try:
            response = self._inner.handle_request(exchange.request)
        except BaseException as error:
            block_on(exchange.end(error))
            raise
        return exchange.answered(response, self.answer(exchange, response))

    def close(self) -> None:
        self._inner.close()


class AsyncTransport(Transport):
    async def handle_async_request(self, request: Any) -> Any:
        await request.aread()
        exchange = await Exchange.allowed(self.library, self._keeper, request)
        try:
            response = await self._inner.handle_async_request(exchange.request)
        except BaseException as error:
            await exchange.end(error)
            raise
        return exchange.answered(response, self.answer(exchange, response))

    async def aclose(self) -> None:
        await self._inner.aclose()
