"""Saying no in a form that SDKs read, and retry only where that can help."""

from starlette.responses import Response

from approvals.asgi.replies import json_reply
from approvals.errors import RateLimited, Refusal, TooMany, Unavailable
from approvals.service.views.actions import Decision

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}
_WORTH_RETRYING = ("provider_unreachable", "provider_broke_off", "upstream_unreachable", "rate_limited", "held")
# The first is OpenAI's and Anthropic's.
_RETRY_HEADERS = (b"x-should-retry", b"stripe-should-retry")
NO_RETRY = [(name, b"false") for name in _RETRY_HEADERS]


class BadGateway(Refusal):
    status = 502


class NotServed(BadGateway):
    """The other side has certainly done nothing."""


class TimedOut(Refusal):
    status = 504


class Stopped(Refusal):
    status = 402


class NotAllowed(Refusal):
    status = 402

    def __init__(self, decision: Decision, *, is_model_call: bool) -> None:
        super().__init__(decision.reason or "pending", _explain(decision, is_model_call))
        self.decision = decision
        self.facts: dict[str, object] = {
            "run_id": decision.run.id,
            "stop_reason": decision.run.stop_reason,
            "card_url": decision.card.url if decision.card else None,
            "comment": decision.comment,
        }
        self.facts |= {name: one for name in ("reference", "arguments") if (one := getattr(decision, name))}


def secret_refused(name: str) -> NotServed:
    """In place of the other side's 401, which may quote the secret and would make the caller doubt its own token."""
    return NotServed("secret_refused", f"The server's secret for {name} was refused. Tell an admin.")


def _explain(decision: Decision, is_model_call: bool) -> str:
    call, again = ("model call", "call the model again") if is_model_call else ("call", "make the same call again")
    if card := decision.card:
        return (
            f"This {call} is waiting for a person ({', '.join(card.reasons)}): {card.url} Once it is approved, {again}."
        )
    sentences = [f"This {call} was refused. {decision.message}"]
    if decision.reference:
        sentences.append(f"Its reference is {decision.reference}.")
    if decision.comment:
        sentences.append(f"The approver said: {decision.comment}")
    if decision.run.successor_id:
        sentences.append("A fresh run has been granted: open the task again for its token.")
    elif decision.run.stop_reason:
        sentences.append(f"The stopped run is {decision.run.id}.")
    return " ".join(sentences)


def error_reply(refusal: Refusal) -> Response:
    status = _status(refusal)
    reply = json_reply(error_document(refusal), status)
    is_worth_retrying = status == 503 or refusal.code in _WORTH_RETRYING
    reply.raw_headers += [(name, b"true") for name in _RETRY_HEADERS] if is_worth_retrying else NO_RETRY
    if isinstance(refusal, RateLimited | Unavailable):
        reply.headers["retry-after"] = "1"
    return reply


def _status(refusal: Refusal) -> int:
    # A daily limit is a matter of budget: the SDKs would take a 429 for a passing rate limit.
    return 402 if isinstance(refusal, TooMany) else refusal.status


def error_document(refusal: Refusal) -> dict[str, object]:
    """It has the fields of OpenAI's, Anthropic's, Stripe's and GitHub's errors."""
    status = _status(refusal)
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    facts = refusal.facts if isinstance(refusal, NotAllowed) else refusal.fields
    error = {**facts, "message": refusal.message, "type": kind, "code": refusal.code, "param": None}
    return {"type": "error", "message": refusal.message, "error": error}
