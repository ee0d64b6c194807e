"""A parked call as one of the SDK's own paused states.

`needs_approval` would not do for a tool: it is skipped where arguments need converting, comes before the tool's
guardrails, and is not asked again on a resume. So a parked tool pauses as an agent that is used as a tool does, on an
inner run that waits to call `wait_for_approval`. Any answer to that only makes the SDK call the tool again.
"""

import json
import uuid
from collections.abc import AsyncIterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal

from agents import (
    Agent,
    FunctionTool,
    FunctionToolResult,
    Model,
    ModelResponse,
    RunConfig,
    RunState,
    ToolsToFinalOutputFunction,
    ToolsToFinalOutputResult,
    Usage,
)
from agents import agent_tool_state as inner_runs
from agents.tool_context import ToolContext
from openai.types.responses import Response, ResponseCompletedEvent, ResponseFunctionToolCall

from approvals.adapters.parking import Parked
from approvals.client.fields import Json

# Before this release a model cannot end its turn in a checkpoint.
PARKING_VERSIONS = "openai-agents>=0.30,<0.31"
_CALL_ID_PREFIX = "approvals_wait_"
_parked: ContextVar[Parked] = ContextVar("approvals_parked_tool")


async def _asks_again(context: ToolContext[Any], arguments: str) -> str:
    return ""


WAIT = FunctionTool(
    name="wait_for_approval",
    description="Stands for a parked call. No model is shown it.",
    params_json_schema={"type": "object"},
    on_invoke_tool=_asks_again,
    strict_json_schema=False,
    needs_approval=True,
)


class _WaiterModel(Model):
    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        return _call_to_wait(_parked.get())

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        yield as_event(await self.get_response())


# The inner run's agent. A saved state names it, so each agent that parks lists this tool, which is never enabled.
WAITER = Agent[Any]("approvals_waiter", model=_WaiterModel(), tools=[WAIT]).as_tool(
    "approvals_waiter", None, is_enabled=False, run_config=RunConfig(tracing_disabled=True), failure_error_function=None
)


def resume(state: RunState[Any, Any]) -> RunState[Any, Any]:
    """Lets each parked call ask again. It approves nothing, and leaves the program's own interruptions as they are."""
    for item in state.get_interruptions():
        if item.name == WAIT.name:
            state.approve(item)
    return state


async def park_tool(context: ToolContext[Any], parked: Parked) -> None:
    token = _parked.set(parked)
    try:
        await WAITER.on_invoke_tool(context, '{"input": ""}')
    finally:
        _parked.reset(token)


def has_paused_inside(context: ToolContext[Any]) -> bool:
    return inner_runs.has_pending_agent_tool_run(_inner_run(context))


def unpark_tool(context: ToolContext[Any]) -> None:
    """Forgets the inner run that stood for the call. A real sub-agent's is left to go on."""
    inner = _inner_run(context)
    agent = inner and inner_runs._nested_decision_state(inner)._current_agent
    if context.tool_call and agent is WAITER._agent_instance:
        inner_runs.drop_agent_tool_run_result(
            context.tool_call, scope_id=inner_runs.get_agent_tool_state_scope(context)
        )


def _inner_run(context: ToolContext[Any]) -> Any:
    scope_id = inner_runs.get_agent_tool_state_scope(context)
    return context.tool_call and inner_runs.peek_agent_tool_run_result(context.tool_call, scope_id=scope_id)


def parked_response(parked: Parked, *, inside_a_tool: bool) -> ModelResponse:
    """In place of a model's answer. The SDK has no checkpoint for an agent that is used as a tool."""
    if inside_a_tool:
        return _call_to_wait(parked)
    return ModelResponse([], Usage(), None, checkpoint_reason=json.dumps(parked.about))


@dataclass
class NotAtWaits:
    """The `tool_use_behavior` of an agent that any tool's result can end, so that a parked model call does not."""

    own: Literal["stop_on_first_tool"] | ToolsToFinalOutputFunction

    async def __call__(self, context: Any, results: list[FunctionToolResult]) -> ToolsToFinalOutputResult:
        if any(result.tool.name == WAIT.name for result in results):
            return ToolsToFinalOutputResult(is_final_output=False)
        if not callable(self.own):
            return ToolsToFinalOutputResult(is_final_output=True, final_output=results[0].output)
        decided = self.own(context, results)
        return decided if isinstance(decided, ToolsToFinalOutputResult) else await decided


def as_event(parked: ModelResponse) -> ResponseCompletedEvent:
    response = Response.model_construct(id=None, output=parked.output, usage=None)
    event = ResponseCompletedEvent(type="response.completed", sequence_number=0, response=response)
    return Model.with_turn_decision(event, checkpoint_reason=parked.checkpoint_reason)


def without_waits(call: Json) -> Json:
    """The arguments of a model call, as they would be had nothing been parked."""
    items = call["input"]
    if not isinstance(items, str):
        items = [item for item in items if not str(item.get("call_id")).startswith(_CALL_ID_PREFIX)]
    return call | {"input": items, "tools": [tool for tool in call["tools"] if tool is not WAIT]}


def _call_to_wait(parked: Parked) -> ModelResponse:
    call = ResponseFunctionToolCall(
        type="function_call",
        call_id=f"{_CALL_ID_PREFIX}{uuid.uuid4().hex}",
        name=WAIT.name,
        arguments=json.dumps(parked.about),
    )
    return ModelResponse([call], Usage(), None)
