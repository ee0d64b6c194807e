"""What every in-process adapter does around a tool call or a model call, whatever the framework."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import Any, NamedTuple

from approvals import (
    ApprovalsError,
    AsyncAction,
    AsyncRun,
    ChildStopped,
    Denied,
    Pending,
    Run,
    Unsettled,
    current_run,
    jsonable,
)
from approvals.adapters.justifications import as_justification
from approvals.adapters.operations import operation_of
from approvals.adapters.parking import ask_without_waiting, asking
from approvals.adapters.sub_agents import UNKNOWN_ACTOR, Actor, is_below, run_of, using_tool
from approvals.client.api import log
from approvals.client.comments import approval_note
from approvals.client.edits import CannotEdit, following_edits, with_changes
from approvals.client.fields import Json
from approvals.client.helpers import ask_when_due
from approvals.client.results import result_digest
from approvals.model_calls import Meter, ModelRequest
from approvals.values.changes import merged

Declarations = Mapping[str, Mapping[str, Any]]
REFUSALS = (Denied, Pending)
_NEVER_SENT = ("ConnectError", "ConnectTimeout", "PoolTimeout")


class ToolCall(NamedTuple):
    id: str | None
    name: str
    arguments: Any
    turn: int = 0
    # What the model said in the message that made the call.
    words: str = ""
    actor: Actor = UNKNOWN_ACTOR


@dataclass
class Attempt:
    """What the adapter has learnt of an allowed call."""

    # Those to call the tool with, and the changes that a person has made to them.
    arguments: Any
    changes: Json
    # An approver's changes and comment, in words for the model.
    note: str | None
    result: object = None
    failed: bool = False


@dataclass(frozen=True)
class CallGuard:
    run: Run | AsyncRun | None
    declare: Declarations | None = None
    models: bool = True
    blocking: bool = False  # Its coroutines then never suspend, and sync code drives them with `block_on`.
    first_agent: str | None = None  # Where agents hand over to each other, any other is a sub-agent.
    parks: bool = False

    def actor(self, name: str | None) -> Actor:
        return Actor(name, is_sub_agent=name != self.first_agent)

    def current(self) -> AsyncRun:
        run = self.run or current_run()
        return run.as_sync()._core if self.blocking else run.as_async()

    async def ask(self, run: AsyncRun, name: str, fields: Json) -> AsyncAction:
        declared = (self.declare or {}).get(name, {})
        own = {key: value(fields.get("arguments")) if callable(value) else value for key, value in declared.items()}
        return await (ask_without_waiting if self.parks else ask_when_due)(run, name, fields | own)

    def check_editable(self, name: str) -> None:
        if "arguments" in (self.declare or {}).get(name, {}):
            raise CannotEdit("the arguments that were shown are not the call's own")

    @asynccontextmanager
    async def tool(
        self,
        call: ToolCall,
        *,
        pauses: tuple[type[Exception], ...] = (),
        effect: str | None = None,
        validate: Callable[[Json, Json], Awaitable[Json]] | None = None,
    ) -> AsyncIterator[Attempt]:
        """`Parked` parks the loop. The model is to be told of other `REFUSALS`, and any other error of ours ends it.

        `pauses` are what the framework raises to suspend a tool that it will later start afresh. `validate` is given
        edited arguments and the changes, where the framework has already validated the old ones.
        """
        arguments = jsonable(call.arguments)
        operation = operation_of(call.id, call.name, arguments, call.turn)
        fields = {"operation": operation, "effect": effect, "justification": as_justification(call.words)}
        given = self.current()

        async def ask(changes: Json) -> tuple[AsyncAction, Attempt]:
            own, sent = call.arguments, arguments
            if changes:
                self.check_editable(call.name)
                own, sent = with_changes(own, changes), merged(sent, changes)
                own = await validate(own, changes) if validate else own
            # An edited call keeps the original's operation, so that a replay of the original finds the work done.
            action = await self.ask(run, call.name, fields | {"arguments": sent})
            return action, Attempt(own, changes, approval_note(action.comment, changes))

        with asking(given, call.name, operation, may_park=self.parks):
            run = await run_of(given, call.actor)
            action, attempt = await following_edits(ask)
        try:
            with self.inside(call, run):
                yield attempt
        except pauses:
            await settle(action, {"outcome": "not_executed"})
            raise
        except BaseException as error:
            await action.end(error)
            raise
        if attempt.failed:
            await action.end(RuntimeError("The tool reported an error."))
        else:
            # A new result shows that asking the same thing again is not a loop.
            await settle(action, {"outcome": "succeeded", "result_digest": result_digest(attempt.result)})

    @contextmanager
    def inside(self, call: ToolCall, run: AsyncRun) -> Iterator[None]:
        """Wraps the work of a tool call that was allowed in `run`. A stop of its sub-agent becomes a denial."""
        try:
            with using_tool(call.name, call.actor, self.current(), run):
                yield
        except ChildStopped as stop:
            if is_below(run, stop):
                raise Denied(str(stop), stop.reason) from None
            raise

    @asynccontextmanager
    async def model(
        self, describe: Callable[[], ModelRequest], is_answer: Callable[[BaseException], bool], actor: Actor
    ) -> AsyncIterator[Meter | None]:
        """`is_answer` knows the errors by which a framework passes on a provider's, where they have no status."""
        given, action = self.current(), None
        with asking(given, "model", actor, may_park=self.parks):
            run = await run_of(given, actor)
            # An unmetered call still asks once the run has stopped: that ends a loop whose stop a sub-agent swallowed.
            if self.models or run.status == "stopped":
                call = describe()
                action = await self.ask(run, call.model, call.fields())
        if action is None:
            yield None
            return
        meter, began = Meter(call), monotonic()
        try:
            yield meter
        except BaseException as error:
            _note_error(meter, error, is_answer)
            if never_sent(error):
                await settle(action, {"outcome": "not_executed"})
            else:
                await action.end(error, meter.settlement(monotonic() - began))
            raise
        await settle(action, meter.settlement(monotonic() - began) | {"outcome": "succeeded"})


async def settle(action: AsyncAction, settlement: Json) -> None:
    """The work is done, so its result must reach the agent even if the service cannot be told."""
    try:
        await action.settle(**settlement)
    except Unsettled as failure:
        log.warning("%s", failure)


def never_sent(error: BaseException) -> bool:
    return any(type(cause).__name__ in _NEVER_SENT for cause in _causes(error))


def _note_error(meter: Meter, error: BaseException, is_answer: Callable[[BaseException], bool]) -> None:
    for cause in _causes(error):
        status = getattr(cause, "status_code", None)
        if isinstance(status, int) and 300 <= status < 1000:
            meter.begin(status, "")
        # The providers' SDKs give an error that arrives inside a stream its `body`.
        meter.failed |= is_answer(cause) or isinstance(getattr(cause, "body", None), dict)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


@contextmanager
def raising_as(base: type[Exception] | None) -> Iterator[None]:
    """Makes our errors also a `base`, the one kind that a framework neither retries, wraps nor turns into text."""
    try:
        yield
    except ApprovalsError as error:
        if base is None or isinstance(error, base):
            raise
        ours = type(error)
        both = type(ours.__name__, (ours, base), {"__module__": ours.__module__})(*error.args)
        vars(both).update(vars(error))
        raise both.with_traceback(error.__traceback__) from error.__cause__
