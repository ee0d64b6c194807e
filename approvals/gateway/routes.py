"""One request through the gateway: authenticate, reserve, forward, settle."""

import asyncio
import hashlib
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from approvals.asgi.bearer import Bearers
from approvals.asgi.bodies import read_body
from approvals.asgi.faults import answer
from approvals.connections.cache import CachedConnection, ConnectionCache
from approvals.enforcer.requests import ActionRequest
from approvals.errors import NotFound, Refusal
from approvals.gateway.call import ModelCall
from approvals.gateway.endpoints import Endpoint, endpoint_at
from approvals.gateway.providers import Provider, providers_in
from approvals.gateway.reading import RequestReader
from approvals.gateway.settings import GatewaySettings
from approvals.gateway.upstream import Upstream, returned_headers
from approvals.model_calls import Api, ModelRequest
from approvals.model_calls.known_prompts import KnownPrompts
from approvals.relay.asker import asker_of, authenticate_agent
from approvals.relay.cutoff import cut_off, hang_up
from approvals.relay.refusals import error_reply
from approvals.relay.relay import Relay
from approvals.relay.reply import OWN_HEADERS, HttpReply
from approvals.service.connections.model_hosts import MODEL_KINDS
from approvals.service.connections.opening import require_unchanged
from approvals.service.connections.usable import require_usable
from approvals.service.inputs import parse
from approvals.service.permissions.callers import Agent
from approvals.settings import load_settings

MAX_BODY_BYTES = 32 * 1024 * 1024
_LARGE_BODY_BYTES = 256 * 1024
_FREE_ROUTE_SECONDS = 60
# These change what a body means, or who pays for it.
_DIGESTED_HEADERS = ("anthropic-beta", "openai-beta", "anthropic-workspace-id")


class Gateway:
    def __init__(self, relay: Relay, bearers: Bearers) -> None:
        settings = load_settings(GatewaySettings, relay.service.context.environ)
        self._relay, self._bearers, self._wait_ms = relay, bearers, settings.wait
        self._providers, self._connections = providers_in(settings), ConnectionCache(relay)
        self._reader = RequestReader(settings.max_output_tokens, KnownPrompts())
        self.routes = [Route("/gateway/{rest:path}", self)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        await answer(request, send, self._serve(request, send), error_reply, self._bearers)

    async def _serve(self, request: Request, send: Send) -> Response | None:
        # Anthropic's SDK sends its key in either of the first two, and Azure's in the third.
        headers = request.headers
        bearer = headers.get("authorization", "").partition(" ")[2]
        agent, _ = await authenticate_agent(
            self._bearers, [bearer, headers.get("x-api-key", ""), headers.get("api-key", "")]
        )
        name, slash, rest = request.scope["raw_path"].decode("latin-1").removeprefix("/gateway/").partition("/")
        name, path, raw = name.lower(), slash + rest, await read_body(request, MAX_BODY_BYTES)
        if provider := self._providers.get(name):
            return await self._forward(request, send, agent, provider, path, raw)

        async def through(cached: CachedConnection) -> Response | None:
            try:
                return await self._forward(request, send, agent, Provider.of(cached), path, raw)
            except NotFound:
                # The route may be right for what the connection has since become.
                await asyncio.to_thread(self._relay.service.read, require_unchanged, cached.record)
                raise

        try:
            return await self._connections.use(name, MODEL_KINDS, through)
        except NotFound as refusal:
            raise self._explained(name, refusal) from None

    def _explained(self, name: str, refusal: NotFound) -> Refusal:
        if name in self._providers and refusal.code in ("unknown_connection", "wrong_kind"):
            setting = f"{GatewaySettings.prefix}{name.upper()}_KEY"
            return NotFound("provider_off", f"The gateway to {name} is off. Set {setting} on the server.")
        if refusal.code == "unknown_connection":
            known = "/gateway/openai/v1, /gateway/anthropic, or the same with a connection's name"
            return NotFound("not_found", f"{refusal.message} The base URL must end in {known}.")
        return refusal

    async def _forward(
        self, request: Request, send: Send, agent: Agent, provider: Provider, path: str, raw: bytes
    ) -> Response | None:
        endpoint = endpoint_at(provider, request.method, path)
        if endpoint.api is None:
            return await self._forward_free(request, agent, provider, endpoint, raw)
        relay, share = self._relay, self._relay.service.shares.of(agent)
        read = partial(self._reader.read, provider, endpoint.api, endpoint.deployment, agent.key_id, raw)
        call, prompt, cap_is_ours = await (share.on_thread if len(raw) > _LARGE_BODY_BYTES else share.run)(read)
        action = self._action(request, provider, endpoint.api, call)
        decision, _ = await relay.admission.admit(asker_of(request, agent, self._wait_ms), action, provider.connection)
        if decision.max_output_tokens:
            call = await share.on_thread(partial(call.lowered, decision.max_output_tokens))
        upstream, reply = Upstream(relay.outbound, provider, endpoint, request), HttpReply(request, send)
        allowed = ModelCall(call, upstream, reply, decision, relay.service.clock, cap_is_ours=cap_is_ours)
        fault = await relay.carry_out(decision, allowed, allowed.after_usage(hang_up(request.receive)))
        if prompt and (tokens := allowed.meter.prompt_tokens):
            self._reader.learn(provider, agent.key_id, prompt, tokens)
        await allowed.finish(fault)
        return None

    def _action(self, request: Request, provider: Provider, api: Api, call: ModelRequest) -> ActionRequest:
        """The prompt is never stored. A keyed digest tells one call from another, so that a denial sticks."""
        stated = [value for name in _DIGESTED_HEADERS for value in request.headers.getlist(name)]
        keyring, fields = self._relay.service.context.keyring, call.fields()
        digest = keyring.digest("model call", hashlib.sha256(call.content).hexdigest(), stated)
        fields["arguments"]["request_digest"] = digest
        if provider.connection:
            fields["connection"] = {"name": provider.name}
        return parse(ActionRequest, {"name": f"{provider.name}.{api}", **fields})

    async def _forward_free(
        self, request: Request, agent: Agent, provider: Provider, endpoint: Endpoint, raw: bytes
    ) -> Response:
        if provider.connection:
            task = asker_of(request, agent, 0, unnamed_task="models").task
            await asyncio.to_thread(self._relay.service.read, require_usable, agent, task, provider.connection)
        else:
            await self._relay.admission.confirm(agent)
        upstream = Upstream(self._relay.outbound, provider, endpoint, request)
        async with cut_off(_FREE_ROUTE_SECONDS, hang_up(request.receive)), upstream.call(raw) as served:
            reply = Response(await upstream.read(served), served.status)
        reply.raw_headers += returned_headers(served) + OWN_HEADERS
        return reply
