"""One request through the gateway: authenticate, reserve, forward, settle."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from approvals.asgi.bearer import Bearers
from approvals.asgi.bodies import read_body
from approvals.asgi.faults import answer
from approvals.errors import NotFound, Refusal
from approvals.gateway.admission import Admission
from approvals.gateway.cutoff import cancellation, cut_off, hang_up
from approvals.gateway.providers import Provider, providers
from approvals.gateway.refusals import error_reply
from approvals.gateway.relay import Relay
from approvals.gateway.settings import GatewaySettings
from approvals.gateway.settler import Settler
from approvals.gateway.upstream import Upstream, returned_headers
from approvals.model_calls import Api, ModelRequest
from approvals.model_calls.known_prompts import SHORTEST_BYTES, KnownPrompts, Prompt
from approvals.model_calls.request import parsed
from approvals.service.permissions.callers import Agent
from approvals.service.service import Service
from approvals.settings import load_settings

MAX_BODY_BYTES = 32 * 1024 * 1024
_LARGE_BODY_BYTES = 256 * 1024
_FREE_ROUTE_SECONDS = 60


class Gateway:
    def __init__(self, service: Service, bearers: Bearers) -> None:
        settings = load_settings(GatewaySettings, service.context.environ)
        self._service = service
        self._output_cap = settings.max_output_tokens
        self._providers = providers(settings)
        self._bearers = bearers
        self._admission = Admission(service, bearers, settings.wait)
        self._prompts = KnownPrompts()
        self._upstream = Upstream()
        self._settler = Settler(service)
        self.routes = [Route("/gateway/{rest:path}", self)]

    async def close(self) -> None:
        self._settler.close()
        await self._upstream.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        await answer(request, send, self._serve(request, send), error_reply, self._bearers)

    async def _serve(self, request: Request, send: Send) -> Response | None:
        agent = await self._admission.agent_of(request)
        provider = self._provider_at(request.scope["path"])
        api = provider.api_at(request)
        raw = await read_body(request, MAX_BODY_BYTES)
        if api is None:
            await self._admission.confirm(agent)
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
        share = self._service.shares.of(agent)
        call, prompt = await (share.on_thread if len(raw) > _LARGE_BODY_BYTES else share.run)(read)
        decision = await self._admission.reserve(request, agent, f"{provider.name}.{api}", call)
        if decision.max_output_tokens:
            call = await share.on_thread(partial(call.lowered, decision.max_output_tokens))
        relay = Relay(request, send, call, decision, self._service.clock)
        try:
            answering = self._upstream.call(provider, request, call.content)
            await relay.forward(answering, cancellation(self._service, decision.run.id))
        finally:
            await self._settler.settle(agent, decision.action_id, relay.settlement())
        if prompt and (tokens := relay.meter.prompt_tokens):
            self._prompts.learn(agent.key_id, prompt, tokens)
        await relay.finish()

    async def _forward_free(self, request: Request, provider: Provider, raw: bytes) -> Response:
        async with (
            cut_off(_FREE_ROUTE_SECONDS, hang_up(request)),
            self._upstream.call(provider, request, raw) as served,
        ):
            reply = Response(await served.read(), served.status)
        reply.raw_headers += returned_headers(served)
        return reply
