"""Writing JSON answers, and RFC 9457 problem documents."""

from http import HTTPStatus

import msgspec
from starlette.responses import Response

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


def json_reply(document: object, status: int = 200) -> Response:
    return Response(_encode(document), status, _HEADERS, "application/json")


def problem_reply(refusal: Refusal, **headers: str) -> Response:
    status = refusal.status
    fields = refusal.fields or None
    problem = Problem("about:blank", HTTPStatus(status).phrase, status, refusal.code, refusal.message, fields)
    headers = _HEADERS | _HEADERS_BY_STATUS.get(status, {}) | headers
    if isinstance(refusal, RateLimited | Unavailable):
        headers["retry-after"] = "1"
    return Response(_encode(problem), status, headers, "application/problem+json")
