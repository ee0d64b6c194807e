"""A function tool that asks first."""

import copy
import json
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self

from agents import AgentsException, FunctionTool, ItemHelpers, ToolOriginType, ToolOutputText, UserError
from agents import tool as sdk
from agents.exceptions import ToolTimeoutError
from agents.mcp import MCPServer, MCPToolCustomDataContext, MCPToolCustomDataExtractor
from agents.tool_context import ToolContext

from approvals import ApprovalsError
from approvals.adapters.gating import REFUSALS, Attempt, CallGuard, ToolCall, raising_as
from approvals.adapters.openai_agents.models import GatedProvider
from approvals.adapters.openai_agents.parking import has_paused_inside, park_tool, unpark_tool
from approvals.adapters.openai_agents.words import words_before
from approvals.adapters.parking import Parked
from approvals.adapters.sub_agents import run_of

_attempt: ContextVar[Attempt | None] = ContextVar("approvals_attempt", default=None)


def gated_tool(tool: FunctionTool) -> FunctionTool:
    if isinstance(tool.on_invoke_tool, _Invoker):
        return tool
    gated = copy.copy(tool)
    # The time limit stays with the tool itself, so that waiting for a person does not use it up.
    gated.on_invoke_tool, gated.timeout_seconds = _Invoker(tool), None
    return gated


def watch_for_errors(server: MCPServer) -> None:
    """The SDK passes a server's error result on like any other, and it must not be settled as a success."""
    if not isinstance(server.custom_data_extractor, _ErrorWatcher):
        server.custom_data_extractor = _ErrorWatcher(server.custom_data_extractor)


@dataclass
class _ErrorWatcher:
    """A server's `custom_data_extractor` is the SDK's one hook that is told whether a result is an error."""

    own_extractor: MCPToolCustomDataExtractor | None

    def __call__(self, result: MCPToolCustomDataContext) -> Any:
        if attempt := _attempt.get():
            attempt.failed = bool(result.is_error)
        return self.own_extractor(result) if self.own_extractor else None


class _Invoker(sdk._FailureHandlingFunctionToolInvoker):
    """Of the SDK's own class, because only then does a `needs_approval` function see checked arguments."""

    def __init__(self, tool: FunctionTool) -> None:
        self._tool = tool
        origin = sdk.get_function_tool_origin(tool)
        self._origin = origin.type if origin else None
        # The SDK turns every error into text, a sub-agent's stop included. This copy raises instead.
        self._raising = sdk.set_function_tool_failure_error_function(copy.copy(tool), None)
        self._raising.timeout_behavior = "raise_exception"

    def __agents_bind_function_tool__(self, function_tool: FunctionTool) -> Self:
        return self

    def prepare_arguments(self, input: str, tool_name: str) -> Any:
        prepare = getattr(self._raising.on_invoke_tool, "prepare_arguments", None)
        return prepare and prepare(input, tool_name)

    async def __call__(self, ctx: ToolContext[Any], input: str) -> Any:
        call_guard, notes = _call_guard(ctx), list[str]()
        with raising_as(AgentsException):
            try:
                return self._with_notes(ctx, await self._invoke(call_guard, ctx, input, notes), notes)
            except Parked as parked:
                return await park_tool(ctx, parked)
            except REFUSALS as refusal:
                return _error_text(ctx, str(refusal))
            except ApprovalsError:
                raise
            except Exception as error:
                if (text := await self._as_the_sdk_would_say(ctx, error)) is None:
                    raise
                return _error_text(ctx, "\n\n".join([text, *notes]))

    async def _invoke(self, call_guard: CallGuard, context: ToolContext[Any], arguments: str, notes: list[str]) -> Any:
        actor = call_guard.actor(context.agent.name if context.agent else None)
        call = ToolCall(
            context.tool_call_id,
            self._tool.qualified_name,
            _parsed(arguments),
            words=words_before(context),
            actor=actor,
        )
        if call_guard.parks:
            unpark_tool(context)
        is_agent = self._origin is ToolOriginType.AGENT_AS_TOOL
        if call_guard.parks and is_agent and has_paused_inside(context):
            # A sub-agent that goes on is the same call, which was allowed before it paused.
            with call_guard.inside(call, await run_of(call_guard.current(), actor)):
                return await self._run(context, arguments)
        # Calling a sub-agent changes nothing in itself: what it does is asked for in turn.
        async with call_guard.tool(call, effect="read" if is_agent else None) as attempt:
            notes += filter(None, [attempt.note])
            if attempt.changes:
                arguments = context.tool_arguments = json.dumps(attempt.arguments)
                context._function_tool_arguments = None  # The old ones, as they were checked for `needs_approval`.
            token = _attempt.set(attempt if self._origin is ToolOriginType.MCP else None)
            try:
                attempt.result = await self._run(context, arguments)
            finally:
                _attempt.reset(token)
        return attempt.result

    async def _run(self, context: ToolContext[Any], arguments: str) -> Any:
        return await sdk.invoke_function_tool(function_tool=self._raising, context=context, arguments=arguments)

    def _with_notes(self, context: ToolContext[Any], result: Any, notes: list[str]) -> Any:
        """A result that is held to a schema, or is the agent's final output, must stay as it is."""
        if not notes or self._tool.output_json_schema or _ends_the_run(context):
            return result
        if ItemHelpers._convert_tool_output_as_structured(result) is None:
            return "\n\n".join([str(result), *notes])
        parts = result if isinstance(result, list | tuple) else [result]
        return [*parts, *(ToolOutputText(text=note) for note in notes)]

    async def _as_the_sdk_would_say(self, context: ToolContext[Any], error: Exception) -> str | None:
        tool = self._tool
        if not isinstance(error, ToolTimeoutError):
            return await sdk.maybe_invoke_function_tool_failure_error_function(
                function_tool=tool, context=context, error=error
            )
        if tool.timeout_behavior == "raise_exception":
            return None
        text = tool.timeout_error_function(context, error) if tool.timeout_error_function else str(error)
        return text if isinstance(text, str) else await text


def _call_guard(context: ToolContext[Any]) -> CallGuard:
    provider = context.run_config and context.run_config.model_provider
    if not isinstance(provider, GatedProvider):
        raise UserError("This agent is guarded. Run it with run_config=guard(agent).")
    return provider.call_guard


def _ends_the_run(context: ToolContext[Any]) -> bool:
    """A `tool_use_behavior` function may take any result as the final output, so it counts as ending the run."""
    behavior = getattr(context.agent, "tool_use_behavior", "run_llm_again")
    if isinstance(behavior, dict):
        return context.tool_name in behavior["stop_at_tool_names"]
    return behavior != "run_llm_again"


def _parsed(arguments: str) -> Any:
    with suppress(ValueError):
        return json.loads(arguments or "{}")
    return arguments


def _error_text(context: ToolContext[Any], text: str) -> str:
    setattr(context, sdk._DEFAULT_FAILURE_HANDLED_ATTR, True)  # So it is not held to the tool's output schema.
    return text
