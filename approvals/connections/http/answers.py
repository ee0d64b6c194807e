"""What the caller is shown of an answer: no secret, no cookie, and links that lead back through the connection."""

import re
from urllib.parse import urljoin, urlsplit

from aiohttp import ClientResponse

from approvals.connections.echoes import Replacer
from approvals.connections.http.paths import OUTSIDE, read_path
from approvals.errors import Forbidden, Refusal
from approvals.relay.refusals import BadGateway
from approvals.relay.reply import Headers
from approvals.service.connections.opening import OpenConnection
from approvals.values.destinations import parse_destination

_DROPPED = re.compile(
    rb"connection|keep-alive|te|trailer|upgrade|transfer-encoding|content-length|content-encoding|date|server|proxy-.*"
    # These would sign the caller in, or act on this server's own site and on the proxy in front of it.
    rb"|set-cookie2?|www-authenticate|authentication-info|access-control-.*|strict-transport-security|alt-svc|refresh"
    rb"|content-security-policy.*|clear-site-data|nel|report-to|reporting-endpoints|service-worker-allowed"
    rb"|x-accel-.*|x-sendfile|cache-control|x-content-type-options|x-approvals-.*"
)
_ABOUT_THE_BYTES = re.compile(rb"content-md5|(content-|repr-)?digest|x-amz-checksum-.*|x-amz-crc32|x-goog-hash")
_LOCATIONS = (b"location", b"content-location", b"operation-location", b"azure-asyncoperation")
_LINK = re.compile(r"<([^>]*)>([^<]*)")
_PAGE_LINK = re.compile(r'rel\s*=\s*"?[^";]*\b(next|prev|previous|first|last)\b', re.IGNORECASE)
_DECODED = ("gzip", "deflate", "br", "zstd")
_REDIRECTS = (300, 301, 302, 303, 305, 307, 308)
# The web pages share this origin, so an answer must not be able to run scripts in a browser.
_SANDBOX = (b"content-security-policy", b"sandbox; default-src 'none'")


class AnswerFilter:
    def __init__(
        self, answer: ClientResponse, connection: OpenConnection, masks: dict[bytes, bytes], own_url: str
    ) -> None:
        self._answer, self._own_url = answer, own_url
        self._name, self._address = connection.name, connection.target.address
        self._masking = Replacer(masks)
        self.is_json = "json" in answer.content_type
        # A stored file is passed on as it is.
        is_file = connection.target.auth == "aws" or answer.status == 206 or "content-disposition" in answer.headers
        links = _json_links(self._address, own_url) if self.is_json and not is_file else {}
        self._linking = Replacer(links)
        self._encoding = ",".join(answer.headers.getall("content-encoding", ())).lower().removeprefix("identity")
        self.keeps_length = not (links or self._encoding)

    def feed(self, piece: bytes) -> bytes:
        return self._linking.feed(self._masking.feed(piece))

    def end(self) -> bytes:
        return self._linking.feed(self._masking.end()) + self._linking.end()

    def headers(self) -> Headers:
        """Raises a `Refusal` for an answer that must not be passed on."""
        transfer = ",".join(self._answer.headers.getall("transfer-encoding", ())).lower()
        if self._encoding not in ("", *_DECODED) or transfer not in ("", "chunked"):
            raise BadGateway("unreadable_answer", f"The answer from {self._name} has an encoding that cannot be read.")
        headers = [_SANDBOX]
        for raw_name, raw_value in self._answer.raw_headers:
            name, value = self._masking.whole(raw_name).lower(), self._masking.whole(raw_value)
            if _DROPPED.fullmatch(name) or (not self.keeps_length and _ABOUT_THE_BYTES.fullmatch(name)):
                continue
            if name in _LOCATIONS:
                value = self._location(name, value.decode("latin-1")).encode("latin-1")
            elif name == b"link":
                value = _LINK.sub(self._link, value.decode("latin-1")).encode("latin-1")
            headers.append((name, value))
        return headers

    def _location(self, name: bytes, location: str) -> str:
        if own := self._through_here(location):
            return own
        # A client would follow it, with the request's body and perhaps with the agent's token.
        if name == b"location" and self._answer.status in _REDIRECTS:
            raise RedirectedOutside(self._name, self._answer.status, location)
        return location

    def _link(self, link: re.Match[str]) -> str:
        # Leaving out a link to the next page would make a list look complete.
        otherwise = self._own_url + OUTSIDE if _PAGE_LINK.search(link[2]) else link[1]
        return f"<{self._through_here(link[1]) or otherwise}>{link[2]}"

    def _through_here(self, reference: str) -> str | None:
        try:
            url = parse_destination(urljoin(str(self._answer.url), reference)).text
            rest = url.removeprefix(self._address)
            if rest == url or rest[:1] not in "/?#":
                return None
            read_path(urlsplit(f"//host{rest}").path.encode("latin-1"))
        except (ValueError, Refusal):
            return None
        return self._own_url + rest


class RedirectedOutside(Forbidden):
    def __init__(self, name: str, status: int, location: str) -> None:
        # The location may be a signed link, so it is kept out of the message, which is logged.
        words = f"{name} answered {status}, with a location outside the connection's address. It was not followed."
        super().__init__("outside_address", words, fields={"location": location})


def _json_links(address: str, own_url: str) -> dict[bytes, bytes]:
    """Clients such as PyGithub make their next call to a `url` in the answer. Only a text that begins so is changed."""
    pairs = [(f'"{address}{end}', f'"{own_url}{end}') for end in '/?"']
    pairs += [(found.replace("/", "\\/"), instead) for found, instead in pairs]
    return {found.encode(): instead.encode() for found, instead in pairs}
