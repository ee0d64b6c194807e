"""An HTTP request as an action."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote_from_bytes, unquote_to_bytes

import msgspec
from yarl import URL

from approvals.connections.http.bodies import read_body_fields, require_plain, shown_bytes
from approvals.connections.http.forms import Unreadable, form_pairs, nested
from approvals.connections.http.paths import read_path
from approvals.connections.http.request_headers import method_override, read_headers
from approvals.enforcer.requests import ActionRequest
from approvals.errors import MethodNotAllowed, Refusal, TooLarge
from approvals.keyring import Keyring
from approvals.relay.reply import Headers
from approvals.service.connections.opening import OpenConnection
from approvals.service.inputs import parse
from approvals.values.http_methods import SAFE_METHODS

MAX_REQUEST_BYTES = 32 * 1024 * 1024
MAX_QUERY_BYTES = 32 * 1024
HEADERS, QUERY = "(headers)", "(query)"

# TRACE would send the secret back, and CONNECT would go elsewhere.
METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")

_METHOD_FIELD = re.compile(r"[_.](http)?method|x-http-method-override", re.IGNORECASE)
_AWS_READ = re.compile(r"(Describe|List|Get)[A-Z]\w*")


@dataclass(frozen=True, slots=True)
class Incoming:
    """As the caller sent it. `path` is what follows the connection's name, still escaped."""

    method: str
    path: bytes
    query: bytes
    headers: Headers
    body: bytes
    # The caller's own token, which must go no further.
    token: str
    # The connection's address as the caller knows it, for the links in an answer.
    own_url: str


class HttpRequest:
    """What will be sent, and the action that stands for it."""

    def __init__(self, keyring: Keyring, connection: OpenConnection, incoming: Incoming) -> None:
        self.method, self.body = incoming.method, incoming.body
        # What an approver has changed in it.
        self.changes: dict[str, Any] | None = None
        if self.method not in METHODS:
            raise MethodNotAllowed("method_not_allowed", f"A connection takes only {', '.join(METHODS)}.")
        if len(incoming.query) > MAX_QUERY_BYTES:
            raise TooLarge("query_too_large", f"The query is larger than {MAX_QUERY_BYTES // 1024} KiB.")
        target, path = connection.target, read_path(incoming.path)
        query = quote_from_bytes(incoming.query, safe="%/:@!$&'()*+,;=[]?{}|")
        self.url = URL(target.address + path.sent + (f"?{query}" if query else ""), encoded=True)
        headers = read_headers(incoming.headers, incoming.token, target.auth.removeprefix("header:"))
        self.headers = headers.bookkeeping | headers.bound
        self.read = body = read_body_fields(incoming.body, headers.bound)
        shown_headers = dict(headers.bound)
        if body.boundary:
            shown_headers["content-type"] = shown_headers["content-type"].replace(body.boundary, "...")
        self.query_fields, unreadable = _read_query(incoming.query)
        arguments, disagreement = _merged(body.fields, self.query_fields, shown_headers)
        _refuse_hidden_parts(incoming, body.content, arguments)

        self.digest = keyring.digest(self.method, str(self.url), shown_headers, body.digest())
        is_read = self.method in SAFE_METHODS and not body.unreadable
        if target.auth == "aws" and (aws_action := self.query_fields.get("Action")):
            is_read &= bool(_AWS_READ.fullmatch(str(aws_action)))
        unreadable = body.unreadable or unreadable or disagreement
        fields = {
            "name": f"{connection.name} {self.method} {path.named}",
            "method": self.method,
            "effect": "read" if is_read else None,
            "destination": target.address + path.sent,
            "environment": connection.environment,
            "arguments": arguments,
            "body_bytes": len(incoming.body) or None,
            "operation": f"{headers.call_id[:100]} {self.digest[:8]}" if headers.call_id and not is_read else None,
            "justification": headers.justification,
            "connection": {"name": connection.name, "digest": self.digest, "unreadable": unreadable},
        }
        self.action = parse(ActionRequest, fields)


def _read_query(raw: bytes) -> tuple[dict[str, Any], str | None]:
    try:
        require_plain(fields := nested(form_pairs(raw)))
    except Unreadable as fault:
        return {QUERY: shown_bytes(raw)}, str(fault)
    return fields, None


def _merged(body: dict[str, Any] | list[Any], query: dict[str, Any], headers: dict[str, str]) -> tuple[Any, str | None]:
    """Rules name a field in the same way wherever it stands. Where two places disagree, both values are kept."""
    others = [query, {HEADERS: headers} if headers else {}]
    if isinstance(body, list):
        return [*body, *filter(None, others)], None
    arguments, fault = dict(body), None
    for name, value in (field for fields in others for field in fields.items()):
        if arguments.setdefault(name, value) != value:
            arguments[name], fault = [arguments[name], value], "says one thing in its query and another in its body"
    if any(name.lower().startswith(HEADERS) for name in (*body, *query)):
        fault = f"has a field named {HEADERS}, which rules would take for its headers"
    return arguments, fault


def _refuse_hidden_parts(incoming: Incoming, content: bytes, arguments: Any) -> None:
    names = [*arguments] if isinstance(arguments, dict) else []
    # A query that cannot be read as a whole still has fields that a server would find.
    names += [
        field.partition(b"=")[0].decode("latin-1") for field in re.split(b"[&;]", unquote_to_bytes(incoming.query))
    ]
    if overriding := next((name for name in names if _METHOD_FIELD.fullmatch(name.strip())), None):
        raise method_override(f"The field {overriding.strip()}")
    token = incoming.token.encode()
    places = (
        unquote_to_bytes(incoming.path),
        unquote_to_bytes(incoming.query),
        content,
        msgspec.json.encode(arguments),
    )
    if any(token in place for place in places):
        raise Refusal("token_in_request", "The request has the agent's own token in its path, query or body.")
