"""The bytes of a request and of its reply, for both transports. httptools does the parsing.

A general HTTP client takes several times as long as the rest of a call, and ours needs no redirect, proxy or cookie.
"""

import re
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from approvals.client.errors import ApprovalsError
from approvals.client.transport import Reply

if TYPE_CHECKING:
    from ssl import SSLContext

# Callers beyond this still get a connection at once; it is only not kept afterwards.
KEPT_CONNECTIONS = 128
# Firewalls and load balancers forget an idle connection without a word, and a request on it would only time out.
IDLE_SECONDS = 30
_NOT_FOR_A_PATH = re.compile(r"[^\w/?&=%.:,+~-]", re.ASCII)


class Address:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._is_secure = parts.scheme == "https"
        self.host, self.port = parts.hostname or "", parts.port or (443 if self._is_secure else 80)
        self._prefix = parts.path
        self._name = parts.netloc if parts.netloc.isascii() else f"{self.host.encode('idna').decode()}:{self.port}"

    @cached_property
    def tls(self) -> "SSLContext | None":
        if not self._is_secure:
            return None
        import ssl  # Slow to load.

        return ssl.create_default_context()

    def message(self, method: str, path: str, headers: dict[str, str], body: bytes | None) -> bytes:
        """The headers are the client's own, but a method and a path can be the user's."""
        if not (method.isalpha() and method.isascii()):
            raise ApprovalsError(f"{method!r} is not an HTTP method.")
        target = _NOT_FOR_A_PATH.sub(lambda found: quote(found[0]), self._prefix + path)
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        length = "" if body is None else f"Content-Length: {len(body)}\r\n"
        head = f"{method} {target} HTTP/1.1\r\nHost: {self._name}\r\nUser-Agent: approvals\r\n{lines}{length}\r\n"
        return head.encode() + (body or b"")


class ReplyReader:
    """Reads one connection's replies, one for each request. The `on_` methods are the parser's."""

    def __init__(self) -> None:
        self.is_reusable = True
        self._parser = HttpResponseParser(self)
        self._reply: Reply | None = None
        self._forget()

    def read(self, data: bytes) -> Reply | None:
        """The reply, once it is whole. No data means that the connection has closed."""
        if not data:
            self.is_reusable = False
            if self._has_length or not self._body:
                raise ConnectionError("the connection closed before the whole reply had come")
            self.on_message_complete()
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            raise ConnectionError("its reply was not HTTP") from None
        reply, self._reply = self._reply, None
        return reply

    def on_message_begin(self) -> None:
        if self._reply:
            # A reply that nobody asked for must never be taken for the next request's.
            raise ConnectionError

    def on_header(self, name: bytes, value: bytes) -> None:
        match name.lower():
            case b"content-length" | b"transfer-encoding":
                self._has_length = True
            case b"retry-after":
                self._retry_after = value.decode("latin-1").strip()

    def on_body(self, piece: bytes) -> None:
        self._body.append(piece)

    def on_message_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.is_reusable &= self._parser.should_keep_alive()
            self._reply = Reply(status, b"".join(self._body), self._retry_after)
        self._forget()

    def _forget(self) -> None:
        self._body: list[bytes] = []
        self._has_length, self._retry_after = False, ""
