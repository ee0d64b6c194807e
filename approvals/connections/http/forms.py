"""Reading a query or a form, with the brackets by which Stripe, Rails and PHP nest its fields."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote_plus

MAX_FIELDS = 10_000

_NAME = re.compile(r"([^\[\]\s][^\[\]]*)((?:\[[^\[\]]*\]){0,16})")
# Older servers end a field at a semicolon too.
_SECOND_FIELD = re.compile(r";[\w.%\[\]-]+=")


class Unreadable(ValueError):
    """Rules cannot read the request. The message continues a sentence that begins "The request"."""


def form_pairs(raw: bytes) -> list[tuple[str, str]]:
    if raw.count(b"&") >= MAX_FIELDS:
        raise Unreadable(f"has more than {MAX_FIELDS:,} fields")
    try:
        fields = [field.partition("=") for field in raw.decode().split("&") if field]
        pairs = [
            (unquote_plus(name, errors="strict"), unquote_plus(value, errors="strict")) for name, _, value in fields
        ]
    except UnicodeDecodeError:
        raise Unreadable("has a field that is not UTF-8") from None
    if any(_SECOND_FIELD.search(name + mark + value) for name, mark, value in fields):
        raise Unreadable("has a semicolon that some servers take for the start of another field")
    return pairs


def field_path(name: str) -> list[str]:
    """`items[0][price]` is items, 0 and price."""
    if not (found := _NAME.fullmatch(name)):
        raise Unreadable("has a field whose name servers read in different ways")
    return [found[1], *(found[2][1:-1].split("][") if found[2] else ())]


def nested(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A field that is given several times is a list, so that a rule sees every value."""
    top: dict[str, Any] = {}
    for name, value in pairs:
        *parents, last = field_path(name)
        holder = top
        for key in parents:
            holder = holder.setdefault(key or str(len(holder)), {})
            if not isinstance(holder, dict):
                raise _two_shapes()
        values = holder.setdefault(last or str(len(holder)), [])
        if not isinstance(values, list):
            raise _two_shapes()
        values.append(value)
    return {name: _plain(node) for name, node in top.items()}


def _two_shapes() -> Unreadable:
    return Unreadable("gives a field both as a value and as a group")


def _plain(node: dict[str, Any] | list[Any]) -> Any:
    if isinstance(node, list):
        return node[0] if len(node) == 1 else node
    if not all(key.isdigit() for key in node):
        return {key: _plain(item) for key, item in node.items()}
    if node.keys() != {str(number) for number in range(len(node))}:
        raise Unreadable("has a list whose items are not numbered from 0")
    return [_plain(node[str(number)]) for number in range(len(node))]
