"""Writing an approver's changes into a request. All that was not changed stays as it was written."""

import gzip
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import quote_plus, unquote_plus

import msgspec

from approvals.connections.http.forms import field_path
from approvals.connections.http.request import HEADERS, HttpRequest, Incoming


def with_changes(incoming: Incoming, request: HttpRequest, changes: dict[str, Any]) -> Incoming:
    """A form cannot say every value, so the caller must read the result again and compare it with the card."""
    body, headers = request.read, incoming.headers
    in_query, in_body = (
        {name: changes[name] for name in changes if name in fields} for fields in (request.query_fields, body.fields)
    )
    for name, value in changes.get(HEADERS, {}).items():
        headers = [*(header for header in headers if header[0] != name.encode()), (name.encode(), str(value).encode())]
    content = incoming.body
    if in_body:
        content = (_changed_json if body.format == "json" else _changed_form)(body.content, in_body)
        content = content if body.content == incoming.body else gzip.compress(content, mtime=0)
    return replace(incoming, query=_changed_form(incoming.query, in_query), headers=headers, body=content)


def _changed_json(written: bytes | msgspec.Raw, change: Any) -> bytes:
    if not (isinstance(change, dict) and bytes(written).lstrip().startswith(b"{")):
        return msgspec.json.encode(change)
    fields = msgspec.json.decode(written, type=dict[str, msgspec.Raw])
    changed = {name: msgspec.Raw(_changed_json(fields.get(name, b""), one)) for name, one in change.items()}
    return msgspec.json.encode(fields | changed)


def _changed_form(written: bytes, changes: dict[str, Any]) -> bytes:
    fields = written.decode(errors="surrogateescape").split("&")
    for path, value in _leaves([], changes, into_lists=False):
        names = [field.partition("=")[0] for field in fields]
        places = [at for at, name in enumerate(names) if name and field_path(unquote_plus(name))[: len(path)] == path]
        if not places:
            continue
        # One name that is given again and again, as in `to=` or `to[]=`, stays so. Other lists are numbered.
        first = names[places[0]]
        is_one_name = all(names[at] == first for at in places) and field_path(unquote_plus(first))[len(path) :] in (
            [],
            [""],
        )
        new = [
            f"{first if is_one_name else _name(inner)}={quote_plus(str(item))}"
            for inner, item in _leaves(path, value, into_lists=True)
        ]
        fields = (
            fields[: places[0]]
            + new
            + [field for at, field in enumerate(fields) if at > places[0] and at not in places]
        )
    return "&".join(fields).encode(errors="surrogateescape")


def _leaves(path: list[str], value: Any, *, into_lists: bool) -> Iterator[tuple[list[str], Any]]:
    if isinstance(value, dict) or (into_lists and isinstance(value, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves([*path, str(key)], item, into_lists=into_lists)
    else:
        yield path, value


def _name(path: list[str]) -> str:
    return quote_plus(path[0]) + "".join(f"[{quote_plus(key)}]" for key in path[1:])
