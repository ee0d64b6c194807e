"""A run and its actions. `AsyncRun` has the logic, and `Run` drives it on the sync transport."""

from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any, Self, TypeVar, Unpack, cast

from approvals.client import asking, children, helpers, lifecycle
from approvals.client.api import Api, Request, route
from approvals.client.blocks import AsyncBlock, Block, MustBeUsed
from approvals.client.fields import ActionFields, Json, SettleFields, stated
from approvals.client.helpers import Errors
from approvals.client.settling import AsyncAction
from approvals.client.state import RunState, RunView
from approvals.client.tracing import span
from approvals.client.transport import block_on

T = TypeVar("T")
AsyncWork = Callable[[AsyncAction], Awaitable[T]]
Work = Callable[["Action"], T]

# The runs whose blocks the calling code is inside, innermost last.
entered: ContextVar[tuple["AsyncRun", ...]] = ContextVar("approvals_runs", default=())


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

    async def retry(
        self, name: str, work: AsyncWork[T], *, on: Errors = Exception, **fields: Unpack[ActionFields]
    ) -> T:
        return cast(T, await helpers.retry(self, name, work, on, dict(fields)))

    async def poll(
        self,
        name: str,
        check: AsyncWork[T | None],
        *,
        interval: float = 2,
        on: Errors = Exception,
        **fields: Unpack[ActionFields],
    ) -> T:
        return cast(T, await helpers.poll(self, name, check, on, interval, dict(fields)))

    async def once(self, name: str, work: AsyncWork[object], **fields: Unpack[ActionFields]) -> str | None:
        return await helpers.once(self, name, work, dict(fields))

    def child(self, name: str, *, limits: Mapping[str, Any] | None = None, purpose: str | None = None) -> "Opening":
        """Use as `async with run.child(...) as child`, or `child = await run.child(...)`."""
        return Opening(
            "run.child", self._api, lambda: children.open_child(self._api, self._state, name, limits, purpose)
        )

    async def wait_for_grant(self, timeout: float | None = None) -> Self:
        with span("approvals.wait_for_grant") as note:
            note({"run": self.data})
            await lifecycle.wait_for_grant(self._api, self._state, timeout)
        return self

    async def handoff(self) -> Json:
        return await self._api.call(Request("GET", route("runs", self.id, "handoff")))

    async def refresh(self) -> Self:
        self._state.update(await asking.fetch(self._api, self.id))
        return self

    async def finish(self, reason: str = "completed", note: str | None = None) -> None:
        await lifecycle.finish(self._api, self._state, stated({"reason": reason, "note": note}))

    def as_async(self) -> "AsyncRun":
        return self._through(blocking=False)

    def as_sync(self) -> "Run":

        return Run(self._through(blocking=True))

    def _through(self, *, blocking: bool) -> "AsyncRun":
        return self if self._api.blocking == blocking else AsyncRun(self._api.twin, self._state)


class Opening(MustBeUsed):
    """A run that is opened when this is awaited or entered."""

    def __init__(self, call: str, api: Api, open_state: Callable[[], Awaitable[RunState]]) -> None:
        super().__init__(f"{call}(...) was never awaited, so no run was opened. Write `async with {call}(...)`.")
        self._api = api
        self._open_state = open_state

    async def open(self) -> AsyncRun:
        self._note_use()
        return AsyncRun(self._api, await self._open_state())

    def __await__(self) -> Generator[Any, None, AsyncRun]:
        return self.open().__await__()

    async def __aenter__(self) -> AsyncRun:
        self._run = await self.open()
        return await self._run.__aenter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await self._run.__aexit__(kind, error, traceback)


class Action:
    """Permission to do one thing once, within `timeout` seconds. `comment` is what its approver wrote, if anything."""

    def __init__(self, core: AsyncAction) -> None:
        self._core = core
        self.id = core.id
        self.timeout = core.timeout
        self.comment = core.comment

    @property
    def settled(self) -> bool:
        return self._core.settled

    def settle(self, outcome: str = "succeeded", **fields: Unpack[SettleFields]) -> None:
        """Records the outcome and the real cost. Raises `Unsettled` if it has to give up."""
        block_on(self._core.settle(outcome, **fields))

    def end(self, error: BaseException | None = None) -> None:
        """What leaving the action's block does: settles it, unless that was done. Never raises over `error`."""
        block_on(self._core.end(error))


