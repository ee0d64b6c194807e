"""The middleware, which asks before each tool and model call."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import ensure_config
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from approvals import AsyncRun, Run
from approvals.adapters.gating import REFUSALS, CallGuard, Declarations, ToolCall, raising_as
from approvals.adapters.langchain.models import RequestDescriber, is_answer, watching
from approvals.adapters.parking import OnPending, Parked, parks
from approvals.adapters.sub_agents import Actor
from approvals.client.transport import block_on

Handler = Callable[[Any], Any]
AsyncHandler = Callable[[Any], Awaitable[Any]]


class Gate(AgentMiddleware[Any, Any]):
    """Asks before each tool and model call. List it last, so that it sees each retry and the final arguments.

    `run` is by default the one whose block the call is in. `declare` gives action fields by the name of a tool or
    model, each a value or a function of the arguments. `models=False` leaves model calls to be metered elsewhere.
    `on_pending="interrupt"` parks the job instead of waiting for a person, and the interrupt's `value` says for what.
    Resume with None: a `Command(resume=...)` proves nothing here, and a tool's own `interrupt` would take its value.

    A sub-agent is a subgraph, or a gated agent that a gated tool calls. Its child run has its `name`, or else the
    tool's or the node's.
    """

    def __init__(
        self,
        run: Run | AsyncRun | None = None,
        *,
        declare: Declarations | None = None,
        models: bool = True,
        on_pending: OnPending = "wait",
    ) -> None:
        self._async = CallGuard(run, declare, models, parks=parks(on_pending))
        self._sync = replace(self._async, blocking=True)
        # By the graph's task, the async tool calls that are under way in it.
        self._under_way: dict[str, set[asyncio.Event]] = {}
        self._describer = RequestDescriber()

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return block_on(_call_tool(self._sync, request, _awaitable(handler)))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: AsyncHandler) -> Any:
        """A `ToolNode` cuts off its other calls at the first interrupt, so an interrupt first waits for them."""
        task, ended = _task_path(), asyncio.Event()
        under_way = self._under_way.setdefault(task, set())
        under_way.add(ended)
        try:
            try:
                return await _call_tool(self._async, request, handler)
            finally:
                ended.set()
                under_way.discard(ended)
                if not under_way:
                    self._under_way.pop(task, None)
        except GraphInterrupt:
            for sibling in list(under_way):
                await sibling.wait()
            raise

    def wrap_model_call(self, request: ModelRequest[Any], handler: Handler) -> Any:
        return block_on(self._call_model(self._sync, request, _awaitable(handler)))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: AsyncHandler) -> Any:
        return await self._call_model(self._async, request, handler)

    async def _call_model(self, call_guard: CallGuard, request: ModelRequest[Any], handler: AsyncHandler) -> Any:
        with raising_as(GraphBubbleUp), _interrupting():
            async with call_guard.model(lambda: self._describer.describe(request), is_answer, _actor()) as meter:
                with watching(meter):
                    return await handler(request)


async def _call_tool(call_guard: CallGuard, request: ToolCallRequest, handler: AsyncHandler) -> Any:
    asked = request.tool_call
    answers = _answers(request.state)
    asking = (answer for answer in reversed(answers) if any(made["id"] == asked["id"] for made in answer.tool_calls))
    words = next((str(answer.text) for answer in asking), "")
    call = ToolCall(asked["id"], asked["name"], asked["args"], len(answers), words, _actor())
    try:
        with raising_as(GraphBubbleUp), _interrupting():
            async with call_guard.tool(call, pauses=(GraphInterrupt,)) as attempt:
                edited = attempt.changes and request.override(tool_call={**asked, "args": attempt.arguments})
                result = await handler(edited or request)
                attempt.result = getattr(result, "content", result)
                attempt.failed = getattr(result, "status", None) == "error"
    except REFUSALS as refusal:
        return ToolMessage(str(refusal), name=call.name, tool_call_id=call.id, status="error")
    # A `return_direct` tool's result is the agent's answer, and no model reads it.
    if attempt.note and not (request.tool and request.tool.return_direct):
        _add_note(result, call.id, attempt.note)
    return result


@contextmanager
def _interrupting() -> Iterator[None]:
    try:
        yield
    except Parked as parked:
        # `interrupt` returns each value that the task has been resumed with, and none of those is an answer.
        while True:
            interrupt(parked.about)


def _task_path() -> str:
    """For a node of a subgraph it is such as `researcher:ID|tools:ID`."""
    return str(ensure_config()["metadata"].get("langgraph_checkpoint_ns", ""))


def _actor() -> Actor:
    """An agent is known by the `name` that `create_agent` was given, or else by its subgraph's node."""
    metadata = ensure_config()["metadata"]
    nodes = [part.partition(":")[0] for part in _task_path().split("|") if ":" in part]
    outer = nodes[-2] if len(nodes) > 1 else None
    return Actor(metadata.get("lc_agent_name") or (None if outer == "tools" else outer), is_sub_agent=outer is not None)


def _add_note(result: Any, call_id: str | None, note: str) -> None:
    """A tool returns its message, a `Command` that holds it, or a list of those."""
    if isinstance(result, Command):
        _add_note(result.update.get("messages") if isinstance(result.update, dict) else result.update, call_id, note)
    elif isinstance(result, list):
        for item in result:
            _add_note(item, call_id, note)
    elif isinstance(result, ToolMessage) and result.tool_call_id == call_id:
        own = result.content
        result.content = f"{own}\n\n{note}" if isinstance(own, str) else [*own, {"type": "text", "text": note}]


def _answers(state: Any) -> list[AIMessage]:
    messages = state.get("messages", ()) if isinstance(state, dict) else getattr(state, "messages", state)
    return [message for message in messages if isinstance(message, AIMessage)] if isinstance(messages, list) else []


def _awaitable(handler: Handler) -> AsyncHandler:
    async def call(request: Any) -> Any:
        return handler(request)

    return call
