"""Which run an agent's call is asked for in. Each sub-agent has one child run, named after it.

An agent is a sub-agent if its framework says so, or if it acts inside a tool call of another agent.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from approvals import ApiError, AsyncRun, ChildStopped
from approvals.client import children
from approvals.client.run import entered
from approvals.client.state import RunState
from approvals.values.text import visible_line

_LONGEST_NAME = 200


class Actor(NamedTuple):
    """What a framework says of the agent that makes a call."""

    name: str | None = None
    is_sub_agent: bool = False


class _ToolInUse(NamedTuple):
    name: str
    actor: Actor
    # The run that the adapter was given, and the one in which the call was allowed.
    given: RunState
    charged: RunState


UNKNOWN_ACTOR = Actor()
_tool_in_use: ContextVar[_ToolInUse | None] = ContextVar("approvals_tool_in_use", default=None)


def is_inside_a_tool() -> bool:
    return _tool_in_use.get() is not None


async def run_of(given: AsyncRun, actor: Actor) -> AsyncRun:
    tool = _tool_in_use.get()
    if tool is None:
        return await _child(given, given._state, actor.name) if actor.name and actor.is_sub_agent else given
    if given._state not in (tool.given, tool.charged):
        return given  # The tool has opened a run or a child for the agent itself.
    # An agent with no name of its own may have inherited its caller's.
    return await _child(given, tool.charged, actor.name if actor.name and actor.name != tool.actor.name else tool.name)


async def _child(given: AsyncRun, parent: RunState, name: str) -> AsyncRun:
    name = visible_line(name).strip()[:_LONGEST_NAME] or "unnamed"
    state = parent
    # An agent that calls itself, or is already in a child of its name, stays where it is.
    if not (parent.document.get("within") and parent.document["process"] == name):
        try:
            state = await children.sub_agent(given._api, parent, name)
        except ApiError as refusal:
            # Where the task has no room for a child, the limits of the runs above still hold.
            if refusal.code not in ("too_many_children", "too_deep"):
                raise
    return AsyncRun(given._api, state)


@contextmanager
def using_tool(name: str, actor: Actor, given: AsyncRun, charged: AsyncRun) -> Iterator[None]:
    """While a sub-agent's tool runs, its child is the current run, for whatever else the tool asks."""
    tool = _tool_in_use.set(_ToolInUse(name, actor, given._state, charged._state))
    runs = entered.set(entered.get() if charged is given else (*entered.get(), charged))
    try:
        yield
    finally:
        entered.reset(runs)
        _tool_in_use.reset(tool)


def is_below(run: AsyncRun, stop: ChildStopped) -> bool:
    """Whether the stop is that of a sub-agent which `run` called, and can go on without."""
    state: RunState | None = run._state
    while state and state.document["id"] != stop.run_id:
        state = state.parent
    return state is None
