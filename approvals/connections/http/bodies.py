"""Reading a request's body for the rules. A body that servers could read in another way is marked unreadable."""

import hashlib
import json
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from typing import Any, Literal

from werkzeug.exceptions import HTTPException
from werkzeug.formparser import MultiPartParser
from werkzeug.http import parse_options_header

from approvals.asgi.bodies import MAX_BODY_BYTES, first_fault
from approvals.connections.http.forms import Unreadable, form_pairs, nested

BODY = "(body)"

_FORM = "application/x-www-form-urlencoded"
_LONGEST_SHOWN_TEXT = 64 * 1024
_PLAIN_NAME = re.compile(r"\w+(\[\w*\])*")
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


@dataclass(slots=True)
class Body:
    # Decompressed, if it could be.
    content: bytes
    fields: dict[str, Any] | list[Any]
    format: Literal["json", "form"] | None = None
    unreadable: str | None = None
    # A client makes up a new one each time that it sends the same form.
    boundary: str = ""

    def digest(self) -> list[str]:
        parts = self.content.split(b"--" + self.boundary.encode()) if self.boundary else [self.content]
        return [hashlib.sha256(part).hexdigest() for part in parts]


def read_body_fields(raw: bytes, headers: Mapping[str, str]) -> Body:
    body = Body(raw, {})
    try:
        if raw:
            body.content = _decompressed(raw, headers.get("content-encoding", "identity").lower())
            _read(body, headers.get("content-type", ""))
            require_plain(body.fields)
    except Unreadable as fault:
        body.unreadable, body.format = str(fault), None
        if not body.fields or first_fault(body.fields):
            body.fields = {BODY: shown_bytes(body.content)}
    return body


def shown_bytes(content: bytes) -> Any:
    with suppress(UnicodeDecodeError):
        if len(content) <= _LONGEST_SHOWN_TEXT and b"\0" not in content:
            return content.decode()
    return {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}


def require_plain(fields: Any) -> None:
    if fault := first_fault(fields):
        raise Unreadable(f"has a value that cannot be checked: it {fault[1]}")
    pending = [fields]
    for value in pending:
        pending += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        # Go's JSON reader matches a long s (U+017F) in a field's name with a plain s, and rules would not.
        if isinstance(value, dict) and any(not name.isascii() and name.casefold().isascii() for name in value):
            raise Unreadable("has a field whose name some servers take for another")


def _decompressed(raw: bytes, encoding: str) -> bytes:
    if encoding == "identity":
        return raw
    with suppress(zlib.error):
        reader = zlib.decompressobj(_GZIP_OR_ZLIB)
        content = reader.decompress(raw, MAX_BODY_BYTES + 1) if encoding in ("gzip", "deflate") else b""
        if reader.eof and not reader.unused_data:
            return content
    raise Unreadable("has a body that is compressed or encoded in a way that rules cannot read")


def _read(body: Body, content_type: str) -> None:
    kind, options = parse_options_header(content_type)
    kind, content = kind.lower(), body.content
    if kind == "multipart/form-data" and 0 < content.count(b"--" + options.get("boundary", "\0").encode()) <= 1000:
        body.boundary = options.get("boundary", "")
        body.fields = _multipart_fields(content, body.boundary)
        raise Unreadable("is a multipart upload, which rules cannot fully read")
    if len(content) > MAX_BODY_BYTES:
        raise Unreadable(f"has a body of more than {MAX_BODY_BYTES // 2**20} MiB, which rules do not read")
    if "," in content_type or any(name.lower() not in ("utf-8", "utf8") for name in _charsets(content_type)):
        raise Unreadable("has several content types, or a character set other than UTF-8")
    may_be_form = kind in (_FORM, "")
    if "json" in kind or ((may_be_form or kind == "text/plain") and content.lstrip()[:1] in (b"{", b"[")):
        _read_json(body)
        # curl labels everything as a form. One server reads such a body as JSON, and another as a form.
        if may_be_form and any(_PLAIN_NAME.fullmatch(name) for name, _ in _as_a_form(content)):
            raise Unreadable("is JSON that is labelled as a form, and has other fields if it is read as one")
    elif may_be_form and content.lstrip()[:1] != b"<":
        body.fields, body.format = nested(form_pairs(content)), "form"
    else:
        raise Unreadable("has a body that is neither JSON nor a form")


def _charsets(content_type: str) -> list[str]:
    return re.findall(r'(?i)charset\*?\s*=\s*"?([^\s;"]*)', content_type)


def _as_a_form(content: bytes) -> list[tuple[str, str]]:
    return form_pairs(b"&".join(field for field in content.split(b"&")[1:] if b"=" in field))


def _read_json(body: Body) -> None:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            raise Unreadable("gives a field twice, and servers differ on which one counts")
        return fields

    try:
        document = json.loads(body.content.decode(), object_pairs_hook=once_each)
    except Unreadable:
        raise
    except (ValueError, RecursionError):
        raise Unreadable("has a body that is not valid JSON") from None
    if isinstance(document, dict | list):
        body.fields, body.format = document, "json"
    else:
        body.fields = {BODY: document}


def _multipart_fields(content: bytes, boundary: str) -> dict[str, Any]:
    """For the card. A file is shown by its name and size."""
    parser = MultiPartParser(lambda *_, **__: BytesIO(), max_form_memory_size=MAX_BODY_BYTES)
    try:
        texts, files = parser.parse(BytesIO(content), boundary.encode(), len(content))
    except (ValueError, HTTPException):
        return {}
    uploads = [(name, f"{file.filename} ({len(file.read()):,} bytes)") for name, file in files.items(multi=True)]
    return nested((name or "", value) for name, value in [*texts.items(multi=True), *uploads])
