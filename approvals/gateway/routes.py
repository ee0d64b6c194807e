"""One request through the gateway: authenticate, reserve, forward, settle."""

import hashlib
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from approvals.asgi.bearer import Bearers
from approvals.asgi.bodies import read_body
from approvals.asgi.faults import answer
from approvals.enforcer.requests import ActionRequest
from approvals.errors import NotFound, Refusal
from approvals.gateway.call import ModelCall
from approvals.gateway.providers import Provider, providers
from approvals.gateway.settings import GatewaySettings
from approvals.gateway.upstream import call_provider, returned_headers
from approvals.model_calls import Api, ModelRequest
from approvals.model_calls.known_prompts import SHORTEST_BYTES, KnownPrompts, Prompt
from approvals.model_calls.request import parsed
from approvals.relay.asker import agent_with, asker_of
from approvals.relay.cutoff import cut_off, hang_up
from approvals.relay.refusals import error_reply
from approvals.relay.relay import Relay
from approvals.relay.reply import OWN_HEADERS, HttpReply
from approvals.service.inputs import parse
from approvals.service.permissions.callers import Agent
from approvals.settings import load_settings

MAX_BODY_BYTES = 32 * 1024 * 1024
_LARGE_BODY_BYTES = 256 * 1024
_FREE_ROUTE_SECONDS = 60


class Gateway:
    def __init__(self, relay: Relay, bearers: Bearers) -> None:
        settings = load_settings(GatewaySettings, relay.service.context.environ)
        self._relay = relay
        self._output_cap, self._wait_ms = settings.max_output_tokens, settings.wait
        self._providers = providers(settings)
        self._bearers = bearers
        self._prompts = KnownPrompts()
        self.routes = [Route("/gateway/{rest:path}", self)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        await answer(request, send, self._serve(request, send), error_reply, self._bearers)

    async def _serve(self, request: Request, send: Send) -> Response | None:
        # Anthropic's SDK sends its key in either header.
        offered = [request.headers.get("authorization", "").partition(" ")[2], request.headers.get("x-api-key", "")]
        agent, _ = await agent_with(self._bearers, offered)
        provider = self._provider_at(request.scope["path"])
        api = provider.api_at(request)
        raw = await read_body(request, MAX_BODY_BYTES)
        if api is None:
            await self._relay.admission.confirm(agent)
            return await self._forward_free(request, provider, raw)
        await self._forward_metered(request, send, provider, agent, api, raw)
        return None

    def _provider_at(self, path: str) -> Provider:
        for provider in self._providers:
            if path.startswith(provider.base_path):
                return provider
        known = " or ".join(provider.base_path for provider in self._providers)
        raise NotFound("not_found", f"The base URL must end in {known}.")

    def _read(self, provider: Provider, agent: Agent, api: Api, raw: bytes) -> tuple[ModelRequest, Prompt | None]:
        try:
            with parsed(raw) as body:
                call = ModelRequest.of(api, body, provider=provider.url, output_cap=self._output_cap)
                prompt, tokens = (
                    self._prompts.bound(agent.key_id, api, body) if len(raw) >= SHORTEST_BYTES else (None, None)
                )
        except ValueError as fault:
            raise Refusal("invalid_request", str(fault)) from None
        if "background" in call.bound.features.names:
            raise Refusal("not_metered", "A background response cannot be metered or cut off. Stream it instead.")
        return call.with_prompt_of(tokens) if tokens else call, prompt

    async def _forward_metered(
        self, request: Request, send: Send, provider: Provider, agent: Agent, api: Api, raw: bytes
    ) -> None:
        read = partial(self._read, provider, agent, api, raw)
        share = self._relay.service.shares.of(agent)
        call, prompt = await (share.on_thread if len(raw) > _LARGE_BODY_BYTES else share.run)(read)
        relay, action = self._relay, self._action(request, f"{provider.name}.{api}", call)
        decision, _ = await relay.admission.admit(asker_of(request, agent, self._wait_ms), action)
        if decision.max_output_tokens:
            call = await share.on_thread(partial(call.lowered, decision.max_output_tokens))
        answering = call_provider(relay.outbound, provider, request, call.content)
        allowed = ModelCall(call, answering, HttpReply(request, send), decision, relay.service.clock)
        fault = await relay.carry_out(decision, allowed, allowed.after_usage(hang_up(request.receive)))
        if prompt and (tokens := allowed.meter.prompt_tokens):
            self._prompts.learn(agent.key_id, prompt, tokens)
        await allowed.finish(fault)

    def _action(self, request: Request, name: str, call: ModelRequest) -> ActionRequest:
        """The prompt is never stored. A keyed digest tells one call from another, so that a denial sticks."""
        betas = request.headers.getlist("anthropic-beta") + request.headers.getlist("openai-beta")
        keyring, fields = self._relay.service.context.keyring, call.fields()
        digest = keyring.digest("model call", hashlib.sha256(call.content).hexdigest(), betas)
        fields["arguments"]["request_digest"] = digest
        return parse(ActionRequest, {"name": name, **fields})

    async def _forward_free(self, request: Request, provider: Provider, raw: bytes) -> Response:
        async with (
            cut_off(_FREE_ROUTE_SECONDS, hang_up(request.receive)),
            call_provider(self._relay.outbound, provider, request, raw) as served,
        ):
            reply = Response(await served.read(), served.status)
        reply.raw_headers += returned_headers(served) + OWN_HEADERS
        return reply
