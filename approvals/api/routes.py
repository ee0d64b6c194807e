"""Serving the endpoints: authenticate, parse, call the handler, and turn a refusal into a problem document."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, lru_cache, partial
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from approvals.api.endpoint import Call, Endpoint
from approvals.api.endpoints import ENDPOINTS
from approvals.api.openapi import openapi_document
from approvals.asgi.bearer import Bearers
from approvals.asgi.bodies import declared_length, header, parse_json, read_body
from approvals.asgi.faults import answer
from approvals.asgi.replies import json_reply, problem_reply
from approvals.connections.ssh.sender import SshSender
from approvals.enforcer.requests import ActionRequest
from approvals.errors import MethodNotAllowed, NotFound
from approvals.service.fairness.shares import BULKY_BYTES
from approvals.service.idempotency import IdempotencyKey, idempotency_key
from approvals.service.inputs import invalid, parse, parse_form
from approvals.service.permissions.callers import Caller
from approvals.service.service import Service
from approvals.values.fields import Input
from approvals.values.packed_json import packed

MAX_IDEMPOTENCY_KEY_LENGTH = 256

_Naming = Callable[[object], IdempotencyKey] | None


def api_routes(service: Service, bearers: Bearers, ssh: SshSender) -> list[Route]:
    by_path: dict[str, dict[str, Endpoint]] = {}
    for endpoint in ENDPOINTS:
        by_path.setdefault(endpoint.path, {})[endpoint.method] = endpoint
    document = cache(openapi_document)

    async def describe(_: Request) -> Response:
        return json_reply(document())

    async def healthz(_: Request) -> Response:
        return json_reply({"status": "ok"})

    return [
        *(Route(path, _Path(service, bearers, ssh, endpoints)) for path, endpoints in by_path.items()),
        Route("/v1/{rest:path}", _Path(service, bearers, ssh, {})),
        Route("/openapi.json", describe),
        Route("/healthz", healthz),
    ]


class _Path:
    def __init__(self, service: Service, bearers: Bearers, ssh: SshSender, endpoints: dict[str, Endpoint]) -> None:
        self._service = service
        self._bearers = bearers
        self._ssh = ssh
        self._endpoints = endpoints

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        await answer(request, send, self._answer(request), problem_reply, self._bearers)

    async def _answer(self, request: Request) -> Response:
        if not self._endpoints:
            raise NotFound("not_found", "There is no such route. /openapi.json lists them all.")
        method = request.method
        endpoint = self._endpoints.get("GET" if method == "HEAD" else method)
        if endpoint is None:
            allowed = ", ".join(self._endpoints)
            return problem_reply(MethodNotAllowed("method_not_allowed", f"This route takes {allowed}."), allow=allowed)

        caller = await self._bearers.caller_of(request)
        target_id = request.path_params.get("id", "")
        query = _parse_query(endpoint.query, request.scope["query_string"])
        body = name = None
        if endpoint.method == "POST":
            body, name = await self._read(request, caller, endpoint, target_id or None)
        result = await endpoint.handler(Call(self._service, request, caller, target_id, query, body, name, self._ssh))
        return json_reply(result, endpoint.status)

    async def _read(
        self, request: Request, caller: Caller, endpoint: Endpoint, target_id: str | None
    ) -> tuple[Input, IdempotencyKey | None]:
        keyring, key = self._service.context.keyring, _idempotency_key(request)
        naming = partial(idempotency_key, keyring, caller, endpoint.path, target_id, key) if key else None
        share = self._service.shares.of(caller)
        async with share.uploads if declared_length(request) > BULKY_BYTES else nullcontext():
            raw = await read_body(request)
            if len(raw) <= BULKY_BYTES:
                return await share.run(partial(_parsed, raw, endpoint.body, naming))
            return await share.in_helper(_parsed_and_packed, raw, endpoint.body, naming, body_bytes=len(raw))


def _parsed(raw: bytes, model: type[Input], naming: _Naming) -> tuple[Input, IdempotencyKey | None]:
    document = parse_json(raw)
    return parse(model, document), naming(document) if naming else None


def _parsed_and_packed(raw: bytes, model: type[Input], naming: _Naming) -> tuple[Input, IdempotencyKey | None]:
    body, name = _parsed(raw, model, naming)
    if isinstance(body, ActionRequest):
        body = body.model_copy(update={"arguments": packed(body.arguments)})
    return body, name


@lru_cache(maxsize=256)
def _parse_query(model: type[Input], query_string: bytes) -> Input:
    return parse_form(model, dict(parse_qsl(query_string.decode("latin-1"))))


def _idempotency_key(request: Request) -> str:
    key = header(request, b"idempotency-key")
    if key and len(key) > MAX_IDEMPOTENCY_KEY_LENGTH:
        raise invalid({"Idempotency-Key": f"must have at most {MAX_IDEMPOTENCY_KEY_LENGTH} characters"})
    return key
