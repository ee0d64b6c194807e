"""A run, for async code. On the sync transport it is also the inside of `Run`."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Self, TypeVar, Unpack, cast

from approvals.client import asking, helpers, lifecycle
from approvals.client.api import Api, Request, route
from approvals.client.blocks import AsyncBlock
from approvals.client.context import entered
from approvals.client.fields import ActionFields, Json, stated
from approvals.client.helpers import Errors
from approvals.client.settling import AsyncAction
from approvals.client.state import RunState, RunView

if TYPE_CHECKING:
    from approvals.client.sync_run import Run

T = TypeVar("T")
Work = Callable[[AsyncAction], Awaitable[T]]


class AsyncRun(RunView):
    """`Run`, with every method that reaches the service awaited."""

    def __init__(self, api: Api, state: RunState) -> None:
        self._api = api
        self._state = state

    async def __aenter__(self) -> Self:
        entered.set((*entered.get(), self))
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        entered.set(tuple(run for run in entered.get() if run is not self))
        await lifecycle.leave(self._api, self._state, error)

    def action(
        self, name: str, *, wait: float | None = None, **fields: Unpack[ActionFields]
    ) -> AsyncBlock[AsyncAction]:
        return AsyncBlock(name, self._action(name, wait, fields))

    @asynccontextmanager
    async def _action(self, name: str, wait: float | None, fields: ActionFields) -> AsyncIterator[AsyncAction]:
        action = await self.ask(name, wait=wait, **fields)
        try:
            yield action
        except BaseException as error:
            await action.end(error)
            raise
        await action.end()

    async def ask(self, name: str, *, wait: float | None = None, **fields: Unpack[ActionFields]) -> AsyncAction:
        return await asking.ask(self._api, self._state, {"name": name, **stated(fields)}, wait)

    async def retry(self, name: str, work: Work[T], *, on: Errors = Exception, **fields: Unpack[ActionFields]) -> T:
        return cast(T, await helpers.retry(self, name, work, on, dict(fields)))

    async def poll(
        self,
        name: str,
        check: Work[T | None],
        *,
        interval: float = 2,
        on: Errors = Exception,
        **fields: Unpack[ActionFields],
    ) -> T:
        return cast(T, await helpers.poll(self, name, check, on, interval, dict(fields)))

    async def once(self, name: str, work: Work[object], **fields: Unpack[ActionFields]) -> str | None:
        return await helpers.once(self, name, work, dict(fields))

    async def wait_for_grant(self, timeout: float | None = None) -> Self:
        await lifecycle.wait_for_grant(self._api, self._state, timeout)
        return self

    async def handoff(self) -> Json:
        return await self._api.call(Request("GET", route("runs", self.id, "handoff")))

    async def refresh(self) -> Self:
        self._state.update(await lifecycle.fetch(self._api, self.id))
        return self

    async def finish(self, reason: str = "completed", note: str | None = None) -> None:
        await lifecycle.finish(self._api, self._state, stated({"reason": reason, "note": note}))

    def as_async(self) -> "AsyncRun":
        return self._through(blocking=False)

    def as_sync(self) -> "Run":
        from approvals.client.sync_run import Run  # It is built on this class.

        return Run(self._through(blocking=True))

    def _through(self, *, blocking: bool) -> "AsyncRun":
        return self if self._api.blocking == blocking else AsyncRun(self._api.twin, self._state)
