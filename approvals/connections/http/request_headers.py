"""Which of a caller's headers go on, and which of those an approval is bound to."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from approvals.errors import Refusal
from approvals.values.fields import safe_name

_DROPPED = re.compile(
    # About the hop to this server, or added by a proxy in front of it.
    r"host|connection|keep-alive|te|trailer|upgrade|http2-settings|transfer-encoding|content-length|expect"
    r"|accept-encoding|proxy-.*|via|forwarded|x-forwarded.*|x-real-ip|x-client-ip|true-client-ip|x-scheme|x-envoy-.*"
    r"|cf-.*|cdn-loop|origin|referer|sec-fetch-.*|x-approvals-.*|x-claude-code-.*"
    # Some servers take these for the host or the path.
    r"|x-host|x-http-host-override|x-original-.*|x-rewrite-url|x-override-url"
    # The caller's own signing in.
    r"|authorization|cookie|date|x-amz-date|x-amz-security-token|x-amz-content-sha256"
    # An SDK's telemetry, which differs from one attempt to the next.
    r"|x-stripe-client-.*|x-stainless-.*|amz-sdk-.*|x-amz-user-agent|x-goog-api-client|baggage|sentry-trace|b3|x-b3-.*"
    r"|x-datadog-.*|x-amzn-trace-id|x-cloud-trace-context|newrelic"
)
_IDEMPOTENCY_KEYS = ("idempotency-key", "x-idempotency-key", "paypal-request-id")
_BOOKKEEPING = {
    *_IDEMPOTENCY_KEYS,
    *("user-agent", "traceparent", "tracestate", "x-request-id", "x-correlation-id", "x-ms-client-request-id"),
}
_METHOD_OVERRIDE = re.compile(r"(x-)?(http-)?method(-override)?")
_NAME = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")


class RequestHeaders(NamedTuple):
    bound: dict[str, str]
    bookkeeping: dict[str, str]
    # What an SDK keeps the same when it sends one call again.
    call_id: str | None
    justification: str | None


def read_headers(raw: Iterable[tuple[bytes, bytes]], token: str, credential_header: str) -> RequestHeaders:
    stated = _joined(raw)
    of_the_hop = {name.strip().lower() for name in stated.get("connection", "").split(",")} | {credential_header}
    bound, bookkeeping = {}, {}
    for name, value in stated.items():
        # CGI and its heirs read an underscore as a dash.
        plain = name.replace("_", "-")
        if _METHOD_OVERRIDE.fullmatch(plain):
            raise method_override(f"The header {safe_name(name)}")
        if _DROPPED.fullmatch(plain) or plain in of_the_hop or token in value or (name, value) == ("accept", "*/*"):
            continue
        if name in _BOOKKEEPING:
            bookkeeping[name] = value
        else:
            bound[name] = value
    call_ids = (stated.get(name, "") for name in (*_IDEMPOTENCY_KEYS, "amz-sdk-invocation-id"))
    call_id = next((one for one in call_ids if one and token not in one), None)
    return RequestHeaders(bound, bookkeeping, call_id, stated.get("x-approvals-justification") or None)


def method_override(subject: str) -> Refusal:
    return Refusal("method_override", f"{subject} could change the request's method. Use that method itself.")


def _joined(raw: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    stated: dict[str, str] = {}
    for raw_name, raw_value in raw:
        name, value = raw_name.decode("latin-1").lower(), raw_value.decode(errors="surrogateescape").strip()
        if not (_NAME.fullmatch(name) and value.replace("\t", " ").isprintable()):
            raise Refusal("invalid_header", f"The header {safe_name(name)} is not plain UTF-8 text.")
        stated[name] = f"{stated[name]}, {value}" if name in stated else value
    return stated
