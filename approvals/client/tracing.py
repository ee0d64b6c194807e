"""OpenTelemetry spans, in a program that has loaded its API. One that has not can have no tracer, and loads nothing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from approvals.client.errors import ApiError, Unavailable
from approvals.client.fields import Json, stated

Note = Callable[[Json], None]
_API = "opentelemetry.trace"


@contextmanager
def span(name: str, action_name: object = None) -> Iterator[Note]:
    """Yields a function that is to be given each of the service's answers."""
    trace = sys.modules.get(_API)
    # A library may have loaded the API, as MCP's does, in a program that has set up no tracing.
    if trace is None or isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        yield _ignore
        return
    named = {"approvals.action.name": str(action_name)} if action_name else {}
    # An error's text can quote arguments, so it is not recorded.
    with trace.get_tracer("approvals").start_as_current_span(
        name, attributes=named, record_exception=False, set_status_on_exception=False
    ) as current:
        known: Json = {}

        def note(answer: Json) -> None:
            known.pop("approvals.reason", None)  # A card still tells of the final answer, but `held` does not.
            known.update(_attributes(answer))

        try:
            yield note if current.is_recording() else _ignore
        except (Unavailable, ApiError) as error:
            current.set_attribute("error.type", type(error).__name__)
            current.set_status(trace.StatusCode.ERROR)
            raise
        finally:
            current.set_attributes(known)


def trace_headers() -> dict[str, str]:
    """Only `traceparent`. The program's own propagators would send its baggage too."""
    trace = sys.modules.get(_API)
    context = trace.get_current_span().get_span_context() if trace else None
    if not (context and context.is_valid):
        return {}
    return {"traceparent": f"00-{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags:02x}"}


def _ignore(_: Json) -> None:
    pass


def _attributes(answer: Json) -> Json:
    card = answer.get("card") or {}
    return stated(
        {
            "approvals.run.id": answer["run"]["id"],
            "approvals.action.id": answer.get("action_id") or None,
            "approvals.decision": answer.get("decision"),
            "approvals.reason": answer.get("reason"),
            "approvals.card.id": card.get("id"),
            "approvals.card.reasons": card.get("reasons"),
        }
    )
