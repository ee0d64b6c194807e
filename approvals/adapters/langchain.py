"""LangChain's `create_agent(middleware=[Gate()])`, and LangGraph's `ToolNode(wrap_tool_call=...)`."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, cast

from approvals.adapters.versions import require_extra

require_extra("langchain")

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from approvals import AsyncRun, Run
from approvals.adapters.gating import REFUSALS, CallGuard, Declarations, ToolCall, raising_as
from approvals.adapters.model_shapes import as_request, as_usage
from approvals.adapters.parking import OnPending, Parked, parks
from approvals.adapters.sub_agents import Actor
from approvals.client.fields import Json
from approvals.client.transport import block_on
from approvals.model_calls import Meter, text_tokens
from approvals.model_calls import ModelRequest as MeteredRequest
from approvals.model_calls.apis import objects
from approvals.model_calls.usage import read_usage

Handler = Callable[[Any], Any]
AsyncHandler = Callable[[Any], Awaitable[Any]]
_TIER = re.compile("^(?:flex|priority)_")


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
        self._schemas: dict[str, tuple[BaseTool, Json]] = {}

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return block_on(_call_tool(self._sync, request, _awaitable(handler)))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: AsyncHandler) -> Any:
        """A `ToolNode` returns at the first interrupt, so that waits for its other calls, which would be cut off."""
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
            async with call_guard.model(lambda: self._describe(request), _is_answer, _actor()) as meter:
                with _watching(meter):
                    return await handler(request)

    def _describe(self, request: ModelRequest[Any]) -> MeteredRequest:
        model = getattr(request.model, "bound", request.model)
        settings = vars(model) | getattr(model, "model_kwargs", {}) | getattr(request.model, "kwargs", {})
        settings |= request.model_settings
        names = (settings.get(name) for name in ("model_name", "model", "model_id"))
        continues = settings.get("use_previous_response_id") and any(isinstance(m, AIMessage) for m in request.messages)
        body = {
            "model": next(filter(None, names), None) or model.get_name(),
            "input": [_message(message) for message in (request.system_message, *request.messages) if message],
            "tools": [self._schema(tool) for tool in request.tools],
            "text": request.response_format,
            "max_output_tokens": (settings.get("profile") or {}).get("max_output_tokens"),
            "previous_response_id": continues,
        }
        # Each provider's models come in a package of its name.
        package = type(model).__module__.partition(".")[0].removeprefix("langchain_")
        url = getattr(settings.get("root_client"), "base_url", None) or settings.get("anthropic_api_url")
        return as_request(body, settings, url or package)

    def _schema(self, tool: BaseTool | Json) -> Json:
        if isinstance(tool, dict):
            return tool
        known = self._schemas.get(tool.name)
        if known is None or known[0] is not tool:  # Making a schema takes longer than all the rest.
            known = self._schemas[tool.name] = (tool, convert_to_openai_tool(tool))
        return known[1]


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
    """`create_agent` notes its `name`."""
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


def _message(message: BaseMessage) -> Json:
    content = message.content
    if isinstance(content, list):
        # The bound knows an attachment's bytes by the providers' name for them.
        content = [
            {"data" if key == "base64" else key: value for key, value in part.items()}
            if isinstance(part, dict)
            else part
            for part in content
        ]
    return {"role": message.type, "content": content, "calls": getattr(message, "tool_calls", None)}


class _Watcher(BaseCallbackHandler):
    """Sees a model's output as it comes, and its usage even where the agent then fails to parse the answer."""

    run_inline = True

    def __init__(self, meter: Meter) -> None:
        self._meter = meter

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        calls = getattr(getattr(chunk, "message", None), "tool_call_chunks", ())
        self._meter.saw_output(text_tokens(str(token or "")) + sum(len(call["args"] or "") for call in calls))

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        for generation in response.generations[0][:1]:  # Every choice carries the usage of all.
            if isinstance(message := getattr(generation, "message", None), AIMessage):
                self._meter.saw_output(text_tokens(f"{message.content}{message.tool_calls}"))
                self._meter.note(_answer(message))


_watcher: ContextVar[_Watcher | None] = ContextVar("approvals_model_watcher", default=None)
register_configure_hook(_watcher, inheritable=True)


@contextmanager
def _watching(meter: Meter | None) -> Iterator[None]:
    token = _watcher.set(_Watcher(meter) if meter else None)
    try:
        yield
    finally:
        _watcher.reset(token)


def _answer(message: AIMessage) -> Json:
    """The provider's own usage where LangChain has kept it, which it does not for a stream."""
    about = message.response_metadata
    usage = next((own for own in objects([about.get("token_usage"), about.get("usage")]) if read_usage(own)), None)
    if usage is None and (counts := message.usage_metadata):
        # The names of these details begin with the tier, as in `flex_cache_read`.
        taken = {_TIER.sub("", name): count for name, count in counts.get("input_token_details", {}).items()}
        lifetimes = [cast(int, taken.get(f"ephemeral_{ttl}_input_tokens") or 0) for ttl in ("5m", "1h")]
        details = {
            "cache_read_tokens": taken.get("cache_read"),
            "cache_write_tokens": sum(lifetimes) or taken.get("cache_creation"),
            "cache_write_1h_tokens": lifetimes[1],
            "input_audio_tokens": taken.get("audio"),
            "output_audio_tokens": counts.get("output_token_details", {}).get("audio"),
        }
        usage = as_usage({**counts, **details})
    output = objects(message.content) + objects(message.additional_kwargs.get("tool_outputs"))
    return {
        "model": about.get("model_name"),
        "service_tier": about.get("service_tier"),
        "usage": usage,
        "output": output,
    }


def _is_answer(error: BaseException) -> bool:
    """langchain-openai raises a failed response as a ValueError."""
    is_servers = type(error).__name__ == "OpenAIResponsesServerError"
    return is_servers or (isinstance(error, ValueError) and str(error).startswith("ResponseError("))


def _awaitable(handler: Handler) -> AsyncHandler:
    async def call(request: Any) -> Any:
        return handler(request)

    return call
