"""Masking a secret that comes back in an answer, however the answer is cut into pieces."""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote

# A shorter text would be found all over ordinary answers.
_SHORTEST_MASKED = 6


class Replacer:
    """It holds back only an end that could begin a match, so a slow stream is not delayed."""

    def __init__(self, replacements: Mapping[bytes, bytes]) -> None:
        self._replacements = replacements
        self._held = b""

    def whole(self, text: bytes) -> bytes:
        for found, instead in self._replacements.items():
            text = text.replace(found, instead)
        return text

    def feed(self, piece: bytes) -> bytes:
        text = self.whole(self._held + piece)
        cut = min((_unfinished_at(text, found) for found in self._replacements), default=len(text))
        self._held = text[cut:]
        return text[:cut]

    def end(self) -> bytes:
        """Only for an answer that is whole. What is held of one that broke off may be most of a secret."""
        return self._held


def _unfinished_at(text: bytes, found: bytes) -> int:
    at = max(0, len(text) - len(found) + 1)
    while (at := text.find(found[0], at)) >= 0:
        if found.startswith(text[at:]):
            return at
        at += 1
    return len(text)


def masks_for(secrets: Iterable[str]) -> dict[bytes, bytes]:
    """For a `Replacer`. A mask is as long as what it hides, so lengths and offsets stay true."""
    forms = {form for secret in secrets if len(secret) >= _SHORTEST_MASKED for form in _spellings(secret)}
    return {form: b"*" * len(form) for form in sorted(forms, key=len, reverse=True) if len(form) >= _SHORTEST_MASKED}


def _spellings(secret: str) -> Iterator[bytes]:
    escaped = json.dumps(secret)[1:-1]
    # PHP escapes slashes in JSON, Gson equals signs, and .NET plus signs.
    in_json = (escaped, escaped.replace("/", "\\/"), escaped.replace("=", "\\u003d"), escaped.replace("+", "\\u002B"))
    yield from map(str.encode, (secret, quote(secret), quote(secret, safe=""), *in_json))
    # Inside a longer text, base64 spells it in one of three ways, apart from a character at each end.
    raw = secret.encode()
    for offset in range(3):
        yield b64encode(bytes(offset) + raw)[(offset * 4 + 2) // 3 : (offset + len(raw)) * 4 // 3]
