"""`http_request`: a request through an HTTP connection, as an MCP tool."""

import re
from typing import Annotated, Any, Self
from urllib.parse import quote, urlencode

import msgspec
from mcp.types import Tool
from pydantic import Field, model_validator

from approvals.client.comments import approval_note
from approvals.connections.http.request import METHODS, Incoming
from approvals.connections.http.sender import HttpSender
from approvals.enforcer.requests import Method
from approvals.errors import Refusal, TooLarge
from approvals.mcp_results import Json, tool_error, tool_text, with_note
from approvals.relay.asker import Asker
from approvals.relay.reply import Headers
from approvals.service.inputs import invalid, parse
from approvals.values.fields import Input, LowerName, Prose

# The answer is kept short, because all of it goes into a model's context.
_MOST_BYTES = 64 * 1024
_SHOWN_HEADERS = re.compile(rb"content-type|location|link|etag|retry-after")
_FIELDS = {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}}

DEFINITION = Tool(
    name="http_request",
    description="Sends one request to an API, signed in for you. Give at most one of json, form and body.",
    input_schema={
        "type": "object",
        "properties": {
            "method": {"type": "string", "enum": list(METHODS), "default": "GET"},
            "path": {"type": "string", "description": "What follows the connection's address, with any query."},
            "headers": {"type": "object", "additionalProperties": {"type": "string"}},
            "json": {"type": "object", "description": "Sent as a JSON body."},
            "form": _FIELDS | {"description": "Sent as a URL-encoded form."},
            "body": {"type": "string", "description": "Sent as it is. Give its Content-Type in headers."},
            "justification": {"type": "string", "description": "Why it is needed, in case a person is asked."},
        },
        "required": ["connection", "path"],
        "additionalProperties": False,
    },
)


class _Arguments(Input):
    connection: LowerName
    method: Method = "GET"
    path: str
    headers: dict[str, str] | None = None
    document: Annotated[dict[str, Any] | list[Any] | None, Field(alias="json")] = None
    form: dict[str, str | int | float | bool] | None = None
    body: str | None = None
    justification: Prose | None = None

    @model_validator(mode="after")
    def _has_one_body(self) -> Self:
        if [self.document, self.form, self.body].count(None) < 2:
            raise ValueError("Give at most one of json, form and body")
        return self

    def incoming(self, token: str, own_url: str) -> Incoming:
        # Links in an answer lead to `own_url`, and a model passes them back as they are.
        path, _, query = self.path.strip().removeprefix(own_url).partition("?")
        if re.match(r"\w+://", path):
            raise invalid({"path": "must be only what follows the connection's address, such as /orders"})
        body, headers = (self.body or "").encode(), {}
        if self.document is not None:
            body, headers = msgspec.json.encode(self.document), {"content-type": "application/json"}
        elif self.form is not None:
            fields = {name: str(one).lower() if isinstance(one, bool) else one for name, one in self.form.items()}
            body, headers = urlencode(fields).encode(), {"content-type": "application/x-www-form-urlencoded"}
        headers |= {name.strip().lower(): value for name, value in (self.headers or {}).items()}
        if self.justification:
            headers["x-approvals-justification"] = " ".join(self.justification.split())
        raw_path = quote(path if path[:1] in "/" else f"/{path}", safe="%/:@!$&'()*+,;=").encode()
        raw_headers = [(name.encode(), value.encode()) for name, value in headers.items()]
        return Incoming(self.method, raw_path, query.encode(), raw_headers, body, token, own_url)


class _KeptReply:
    def __init__(self) -> None:
        self.status, self.body = 0, b""
        self.headers: Headers = []

    async def start(self, status: int, headers: Headers) -> None:
        self.status, self.headers = status, headers

    async def write(self, body: bytes) -> None:
        self.body += body
        if len(self.body) > _MOST_BYTES:
            raise TooLarge("answer_too_large", "The rest of the answer was not read.")


async def call(sender: HttpSender, public_url: str, asker: Asker, token: str, arguments: Json) -> Json:
    asked, reply = parse(_Arguments, arguments), _KeptReply()
    incoming = asked.incoming(token, f"{public_url}/connections/{asked.connection}")
    ending = await sender.send(asker, asked.connection, incoming, reply)
    if isinstance(ending, Refusal):
        if not reply.status:
            return tool_error(" ".join([ending.message, *ending.fields.values()]))
        last_words, is_cut = ending.message, ending.code != "answer_too_large"
    else:
        if ending.status:
            await reply.start(ending.status, ending.headers)
        reply.body, last_words, is_cut = reply.body + ending.body, "", False
    if len(reply.body) > _MOST_BYTES:
        last_words = f"Only the first {_MOST_BYTES // 1024} KiB are shown. {last_words}".strip()
    shown = (b"%b: %b" % header for header in reply.headers if _SHOWN_HEADERS.fullmatch(header[0]))
    text = b"\n".join([b"HTTP %d" % reply.status, *shown, b"", reply.body[:_MOST_BYTES]]).decode(errors="replace")
    response = tool_text(f"{text}\n[{last_words}]" if last_words else text, is_error=is_cut or reply.status >= 400)
    return with_note(response, _approvers_note(dict(reply.headers)))


def _approvers_note(headers: dict[bytes, bytes]) -> str | None:
    def said(name: bytes) -> Any:
        try:
            return msgspec.json.decode(headers.get(name, b"null"))
        except ValueError:  # It was cut to fit a header.
            return headers[name].decode() + "..."

    return approval_note(said(b"x-approvals-comment"), said(b"x-approvals-edited"))
