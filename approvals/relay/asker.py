"""Who asks for a call, under which task, and for how long they will wait."""

from collections.abc import Iterable
from dataclasses import dataclass

from starlette.requests import Request

from approvals.asgi.bearer import Bearers
from approvals.asgi.bodies import header
from approvals.asgi.line import wait_options
from approvals.asgi.tracing import trace_id_of
from approvals.errors import Refusal, Unauthenticated
from approvals.service.idempotency import IdempotencyKey
from approvals.service.inputs import Opening, parse_form
from approvals.service.permissions.access import as_agent
from approvals.service.permissions.callers import Agent
from approvals.service.waiting import WaitOptions
from approvals.values.fields import DurationMs, Input

NEEDS_A_TASK = "With an agent key, name the task in the header X-Approvals-Task. Or use a run token."


@dataclass(frozen=True, slots=True)
class Asker:
    agent: Agent
    # The task of an agent key. A run token has its run instead.
    task: Opening | None
    waiting: WaitOptions
    trace_id: str | None = None
    # Through the JSON API, the path names the run, and a request may be repeated under a key.
    run_id: str | None = None
    key: IdempotencyKey | None = None


class _Wait(Input):
    wait: DurationMs | None = None


async def authenticate_agent(bearers: Bearers, offered: Iterable[str]) -> tuple[Agent, str]:
    """The agent, and which of the tokens was its own. An SDK may fill a second header from its environment."""
    refusal = Unauthenticated("missing_token", "Use a run token or an agent key as the API key.")
    for token in filter(None, map(str.strip, offered)):
        try:
            return as_agent(await bearers.caller_with(token)), token
        except Unauthenticated as unknown:
            refusal = Unauthenticated(unknown.code, f"{unknown} The API key must be a run token or an agent key.")
    raise refusal


def asker_of(
    request: Request, agent: Agent, wait_ms: int, longest_wait_ms: int = 0, *, unnamed_task: str = ""
) -> Asker:
    """From the `X-Approvals-` headers. The request's body must have been read."""
    if asked := header(request, b"x-approvals-wait"):
        asked_ms = parse_form(_Wait, {"wait": asked}).wait
        wait_ms = wait_ms if asked_ms is None else min(asked_ms, max(wait_ms, longest_wait_ms))
    task = None if agent.run_id else _task_of(request, unnamed_task)
    return Asker(agent, task, wait_options(request, wait_ms), trace_id_of(request))


def named_task(request: Request) -> str:
    session = _text(request, b"x-claude-code-session-id")
    return _text(request, b"x-approvals-task") or (session and f"claude-code:{session}")


def _task_of(request: Request, unnamed_task: str) -> Opening:
    if not (task_id := named_task(request) or unnamed_task):
        raise Refusal("missing_task", NEEDS_A_TASK)
    return parse_form(Opening, {"task_id": task_id, "profile": _text(request, b"x-approvals-profile")})


def _text(request: Request, name: bytes) -> str:
    # Headers are read as Latin-1, and a task must be the same one here as through the JSON API.
    return header(request, name).encode("latin-1").decode(errors="replace").strip()
