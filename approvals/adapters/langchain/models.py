"""A LangChain model call in the providers' own shapes: its request, to be bounded, and its usage, to be charged."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

from langchain.agents.middleware import ModelRequest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook
from langchain_core.utils.function_calling import convert_to_openai_tool

from approvals.adapters.model_shapes import as_request, as_usage
from approvals.client.fields import Json
from approvals.model_calls import Meter, text_tokens
from approvals.model_calls import ModelRequest as MeteredRequest
from approvals.model_calls.apis import objects
from approvals.model_calls.usage import read_usage

_TIER = re.compile("^(?:flex|priority)_")


class RequestDescriber:
    def __init__(self) -> None:
        self._schemas: dict[str, tuple[BaseTool, Json]] = {}

    def describe(self, request: ModelRequest[Any]) -> MeteredRequest:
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


def _message(message: BaseMessage) -> Json:
    content = message.content
    if isinstance(content, list):
        # The bound on a call's cost looks for an attachment's bytes under `data`, as the providers name them.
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
def watching(meter: Meter | None) -> Iterator[None]:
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


def is_answer(error: BaseException) -> bool:
    """langchain-openai raises a failed response as a ValueError."""
    is_servers = type(error).__name__ == "OpenAIResponsesServerError"
    return is_servers or (isinstance(error, ValueError) and str(error).startswith("ResponseError("))
