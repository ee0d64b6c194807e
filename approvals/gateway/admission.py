"""Before a call is forwarded: who asks, under which run, and whether the run allows it."""

import asyncio
import hashlib

from starlette.requests import Request

from approvals.asgi.bearer import Bearers
from approvals.asgi.tracing import trace_id_of
from approvals.enforcer.requests import ActionRequest
from approvals.errors import Refusal, Unauthenticated
from approvals.gateway.refusals import NotAllowed
from approvals.model_calls import ModelRequest
from approvals.service.actions.authorize import authorize
from approvals.service.inputs import Opening, parse, parse_form
from approvals.service.permissions.access import as_agent, callers_run, live_key
from approvals.service.permissions.callers import Agent
from approvals.service.runs.open_run import open_run
from approvals.service.service import Service
from approvals.service.views.actions import Decision
from approvals.service.waiting import WaitOptions
from approvals.values.fields import DurationMs, Input

_MAX_KNOWN_TASKS = 50_000


class _Wait(Input):
    wait: DurationMs | None = None


class Admission:
    def __init__(self, service: Service, bearers: Bearers, wait_ms: int) -> None:
        self._service = service
        self._bearers = bearers
        self._wait_ms = wait_ms
        # So that a task is looked up once, and not for each call.
        self._run_ids: dict[tuple[str, str | None, str | None], str] = {}

    async def agent_of(self, request: Request) -> Agent:
        """Anthropic's SDK sends its key in either header, and may fill the other from its environment."""
        offered = [request.headers.get("authorization", "").partition(" ")[2], request.headers.get("x-api-key", "")]
        refusal = Unauthenticated("missing_token", "Use a run token or an agent key as the API key.")
        for token in filter(None, map(str.strip, offered)):
            try:
                return as_agent(await self._bearers.caller_with(token))
            except Unauthenticated as unknown:
                refusal = Unauthenticated(unknown.code, f"{unknown} The API key must be a run token or an agent key.")
        raise refusal

    async def confirm(self, agent: Agent) -> None:
        """For a free route, where no verb would notice that the token has been revoked."""
        if agent.run_id:
            await asyncio.to_thread(self._service.read, callers_run, agent, agent.run_id)
        else:
            await asyncio.to_thread(self._service.read, live_key, agent)

    async def reserve(self, request: Request, agent: Agent, name: str, call: ModelRequest) -> Decision:
        fields = call.fields()
        fields["arguments"]["request_digest"] = self._digest(request, call)
        action = parse(ActionRequest, {"name": name, **fields})
        asked_ms = parse_form(_Wait, {"wait": request.headers.get("x-approvals-wait")}).wait
        wait_ms = self._wait_ms if asked_ms is None else min(asked_ms, self._wait_ms)
        waiting, trace_id = WaitOptions(wait_ms / 1000, request.receive), trace_id_of(request)
        if agent.run_id:
            decision = await authorize(self._service, agent, agent.run_id, action, None, waiting, trace_id)
        else:
            decision = await self._ask_in_task(agent, _opening(request), action, waiting, trace_id)
        if decision.decision != "allow":
            raise NotAllowed(decision)
        return decision

    async def _ask_in_task(
        self, agent: Agent, opening: Opening, action: ActionRequest, waiting: WaitOptions, trace_id: str | None
    ) -> Decision:
        task = (agent.key_id, opening.task_id, opening.profile)
        if run_id := self._run_ids.get(task):
            decision = await authorize(self._service, agent, run_id, action, None, waiting, trace_id)
            if decision.run.successor_id is None:
                return decision
        run = await open_run(
            self._service, agent, opening, None, WaitOptions(0, waiting.until_gone), joining=True, trace_id=trace_id
        )
        if len(self._run_ids) >= _MAX_KNOWN_TASKS:
            self._run_ids.clear()
        self._run_ids[task] = run.id
        return await authorize(self._service, agent, run.id, action, None, waiting, trace_id)

    def _digest(self, request: Request, call: ModelRequest) -> str:
        """The prompt is never stored. A keyed digest tells one call from another, so that a denial sticks."""
        betas = request.headers.getlist("anthropic-beta") + request.headers.getlist("openai-beta")
        return self._service.context.keyring.digest("model call", hashlib.sha256(call.content).hexdigest(), betas)


def _opening(request: Request) -> Opening:
    # Starlette reads headers as Latin-1, and a task must be the same one here as through the JSON API.
    task_id, profile, session = (
        request.headers.get(name, "").encode("latin-1").decode(errors="replace").strip()
        for name in ("x-approvals-task", "x-approvals-profile", "x-claude-code-session-id")
    )
    if not (task_id or session):
        raise Refusal(
            "missing_task", "With an agent key, name the task in the header X-Approvals-Task. Or use a run token."
        )
    return parse_form(Opening, {"task_id": task_id or f"claude-code:{session}", "profile": profile})
