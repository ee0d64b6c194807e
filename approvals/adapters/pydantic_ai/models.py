"""A model that asks first."""

import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.exceptions import ModelAPIError
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from approvals.adapters.gating import CallGuard
from approvals.adapters.model_shapes import as_request, as_usage
from approvals.adapters.sub_agents import UNKNOWN_ACTOR, Actor
from approvals.client.fields import Json
from approvals.model_calls import Meter, ModelRequest, text_tokens

_OWN_SETTING = re.compile("(?:openai|anthropic)_(.+)")
_HOSTED_CALLS = {"file_search": "file_search_call", "code_execution": "code_interpreter_call"}
_ADVISOR_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
# A model is not told which agent calls it.
acting: ContextVar[Actor] = ContextVar("approvals_actor", default=UNKNOWN_ACTOR)


class GatedModel(WrapperModel):
    def __init__(self, wrapped: Model, call_guard: CallGuard) -> None:
        super().__init__(wrapped)
        self._call_guard = call_guard

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        async with self._allowed(messages, model_settings, model_request_parameters, acting.get()) as meter:
            response = await super().request(messages, model_settings, model_request_parameters)
            _note_answer(meter, response)
        return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        # A stream can be opened by the task that reads it, where `acting` is not set.
        actor = actor_of(run_context) if run_context else acting.get()
        async with (
            self._allowed(messages, model_settings, model_request_parameters, actor) as meter,
            super().request_stream(messages, model_settings, model_request_parameters, run_context) as stream,
        ):
            try:
                yield stream
            finally:
                _note_answer(meter, stream.get())

    def _allowed(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
        actor: Actor,
    ) -> AbstractAsyncContextManager[Meter | None]:
        merged = {**(self.settings or {}), **(settings or {})}
        return self._call_guard.model(lambda: _describe(self.wrapped, messages, merged, parameters), _is_answer, actor)


def actor_of(context: RunContext[Any]) -> Actor:
    return Actor(context.agent.name if context.agent else None)


def _describe(
    model: Model, messages: list[ModelMessage], settings: Json, parameters: ModelRequestParameters
) -> ModelRequest:
    # A provider's own setting, such as `openai_service_tier`, wins over the general one.
    options = settings | {own[1]: value for name, value in settings.items() if (own := _OWN_SETTING.fullmatch(name))}
    tools = [*parameters.function_tools, *parameters.output_tools]
    hosted = [{"type": tool.kind} | _limits(tool) for tool in parameters.native_tools]
    continues = any(isinstance(message, ModelResponse) for message in messages)
    stored = (options.pop(name, None) for name in ("previous_response_id", "conversation_id", "previous_message_id"))
    body = {
        "model": model.model_name,
        "instructions": [part.content for part in parameters.instruction_parts or ()],
        "input": [_part(part) for message in messages for part in message.parts],
        "tools": [{"name": tool.name, "about": [tool.description, tool.parameters_json_schema]} for tool in tools]
        + [*hosted, *options.get("native_tools", ())],
        "text": parameters.output_object,
        "reasoning": {"mode": options.get("reasoning_mode")},
        "conversation": [name for name in stored if name and (continues or name != "auto")],
        "cache": [{"ttl": "1h"} for name, value in settings.items() if "cache" in name and "1h" in str(value)],
    }
    return as_request(body, options, model.base_url or model.system)


def _limits(tool: object) -> Json:
    return {name: getattr(tool, name, None) for name in ("max_uses", "max_tokens", "model")}


def _part(part: Any) -> Json:
    content = getattr(part, "content", None)
    items = [_attachment(item) or item for item in (content if isinstance(content, list | tuple) else [content])]
    call = [getattr(part, name, None) for name in ("tool_name", "tool_call_id", "args")]
    return {"role": part.part_kind, "content": items, "call": call}


def _attachment(item: object) -> Json | None:
    kind = getattr(item, "kind", None)
    if kind == "image-url" or (kind == "binary" and getattr(item, "is_image", False)):
        return {"type": "image"}
    return {"type": "file"} if kind in ("binary", "document-url", "audio-url", "video-url", "uploaded-file") else None


def _note_answer(meter: Meter | None, response: ModelResponse) -> None:
    if meter is None:
        return
    meter.saw_output(sum(text_tokens(str(_part(part))) for part in response.parts))
    if response.state != "complete":  # Counts from part of a stream are too low.
        return
    about, details = response.provider_details or {}, response.usage.details
    usage = as_usage(vars(response.usage))
    if details.get("advisor_iterations"):
        advisor = next((call.model for call in meter.call.bound.features.inner_calls if call.model), None)
        advice = {name: details.get(f"advisor_{name}", 0) for name in _ADVISOR_COUNTS}
        usage["iterations"] = [dict(usage), advice | {"model": advisor}]
    billed = {"cost": about.get("cost"), "is_byok": about.get("is_byok"), "cost_details": about}
    used = [_HOSTED_CALLS.get(part.tool_name) for part in response.parts if part.part_kind == "builtin-tool-call"]
    output = [{"type": kind} for kind in used]
    meter.note({**about, "model": response.model_name, "usage": usage | billed, "output": output})


def _is_answer(error: BaseException) -> bool:
    """The same error with a cause may be a connection that broke."""
    return isinstance(error, ModelAPIError) and error.__cause__ is None
