"""Sending an output cap that the provider both accepts and obeys."""

import json
import re
from dataclasses import replace

from approvals.gateway.providers import Provider
from approvals.model_calls import ModelRequest
from approvals.model_calls.apis import Json, dump

_OLD, _NEW = "max_tokens", "max_completion_tokens"
_SMALLEST_CAP = 512
# These refuse the old field, through whatever proxy they are reached.
_OPENAI_REASONING = re.compile(r"(?:.*/)?(?:gpt-[5-9]|o\d)", re.IGNORECASE)
_NAMES_A_CAP = re.compile(r"max_?(?:completion_?|output_?|new_?)?tokens")
_UNKNOWN_FIELD = re.compile(r"unsupported parameter|unrecognized|unknown (?:parameter|field|name)|extra_forbidden")


def with_chat_cap(provider: Provider, body: Json, model: str, default: int) -> Json:
    """Most servers that copy OpenAI's API know only `max_tokens`. Some refuse the newer field, and some ignore it."""
    wants_new = provider.is_openai_or_azure or _OPENAI_REASONING.match(model)
    if body.get(_OLD) is None and body.get(_NEW) is None:
        return _without(body, _OLD, _NEW) | {_NEW if wants_new else _OLD: default}
    if body.get(_OLD) is None and not wants_new:
        return _without(body, _NEW) | {_OLD: body[_NEW]}
    return body


def corrected_request(call: ModelRequest, refusal: bytes, *, cap_is_ours: bool) -> ModelRequest | None:
    """The request to send instead, if the provider has refused something that the gateway put in it.

    No list says how much output each model allows, and a small context leaves less, so a cap is halved until it fits.
    """
    said, body = refusal.decode(errors="replace").lower(), json.loads(call.content)
    if call.adds_usage and "stream_options" in said:
        return replace(call, content=dump(_without(body, "stream_options")), adds_usage=False)
    if call.api == "chat" and _UNKNOWN_FIELD.search(said):
        if _OLD in body and _NEW in said:
            return replace(call, content=dump(_without(body, _OLD) | {_NEW: call.cap}))
        if _NEW in body and _NEW in said:
            return replace(call, content=dump(_without(body, _NEW) | {_OLD: call.cap}))
        return None
    cap = call.cap or 0
    if cap_is_ours and cap > _SMALLEST_CAP and (_NAMES_A_CAP.search(said) or str(cap) in said):
        # Limits are mostly powers of two.
        return call.lowered(call.bound.output_tokens - (cap - 2 ** ((cap - 1).bit_length() - 1)) * call.choices)
    return None


def _without(body: Json, *names: str) -> Json:
    return {name: value for name, value in body.items() if name not in names}
