"""An HTTP request as an action, and its status as an outcome."""

import json
import sys
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs, urlencode

from approvals import ApprovalsError
from approvals.adapters.operations import operation_of
from approvals.client.edits import CannotEdit
from approvals.client.fields import Json
from approvals.model_calls import ModelRequest, api_of
from approvals.values.changes import merged
from approvals.values.http_methods import SAFE_METHODS

_PROVIDERS = ("api.openai.com", "api.anthropic.com")
_LONGEST_SHOWN_TEXT = 64 * 1024
_BOUND_TO_THE_BODY = ("content-md5", "content-digest", "digest", "signature", "x-amz-date")


def model_request(request: Any, declared: Json) -> ModelRequest | None:
    """The path alone is not enough: a model call counts as a read, and any site may have a `/responses` that writes."""
    is_trusted = (
        "x-stainless-lang" in request.headers or request.url.host in _PROVIDERS or declared.get("kind") == "model"
    )
    api = api_of(request.url.path) if is_trusted and request.method == "POST" else None
    try:
        return ModelRequest.read(api, request.content, provider=str(request.url)) if api else None
    except ValueError as fault:
        raise ApprovalsError(f"This model call was not sent, because its cost cannot be bounded. {fault}") from None


def action_fields(request: Any, call: ModelRequest | None) -> Json:
    destination = str(request.url)
    fields: Json = {"destination": destination, "method": request.method, "body_bytes": len(request.content)}
    if call:
        return fields | {"name": call.model, **call.fields()}
    fields |= {"name": f"{request.method} {request.url.host}", "arguments": _arguments(request)}
    if request.method in SAFE_METHODS:
        return fields | {"effect": "read"}
    key = request.headers.get("idempotency-key")
    return fields | {
        "effect": "write",
        # An SDK makes up a fresh key after a restart, so even a write with no body must be known by its content.
        "arguments": {} if fields["arguments"] is None else fields["arguments"],
        "idempotency_token": key,
        "operation": operation_of(key, request.method, destination),
    }


def _arguments(request: Any) -> Any:
    """The body, as policy rules and an approver can read it. Bytes are shown as their length and digest."""
    content, kind = request.content, request.headers.get("content-type", "").lower()
    if not content:
        return None
    with suppress(ValueError, RecursionError):
        if _is_form(request):
            form = parse_qs(content.decode(), keep_blank_values=True, strict_parsing=True, errors="strict")
            return {name: values[0] if len(values) == 1 else values for name, values in form.items()}
        if "json" in kind or len(content) <= _LONGEST_SHOWN_TEXT:
            document = json.loads(content)
            return document if isinstance(document, dict | list) else {"body": document}
    with suppress(UnicodeDecodeError):
        if len(content) <= _LONGEST_SHOWN_TEXT and b"\0" not in content:
            return {"body": content.decode()}
    return {"body": content}


def edited_body(request: Any, changes: Json) -> bytes:
    """A JSON object or a form, with a person's changes."""
    if any(name in request.headers for name in _BOUND_TO_THE_BODY):
        raise CannotEdit("the request's headers sign its body")
    arguments = _arguments(request)
    if not isinstance(arguments, dict) or (arguments.keys() == {"body"} and not _has_fields(request)):
        raise CannotEdit("only a JSON object or a form can be changed")
    arguments = merged(arguments, changes)
    if not _is_form(request):
        return json.dumps(arguments, separators=(",", ":")).encode()
    values = [one for value in arguments.values() for one in (value if isinstance(value, list) else [value])]
    if not all(isinstance(value, str) for value in values):
        raise CannotEdit("a form holds only text")
    return urlencode(arguments, doseq=True).encode()


def _is_form(request: Any) -> bool:
    return "x-www-form-urlencoded" in request.headers.get("content-type", "").lower()


def _has_fields(request: Any) -> bool:
    """Whether `body` is a field of its own, and not the name under which any other body is shown."""
    with suppress(ValueError, RecursionError):
        return (
            request.content.startswith(b"body=") if _is_form(request) else isinstance(json.loads(request.content), dict)
        )
    return False


def outcome(method: str, status: int, *, broke_off: bool) -> str:
    if method in SAFE_METHODS:
        return "failed" if status >= 400 or broke_off else "succeeded"
    if status >= 500:
        return "unknown"
    # These two redirects ask for the same write to be made elsewhere.
    return "failed" if status >= 400 or status in (307, 308) else "succeeded"


def sdk_error(request: Any) -> type[Exception] | None:
    """A provider's SDK may retry any error but its own kind, and then report it as a lost connection."""
    sender = request.headers.get("user-agent", "").partition("/")[0]
    for name in ("OpenAI", "Anthropic"):
        if name in sender:
            return getattr(sys.modules.get(name.lower()), f"{name}Error", None)
    return None
