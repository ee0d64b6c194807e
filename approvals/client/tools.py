"""The decorator that makes each call of a function an action."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, TypeVar, overload

from approvals.client.api import log
from approvals.client.arguments import jsonable
from approvals.client.comments import approval_note
from approvals.client.edits import CannotEdit, following_edits, with_changes
from approvals.client.errors import ApprovalsError
from approvals.client.fields import Json
from approvals.client.helpers import perform
from approvals.client.run import AsyncRun, Run, entered
from approvals.client.settling import AsyncAction
from approvals.client.transport import block_on
from approvals.values.changes import merged

F = TypeVar("F", bound=Callable[..., Any])


def current_run() -> Run:
    """The run whose block the caller is in. Async code takes `current_run().as_async()`."""
    if not entered.get():
        raise ApprovalsError(
            "No run is open here. Call this inside `with client.run(...)`; in a new thread, give the run explicitly."
        )
    return entered.get()[-1].as_sync()


@overload
def tool(function: F, /) -> F: ...


@overload
def tool(
    *,
    name: str | None = None,
    run: Run | AsyncRun | None = None,
    omit: Collection[str] = (),
    settle: Callable[[Any], Json] | None = None,
    with_note: Callable[[Any, str], Any] | None = None,
    **fields: Any,
) -> Callable[[F], F]: ...


def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Guards a sync or async function: each call is asked for, with its arguments, in `run` or else the current run.

    `fields` are those of `Run.action`; one that is a function is given the call's arguments, as a dict. `omit` names
    parameters that are not sent. `settle` turns the result into the fields of `Action.settle`. `with_note` joins to the
    result the words that tell a model of an approver's changes or comment.

    Arguments are sent by name, with defaults filled in, as `jsonable` shows them. An approval does not cover those that
    are omitted. If an approver changes some, the function is called once with the new values, in the types of the old
    ones, and `fields` are worked out again. A value that does not fit its type raises `Edited`.
    """
    return functools.partial(_guard, **options) if function is None else _guard(function, **options)


def _guard(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    run: Run | AsyncRun | None = None,
    omit: Collection[str] = (),
    settle: Callable[[Any], Json] | None = None,
    with_note: Callable[[Any, str], Any] | None = None,
    **fields: Any,
) -> Callable[..., Any]:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("A generator runs after its call has returned. Use `run.action(...)` inside it instead.")
    signature = inspect.signature(function)
    action_name = name or function.__name__
    omitted = {omit} if isinstance(omit, str) else set(omit)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    if (unknown := omitted - signature.parameters.keys()) and not takes_any:
        raise TypeError(f"`omit` names {', '.join(sorted(unknown))}, which {action_name} does not take.")

    async def call(core: AsyncRun, args: tuple[Any, ...], kwargs: Json) -> Any:
        given = _arguments(signature, args, kwargs)
        sent = {key: value for key, value in given.items() if key not in omitted}

        async def ask(changes: Json) -> tuple[AsyncAction, Json, Json]:
            if changes and "arguments" in fields:
                raise CannotEdit("the arguments that were shown are not the function's own")
            arguments = given | with_changes(sent, changes)
            asked: Json = {"arguments": merged(jsonable(sent), changes) if changes else sent}
            asked |= {key: value(arguments) if callable(value) else value for key, value in fields.items()}
            return await core.ask(action_name, **asked), arguments, changes

        action, arguments, changes = await following_edits(ask)
        if changes:
            log.warning("A person changed %s in a call of %s.", ", ".join(changes), action_name)
            args, kwargs = _as_call(signature, args, kwargs, {key: arguments[key] for key in changes})
        result = await perform(core, action, lambda _: function(*args, **kwargs), settle)
        note = approval_note(action.comment, changes)
        return with_note(result, note) if with_note and note else result

    def guarded(*args: Any, **kwargs: Any) -> Any:
        return block_on(call((run or current_run()).as_sync()._core, args, kwargs))

    async def guarded_async(*args: Any, **kwargs: Any) -> Any:
        return await call((run or current_run()).as_async(), args, kwargs)

    return functools.wraps(function)(guarded_async if inspect.iscoroutinefunction(function) else guarded)


def _arguments(signature: inspect.Signature, args: tuple[Any, ...], kwargs: Json) -> Json:
    """By name, with defaults filled in and `**kwargs` flattened, so that a policy rule finds `to` however it came."""
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    arguments = dict(bound.arguments)
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD and not arguments[name].keys() & arguments.keys():
            arguments |= arguments.pop(name)
    return arguments


def _as_call(
    signature: inspect.Signature, args: tuple[Any, ...], kwargs: Json, changed: Json
) -> tuple[tuple[Any, ...], Json]:
    """The call with values in place of some that `_arguments` named."""
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    flattened = {name: value for name, value in changed.items() if name not in bound.arguments}
    bound.arguments.update({name: value for name, value in changed.items() if name not in flattened})
    return bound.args, bound.kwargs | flattened
