"""A request's path below its connection's address. Servers read paths differently, and every reading must stay in."""

import re
import unicodedata
from typing import NamedTuple
from urllib.parse import quote_from_bytes, unquote

from approvals.errors import Forbidden, Refusal

MAX_PATH_BYTES = 2048
# Where a link to a further page is pointed, if that page is outside the address.
OUTSIDE = "/.outside-the-address"

_MOST_DECODINGS = 4
_BAD_ESCAPE = re.compile(r"%(?![0-9a-fA-F]{2})")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_DOT_SEGMENT = re.compile(r"[/\\] *\.[. ]*(?=$|[/\\;?#])")


class Path(NamedTuple):
    sent: str
    # For rules: the spellings that servers take for the same path are the same here.
    named: str


def read_path(raw: bytes) -> Path:
    """`raw` is empty, or begins with a slash."""
    if len(raw) > MAX_PATH_BYTES:
        raise _refused(f"is longer than {MAX_PATH_BYTES:,} bytes")
    # A base URL with a final slash doubles the first one.
    sent = re.sub("^/+", "/", quote_from_bytes(raw, safe="%/:@!$&'()*+,;=[]"))
    if sent == OUTSIDE:
        raise Forbidden("outside_address", "That link leads outside the connection's address.")
    try:
        decoded = reading = unquote(sent, errors="strict")
    except UnicodeDecodeError:
        raise _refused("is not UTF-8") from None
    if _BAD_ESCAPE.search(sent) or _CONTROL.search(decoded):
        raise _refused("has a control character, or a % that begins no escape")
    for _ in range(_MOST_DECODINGS):
        if _DOT_SEGMENT.search(_CONTROL.sub("/", reading)):
            raise _refused("has a . or .. segment, which could lead outside the connection's address")
        if reading == (reading := unicodedata.normalize("NFKC", unquote(reading))):
            segments = (segment.partition(";")[0].strip() for segment in re.split(r"[/\\]", decoded))
            return Path(sent, "/" + "/".join(filter(None, segments)))
    raise _refused("is escaped too many times over")


def _refused(fault: str) -> Refusal:
    return Refusal("invalid_path", f"The path {fault}.")
