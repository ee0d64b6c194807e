"""A model that asks first. The SDK's hooks would not do: none fires when a call fails."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, cast

import agents
from agents import AgentsException, FunctionTool, Model, ModelBehaviorError, ModelProvider, ModelResponse, Tool
from openai import AsyncOpenAI

from approvals.adapters.gating import CallGuard, raising_as
from approvals.adapters.model_shapes import as_request
from approvals.adapters.openai_agents.parking import as_event, parked_response, without_waits
from approvals.adapters.parking import Parked
from approvals.adapters.sub_agents import is_inside_a_tool
from approvals.client.fields import Json
from approvals.model_calls import Meter, ModelRequest, text_tokens

_HOSTED = (
    agents.FileSearchTool,
    agents.WebSearchTool,
    agents.HostedMCPTool,
    agents.ImageGenerationTool,
    agents.CodeInterpreterTool,
    agents.ToolSearchTool,
    agents.ProgrammaticToolCallingTool,
)
_PARAMETERS = list(inspect.signature(Model.get_response).parameters)[1:]
_COUNTS = ("input_tokens", "output_tokens", "total_tokens")
_OWN = {"get_response", "stream_response", "_reports_dispatch", "_answer", "_allowed", "_call_guard", "_gated"}

# The SDK tells a model nothing of the agent whose turn it is.
agent_in_turn: ContextVar[str | None] = ContextVar("approvals_agent_in_turn", default=None)


def is_hosted(tool: Tool) -> bool:
    return isinstance(tool, _HOSTED)


class GatedProvider(ModelProvider):
    def __init__(self, provider: ModelProvider, call_guard: CallGuard) -> None:
        self._provider: ModelProvider = provider._provider if isinstance(provider, GatedProvider) else provider
        self.call_guard = call_guard

    def get_model(self, model_name: str | None) -> Model:
        return GatedModel(self._provider.get_model(model_name), self.call_guard)

    async def aclose(self) -> None:
        await self._provider.aclose()


class GatedModel(Model):
    def __init__(self, model: Model, call_guard: CallGuard) -> None:
        self._gated: Model = model._gated if type(model) is GatedModel else model
        self._call_guard = call_guard

    def __getattribute__(self, name: str) -> Any:
        """All else is the model's own, its class included: the runner treats some kinds of model specially."""
        return object.__getattribute__(self, name) if name in _OWN else getattr(self._gated, name)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        try:
            return await self._answer(_named(args, kwargs))
        except Parked as parked:
            return parked_response(parked, inside_a_tool=is_inside_a_tool())

    async def _answer(self, call: Json) -> ModelResponse:
        with raising_as(AgentsException):
            async with self._allowed(call) as meter:
                response = await self._gated.get_response(**call)
                if meter:
                    meter.saw_output(text_tokens(str(response.output)))
                    output = [item.model_dump(warnings=False) for item in response.output if "_call" in item.type]
                    meter.note({"usage": response.raw_usage or _usage(response.usage), "output": output})
        return response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        call = _named(args, kwargs)
        try:
            with raising_as(AgentsException):
                async with self._allowed(call) as meter:
                    events = cast(AsyncGenerator[Any], self._gated.stream_response(**call))
                    async with aclosing(events):
                        async for event in events:
                            if meter:
                                _note_event(meter, event)
                            yield event
        except Parked as parked:
            yield as_event(parked_response(parked, inside_a_tool=is_inside_a_tool()))

    def _allowed(self, call: Json) -> AbstractAsyncContextManager[Meter | None]:
        return self._call_guard.model(
            lambda: _describe(self._gated, call), _is_answer, self._call_guard.actor(agent_in_turn.get())
        )


def _named(args: tuple[Any, ...], kwargs: Json) -> Json:
    call = without_waits(dict(zip(_PARAMETERS, args, strict=False)) | kwargs)
    # The SDK's own counts leave out a provider's cost and its less common kinds of token.
    return call | {"model_settings": replace(call["model_settings"], preserve_raw_usage=True)}


def _describe(model: Model, call: Json) -> ModelRequest:
    settings, schema = call["model_settings"], call["output_schema"]
    handoffs = [{"about": [to.tool_name, to.tool_description, to.input_json_schema]} for to in call["handoffs"]]
    body = {
        "model": str(getattr(model, "model", type(model).__name__)),
        "instructions": call["system_instructions"],
        "input": call["input"],
        "tools": [*map(_tool, call["tools"]), *handoffs],
        "text": schema and not schema.is_plain_text() and schema.json_schema(),
        "previous_response_id": call.get("previous_response_id"),
        "conversation": call.get("conversation_id"),
        "prompt": call.get("prompt"),
    }
    # A model has no public name for its client, so that is found by its type.
    urls = (part.base_url for part in vars(model).values() if isinstance(part, AsyncOpenAI))
    return as_request(body, vars(settings) | (settings.extra_args or {}), next(urls, None))


def _tool(tool: Tool) -> Json:
    if isinstance(tool, FunctionTool):
        return {"about": [tool.name, tool.description, tool.params_json_schema]}
    if not is_hosted(tool):
        return {"type": "local_shell"}
    return {"type": tool.name, **getattr(tool, "tool_config", {})}


def _note_event(meter: Meter, event: Any) -> None:
    if isinstance(delta := getattr(event, "delta", None), str) or event.type == "response.output_item.added":
        meter.saw_output(text_tokens(delta or " "))
    elif event.type in ("response.completed", "response.incomplete", "response.failed", "error"):
        meter.note(event.model_dump(warnings=False))


def _usage(usage: Any) -> Json:
    cached = {name: getattr(usage.input_tokens_details, name, None) for name in ("cached_tokens", "cache_write_tokens")}
    return {name: getattr(usage, name) for name in _COUNTS} | {"input_tokens_details": cached}


def _is_answer(error: BaseException) -> bool:
    return isinstance(error, ModelBehaviorError) and "response.failed" in str(error)
