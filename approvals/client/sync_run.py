"""A run and its actions, for sync code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar, Unpack, cast

from approvals.client.async_run import AsyncRun
from approvals.client.blocks import Block
from approvals.client.fields import ActionFields, Json, SettleFields
from approvals.client.helpers import Errors
from approvals.client.settling import AsyncAction
from approvals.client.state import RunView
from approvals.client.transport import block_on

T = TypeVar("T")


class Action:
    """Permission to do one thing once, within `timeout` seconds."""

    def __init__(self, core: AsyncAction) -> None:
        self._core = core
        self.id = core.id
        self.timeout = core.timeout

    @property
    def settled(self) -> bool:
        return self._core.settled

    def settle(self, outcome: str = "succeeded", **fields: Unpack[SettleFields]) -> None:
        """Records the outcome and the real cost. Raises `Unsettled` if it has to give up."""
        block_on(self._core.settle(outcome, **fields))

    def end(self, error: BaseException | None = None) -> None:
        """What leaving the action's block does: settles it, unless that was done. Never raises over `error`."""
        block_on(self._core.end(error))


Work = Callable[[Action], T]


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
        """A block that is entered only once the action is allowed, and settles it on leaving."""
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
        """Calls `work(action)` again after each error in `on`, as often and as soon as the service allows."""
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
        """Calls `check(action)` every `interval` seconds, within the poll allowance, while it gives None or False."""
        return cast(T, block_on(self._core.poll(name, _on_core(check), interval=interval, on=on, **fields)))

    def once(self, name: str, work: Work[object], **fields: Unpack[ActionFields]) -> str | None:
        """Calls `work(action)` unless the task has done this `operation`. Either way, returns the work's reference."""
        return block_on(self._core.once(name, _on_core(work), **fields))

    def wait_for_grant(self, timeout: float | None = None) -> Self:
        """Waits for a person to grant a fresh run, and becomes it. Raises `RunStopped` after `timeout` seconds."""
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