class Run(RunView):
    """One budget with one deadline. Any number of threads may share it."""

    def __init__(self, core: AsyncRun) -> None:
        self._core = core
        self._state = core._state

    def __enter__(self) -> Self:
        block_on(self._core.__aenter__())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        block_on(self._core.__aexit__(kind, error, traceback))

    def action(self, name: str, *, wait: float | None = None, **fields: Unpack[ActionFields]) -> Block[Action]:
        """A block that is entered only once the action is allowed, and settles it on leaving.

        Unless you settle it, it has `succeeded` and its reservation is charged as an estimate. After an exception a
        read, a poll or a model call has `failed`, and anything else is `unknown`. Ctrl-C or a cancellation during the
        wait withdraws the card, even if another caller is waiting on it too.
        """
        return Block(name, self._action(name, wait, fields))

    @contextmanager
    def _action(self, name: str, wait: float | None, fields: ActionFields) -> Iterator[Action]:
        action = self.ask(name, wait=wait, **fields)
        try:
            yield action
        except BaseException as error:
            action.end(error)
            raise
        action.end()

    def ask(self, name: str, *, wait: float | None = None, **fields: Unpack[ActionFields]) -> Action:
        """Returns an allowed action for the caller to settle. Raises `Pending` if a card outlasts `wait` seconds."""
        return Action(block_on(self._core.ask(name, wait=wait, **fields)))

    def retry(self, name: str, work: Work[T], *, on: Errors = Exception, **fields: Unpack[ActionFields]) -> T:
        """Calls `work(action)` again after each error in `on`, as often and as soon as the service allows.

        With no attempts left it raises `Denied`, caused by the last error. A write needs an `idempotency_token` to be
        retried without a card.
        """
        return cast(T, block_on(self._core.retry(name, _on_core(work), on=on, **fields)))

    def poll(
        self,
        name: str,
        check: Work[T | None],
        *,
        interval: float = 2,
        on: Errors = Exception,
        **fields: Unpack[ActionFields],
    ) -> T:
        """Calls `check(action)` every `interval` seconds while it gives None or False; 0 and [] are results.

        After `max_polls` it raises `Denied`. Give it the `operation` of the write that it watches, so that a handoff
        names that work as unfinished.
        """
        return cast(T, block_on(self._core.poll(name, _on_core(check), interval=interval, on=on, **fields)))

    def once(self, name: str, work: Work[object], **fields: Unpack[ActionFields]) -> str | None:
        """Calls `work(action)` unless the task has done this `operation`. Either way, returns the work's reference.

        That is what `work` returned, as text: 123 becomes "123", and None stays. So return an id, not an object.
        """
        return block_on(self._core.once(name, _on_core(work), **fields))

    def child(self, name: str, *, limits: Mapping[str, Any] | None = None, purpose: str | None = None) -> "Run":
        """Opens a run within this one, for a sub-agent. What it uses counts in both, and `limits` are its own.

        A limit above the parent's is left at the parent's. Leaving the block finishes the child, unless it has an open
        card: then the next child of that name is this one, and can claim the answer. If a run above has stopped, the
        child raises that run's `RunStopped`. Wait for the grant on the topmost run, and open the child again.
        """
        return Run(block_on(self._core.child(name, limits=limits, purpose=purpose).open()))

    def wait_for_grant(self, timeout: float | None = None) -> Self:
        """Waits for a person to grant a fresh run, and becomes it.

        Raises `RunStopped` if a person declines, after `timeout` seconds or, without one, once no grant is on offer.
        """
        block_on(self._core.wait_for_grant(timeout))
        return self

    def handoff(self) -> Json:
        """What this run left behind or, in a fresh run, inherited. Its `text` is fit for a prompt."""
        return block_on(self._core.handoff())

    def refresh(self) -> Self:
        """Fetches the run's present state, which otherwise arrives with each decision and settlement."""
        block_on(self._core.refresh())
        return self

    def finish(self, reason: str = "completed", note: str | None = None) -> None:
        """Stops the run as `completed`, `needs_help`, `unhandled_error` or `cancelled`. The note joins the handoff."""
        block_on(self._core.finish(reason, note))

    def as_async(self) -> AsyncRun:
        """The same run, for async code."""
        return self._core.as_async()

    def as_sync(self) -> "Run":
        return self


def _on_core(work: Work[Any]) -> Callable[[AsyncAction], Any]:
    return lambda action: work(Action(action))
