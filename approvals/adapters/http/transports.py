"""The sync and the async transport, over either library."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any, NoReturn

from approvals import ApprovalsError, AsyncRun, Run
from approvals.adapters.gating import CallGuard, Declarations, raising_as
from approvals.adapters.http.describing import sdk_error
from approvals.adapters.http.exchange import Exchange
from approvals.client.transport import block_on


class Answer:
    """A response's body, which settles the action when it ends, breaks or is closed."""

    def __init__(self, exchange: Exchange, response: Any) -> None:
        self._exchange, self._response = exchange, response
        # The body as far as it has been read. Closing goes on with it where only the usage is still to come.
        self._pieces: Any = None

    def __iter__(self) -> Iterator[bytes]:
        exchange, response = self._exchange, self._response
        self._pieces = response.iter_bytes() if exchange.decodes else response.stream
        try:
            yield from map(exchange.passing, self._pieces)
        except Exception as error:
            block_on(exchange.end(error))
            raise
        yield block_on(exchange.complete())

    async def __aiter__(self) -> AsyncIterator[bytes]:
        exchange, response = self._exchange, self._response
        self._pieces = response.aiter_bytes() if exchange.decodes else response.stream
        try:
            async for piece in self._pieces:
                yield exchange.passing(piece)
        except Exception as error:
            await exchange.end(error)
            raise
        yield await exchange.complete()

    def close(self) -> None:
        try:
            with suppress(Exception):
                while self._exchange.awaits_usage:
                    self._exchange.passing(next(self._pieces))
            self._response.close()
        finally:
            block_on(self._exchange.end())

    async def aclose(self) -> None:
        try:
            with suppress(Exception):
                while self._exchange.awaits_usage:
                    self._exchange.passing(await anext(self._pieces))
            await self._response.aclose()
        finally:
            await self._exchange.end()


class Transport:
    library: ModuleType
    answer: type[Answer]

    def __init__(
        self, run: Run | AsyncRun | None = None, *, inner: Any = None, declare: Declarations | None = None
    ) -> None:
        """`inner` is the transport that sends, where proxies, TLS and pool limits are set. No proxy variable is read.

        A request's body is read into memory, and a JSON or form body must fit the service's limit on a request. An
        `Idempotency-Key` header allows one retry without a card. Timeouts are cut to what the action is allowed, and
        an answer that is still arriving by then raises `ReadTimeout`.

        `response.extensions["approvals"]` has an approver's `comment` and `changes`, and both as a `note` for a model.
        Changes that cannot be made to the body raise `Edited`.
        """
        self._call_guard = CallGuard(run, declare, blocking=isinstance(self, SyncTransport))
        library = self.library
        self._inner = inner or (library.HTTPTransport() if self._call_guard.blocking else library.AsyncHTTPTransport())

    def _check_library(self, request: Any) -> None:
        if not isinstance(request, self.library.Request):
            used = type(request).__module__.partition(".")[0]
            _misused(f"This client is {used}'s: import its gate from approvals.adapters.{used}.", request)


def _misused(message: str, request: Any = None) -> NoReturn:
    with raising_as(request and sdk_error(request)):
        raise ApprovalsError(message)


class SyncTransport(Transport):
    def handle_request(self, request: Any) -> Any:
        self._check_library(request)
        request.read()
        exchange = block_on(Exchange.allowed(self.library, self._call_guard, request))
        try:
            response = self._inner.handle_request(exchange.request)
        except BaseException as error:
            block_on(exchange.end(error))
            raise
        return exchange.answered(response, self.answer(exchange, response))

    def close(self) -> None:
        self._inner.close()

    def handle_async_request(self, request: Any = None) -> NoReturn:
        _misused("Gate is for a sync client. An AsyncClient takes AsyncGate().", request)

    __aenter__ = __aexit__ = aclose = handle_async_request


class AsyncTransport(Transport):
    async def handle_async_request(self, request: Any) -> Any:
        self._check_library(request)
        await request.aread()
        exchange = await Exchange.allowed(self.library, self._call_guard, request)
        try:
            response = await self._inner.handle_async_request(exchange.request)
        except BaseException as error:
            await exchange.end(error)
            raise
        return exchange.answered(response, self.answer(exchange, response))

    async def aclose(self) -> None:
        await self._inner.aclose()

    def handle_request(self, request: Any = None) -> NoReturn:
        _misused("AsyncGate is for an AsyncClient. A sync client takes Gate().", request)

    __enter__ = __exit__ = close = handle_request
