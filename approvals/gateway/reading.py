"""From the bytes that an agent sent to the request that is reserved for and forwarded."""

from dataclasses import dataclass
from typing import NamedTuple

from approvals.errors import Refusal
from approvals.gateway.output_caps import with_chat_cap
from approvals.gateway.providers import Provider
from approvals.model_calls import Api, ModelRequest
from approvals.model_calls.known_prompts import SHORTEST_BYTES, KnownPrompts, Prompt
from approvals.model_calls.request import naming_a_model, parsed, stated_cap


class ReadRequest(NamedTuple):
    call: ModelRequest
    # The provider's count of input tokens is remembered under this, to bound the conversation's next call.
    prompt: Prompt | None
    cap_is_ours: bool


@dataclass(frozen=True)
class RequestReader:
    output_cap: int
    prompts: KnownPrompts

    def read(self, provider: Provider, api: Api, deployment: str | None, key_id: str, raw: bytes) -> ReadRequest:
        prompt = tokens = None
        try:
            with parsed(raw) as document:
                body = naming_a_model(document, deployment)
                model: str = provider.deployments.get(body["model"].lower()) or body["model"]
                cap_is_ours = stated_cap(api, body) is None
                if api == "chat":
                    body = with_chat_cap(provider, body, model, self.output_cap)
                call = ModelRequest.of(api, body, provider=provider.url, output_cap=self.output_cap, model=model)
                if len(raw) >= SHORTEST_BYTES and api != "embeddings":
                    # What is compacted is a conversation that was sent as responses.
                    counted_as: Api = "responses" if api == "compact" else api
                    prompt, tokens = self.prompts.bound(f"{key_id} {provider.name}", counted_as, body)
        except ValueError as fault:
            raise Refusal("invalid_request", str(fault)) from None
        if "background" in call.bound.features.names:
            raise Refusal("not_metered", "A background response cannot be metered or cut off. Stream it instead.")
        call = call.with_prompt_of(tokens) if tokens else call
        return ReadRequest(call, None if api == "compact" else prompt, cap_is_ours)

    def learn(self, provider: Provider, key_id: str, prompt: Prompt, tokens: int) -> None:
        self.prompts.learn(f"{key_id} {provider.name}", prompt, tokens)
