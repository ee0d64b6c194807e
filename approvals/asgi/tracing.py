"""The caller's trace, from the W3C `traceparent` header."""

import re

from starlette.requests import Request

from approvals.asgi.bodies import header

# A later version of the header may add fields.
_TRACEPARENT = re.compile("(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(?:-|$)")


def trace_id_of(request: Request) -> str | None:
    """The standard says to ignore a header that is malformed."""
    found = _TRACEPARENT.match(header(request, b"traceparent"))
    return found[1] if found else None
