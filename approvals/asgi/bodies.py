"""Reading a request's JSON, within the limits, and naming the field that is at fault."""

import json
import math
import re
from contextlib import suppress
from typing import Any

import msgspec
from starlette.requests import ClientDisconnect, Request

from approvals.errors import Refusal, TooLarge
from approvals.service.inputs import invalid
from approvals.values.fields import safe_name

MAX_BODY_BYTES = 4 * 1024 * 1024
MAX_NESTING = 64

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_decode_strictly = msgspec.json.Decoder(dict[str, Any]).decode
# A stored number is read back only up to 4,300 characters, its sign included.
_UNREADABLY_NEGATIVE = -(10**4299)
_TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep"


def header(request: Request, name: bytes) -> str:
    """Its first value, or nothing. `request.headers` takes several times as long, on every agent's call."""
    headers: list[tuple[bytes, bytes]] = request.scope["headers"]
    for found, value in headers:
        if found == name:
            return value.decode("latin-1")
    return ""


def declared_length(request: Request) -> int:
    return int(header(request, b"content-length") or 0)


async def read_body(request: Request, max_bytes: int = MAX_BODY_BYTES) -> bytes:
    size, chunks = 0, []
    if declared_length(request) <= max_bytes:
        while size <= max_bytes:
            message = await request.receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunks.append(message["body"])
            size += len(chunks[-1])
            if size <= max_bytes and not message["more_body"]:
                return b"".join(chunks)
    raise TooLarge("body_too_large", f"The body is larger than {max_bytes // 2**20} MiB.")


def parse_json(body: bytes) -> dict[str, Any]:
    # The strict decoder is quick, and refuses every fault but these two. Only the lenient one can name the field.
    if b"\\u0000" not in body and body.count(b"{") + body.count(b"[") <= MAX_NESTING:
        with suppress(ValueError):
            return _decode_strictly(body)
    try:
        document = json.loads(body.strip() or b"{}")
    except RecursionError:
        raise invalid({"body": _TOO_DEEP}) from None
    except ValueError as error:
        raise Refusal("malformed_json", f"The body is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise invalid({"body": "must be a JSON object"})
    if fault := first_fault(document):
        raise invalid({safe_name(fault[0].removeprefix(".")): fault[1]})
    return document


def first_fault(value: Any, depth: int = 1) -> tuple[str, str] | None:
    """The path to the first thing that could not be stored or digested, and what is wrong with it."""
    if isinstance(value, str):
        return ("", "must not contain a NUL or a lone surrogate") if _UNSTORABLE.search(value) else None
    if isinstance(value, int):
        return None if value > _UNREADABLY_NEGATIVE else ("", "has too many digits")
    if isinstance(value, float):
        return None if math.isfinite(value) else ("", "must be a finite number")
    if not isinstance(value, (dict, list)):
        return None
    if depth > MAX_NESTING:
        return "", _TOO_DEEP
    for name, item in value.items() if isinstance(value, dict) else enumerate(value):
        if fault := first_fault(name, depth) or first_fault(item, depth + 1):
            return (f"[{name}]" if isinstance(name, int) else f".{name}") + fault[0], fault[1]
    return None
