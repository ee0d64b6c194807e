import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

from approvals.model_calls.apis import Api, Json, at, count_at, dump, objects
from approvals.model_calls.bounds import Bound
from approvals.model_calls.features import Features
from approvals.model_calls.prompts import audio_tokens, input_tokens, text_tokens

LARGEST_OUTPUT_TOKENS = 128_000
# Enough for a short spell of thinking, and a tool call or a page of text after it.
SMALLEST_LOWERED_CAP = 4096
_ANSWER_TOKENS = 2048
OUTPUT_CAPS: dict[Api, tuple[str, ...]] = {
    "chat": ("max_completion_tokens", "max_tokens"),
    "responses": ("max_output_tokens",),
    "messages": ("max_tokens",),
    "embeddings": (),
    "compact": (),
}


@dataclass(frozen=True)
class ModelRequest:
    """`content` is the body to send, and `bound` what it can use."""

    api: Api
    model: str
    content: bytes
    bound: Bound
    choices: int
    cap: int | None
    # Whether `content` asks a stream for usage that the caller did not ask for.
    adds_usage: bool
    # The base URL or the name of whoever bills it: one model has different prices at different hosts.
    provider: str | None

    @classmethod
    def read(cls, api: Api, raw: bytes, *, provider: str | None = None) -> Self:
        """Raises ValueError, naming the cause, for a body that cannot be bounded."""
        with parsed(raw) as body:
            return cls.of(api, body, provider=provider)

    @classmethod
    def of(
        cls,
        api: Api,
        document: object,
        *,
        provider: str | None = None,
        output_cap: int | None = None,
        model: str | None = None,
    ) -> Self:
        """`read`, for a body that is already dicts and lists. `content` asks a chat stream for its usage.

        A sender that gives `output_cap` adds it where the request has none, and is willing to lower any cap.
        `model` is the one that will answer, where the body names only a deployment of it.
        """
        body = naming_a_model(document)
        if output_cap and OUTPUT_CAPS[api] and stated_cap(api, body) is None:
            body[OUTPUT_CAPS[api][0]] = output_cap
        adds_usage = api == "chat" and _ask_for_usage(body)
        # Written afresh, so that the provider cannot read a repeated or escaped key differently.
        content, choices, cap = dump(body), count_at(body, "n") or 1, stated_cap(api, body)
        body["model"] = model or body["model"]
        bound = _bound(api, body, content, choices)
        if output_cap and cap and cap > SMALLEST_LOWERED_CAP and not bound.features.unbounded:
            bound = replace(bound, min_output_tokens=bound.output_tokens - (cap - SMALLEST_LOWERED_CAP) * choices)
        return cls(
            api, body["model"], content, bound, choices, cap, adds_usage, provider and _without_secrets(provider)
        )

    def with_prompt_of(self, tokens: int) -> Self:
        """For a prompt that is known to be no larger than this."""
        prompt_tokens = min(self.bound.prompt_tokens, tokens + self.bound.audio_tokens)
        return replace(self, bound=replace(self.bound, prompt_tokens=prompt_tokens))

    def lowered(self, output_tokens: int) -> Self:
        """The same call with a cap that keeps its output, in all of its choices, within this."""
        body = json.loads(self.content)
        cap = (self.cap or 0) + (output_tokens - self.bound.output_tokens) // self.choices
        body |= {name: min(body[name], cap) for name in OUTPUT_CAPS[self.api] if body.get(name)}
        # Anthropic refuses a thinking budget that leaves no room for the answer.
        for holder, name in (("thinking", "budget_tokens"), ("reasoning", "max_tokens")):
            if type(budget := at(body, f"{holder}.{name}")) is int and budget > cap - _ANSWER_TOKENS:
                body[holder][name] = cap - _ANSWER_TOKENS
        return replace(self, content=dump(body), cap=cap, bound=replace(self.bound, output_tokens=output_tokens))

    @property
    def served_by(self) -> dict[str, str]:
        return {"provider": self.provider} if self.provider else {}

    def fields(self) -> Json:
        """What to say when asking for this call. The prompt is left out: rules see the model and its features."""
        features = self.bound.features
        arguments = {"model": self.model} | ({"billed_apart": features.names} if features.names else {})
        usage = self.bound.usage() | self.served_by
        unbounded = {"max_cost_usd": "unbounded"} if features.unbounded else {}
        return {"kind": "model", "model": self.model, "usage": usage, "arguments": arguments, **unbounded}


def _without_secrets(provider: str) -> str:
    scheme, _, rest = provider.partition("://")
    host, slash, path = rest.partition("?")[0].partition("/")
    return (f"{scheme}://{host.rpartition('@')[2]}{slash}{path}" if rest else scheme)[:200]


@contextmanager
def parsed(raw: bytes) -> Iterator[Any]:
    """A body that is too deep, to parse or to walk inside the block, is a ValueError like any other fault."""
    try:
        try:
            document = json.loads(raw)
        except ValueError as fault:
            raise ValueError(f"The body is not JSON: {fault}.") from None
        yield document
    except RecursionError:
        raise ValueError("The body is nested too deeply.") from None


def naming_a_model(document: object, instead: str | None = None) -> Json:
    body = document | ({"model": instead} if instead else {}) if isinstance(document, dict) else {}
    model = body.get("model")
    if not (isinstance(model, str) and model.strip() and model.isprintable()):
        raise ValueError("The body must be a JSON object that names a model.")
    return body


def _ask_for_usage(body: Json) -> bool:
    [options, *_] = objects([body.get("stream_options"), {}])
    if not body.get("stream") or options.get("include_usage"):
        return False
    body["stream_options"] = options | {"include_usage": True}
    return True


def _bound(api: Api, body: Json, content: bytes, choices: int) -> Bound:
    cap = stated_cap(api, body)
    given = 0 if api == "embeddings" else LARGEST_OUTPUT_TOKENS if cap is None else cap
    if body.get("prediction"):
        given += text_tokens(dump(body["prediction"]))  # Rejected predictions are billed as output.
    return Bound(
        Features(body),
        prompt_tokens=input_tokens(api, body, content),
        audio_tokens=audio_tokens(body),
        output_tokens=given * choices,
        cache_writes=_cache_writes(api, body, content),
        rereads_prompt=api == "messages" or "claude" in body["model"].lower(),
    )


def _cache_writes(api: Api, body: Json, content: bytes) -> tuple[str, ...]:
    if api == "embeddings":
        return ()
    if at(body, "prompt_cache_options.ttl") == "12h":
        return ("cache_write_tokens", "cache_write_12h_tokens")
    if b'"ttl":"1h"' in content:
        return ("cache_write_tokens", "cache_write_1h_tokens")
    # OpenAI writes to its cache unasked.
    return ("cache_write_tokens",) if api != "messages" or b'"cache_control":' in content else ()


def stated_cap(api: Api, body: Json) -> int | None:
    # Anthropic takes 0 to mean only warming the cache. Servers that copy OpenAI's API may take it to mean no cap.
    caps = (count_at(body, name, least=int(api != "messages")) for name in OUTPUT_CAPS[api])
    return max((cap for cap in caps if cap is not None), default=None)
