"""Writing JSON answers, and RFC 9457 problem documents."""

from http import HTTPStatus

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from approvals.asgi.line import LINE
from approvals.errors import RateLimited, Refusal, Unavailable

_encode = msgspec.json.Encoder().encode
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
_HEADERS_BY_STATUS = {401: {"www-authenticate": "Bearer"}}


class Problem(msgspec.Struct, omit_defaults=True):
    """`code` is stable. `fields` says what is wrong with each field, where fields are at fault."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    fields: dict[str, str] | None = None


class _JsonReply(Response):
    """Every agent's call is answered with one, so it does no more than it must."""

    _fixed = Response(status_code=204, headers=_HEADERS, media_type="application/json").raw_headers

    def __init__(self, body: bytes, status: int) -> None:
        self.body, self.status_code = body, status
        self.raw_headers = [*self._fixed, (b"content-length", b"%d" % len(body))]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "HEAD":
            scope[LINE].join_two_writes()
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body})


def json_reply(document: object, status: int = 200) -> Response:
    return _JsonReply(_encode(document), status)


def problem_reply(refusal: Refusal, **headers: str) -> Response:
    status = refusal.status
    fields = refusal.fields or None
    problem = Problem("about:blank", HTTPStatus(status).phrase, status, refusal.code, refusal.message, fields)
    headers = _HEADERS | _HEADERS_BY_STATUS.get(status, {}) | headers
    if isinstance(refusal, RateLimited | Unavailable):
        headers["retry-after"] = "1"
    return Response(_encode(problem), status, headers, "application/problem+json")
