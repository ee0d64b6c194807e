"""Before a call is made: under which run, and whether the run allows it."""

import asyncio
from dataclasses import replace
from typing import NamedTuple

from approvals.enforcer.intent import Intent
from approvals.enforcer.requests import ActionRequest
from approvals.relay.asker import Asker
from approvals.relay.refusals import NotAllowed
from approvals.service.actions.authorize import authorize_prepared
from approvals.service.actions.prepared import PreparedRequest
from approvals.service.connections.opening import OpenConnection
from approvals.service.inputs import Opening
from approvals.service.permissions.access import callers_run, live_key
from approvals.service.permissions.callers import Agent
from approvals.service.runs.open_run import open_run
from approvals.service.service import Service
from approvals.service.views.actions import Decision

_MAX_KNOWN_TASKS = 50_000


class Admitted(NamedTuple):
    decision: Decision
    # What the policy took the call for: whether it writes, and which rules matched.
    intent: Intent


class Admission:
    def __init__(self, service: Service) -> None:
        self._service = service
        # So that a task is looked up once, and not for each call.
        self._run_ids: dict[tuple[str, str | None, str | None], str] = {}

    async def confirm(self, agent: Agent) -> None:
        """For an answer that needs no decision, where no verb would notice that the token has been revoked."""
        if agent.run_id:
            await asyncio.to_thread(self._service.read, callers_run, agent, agent.run_id)
        else:
            await asyncio.to_thread(self._service.read, live_key, agent)

    async def admit(self, asker: Asker, action: ActionRequest, connection: OpenConnection | None = None) -> Admitted:
        """Waits for a person if need be. Anything but an `allow` is raised, as `NotAllowed`."""
        if asker.task:
            answer = await self._ask_in_task(asker, asker.task, action, connection)
        else:
            answer = await self._ask(asker, asker.run_id or asker.agent.run_id or "", action, connection)
        if answer.decision.decision != "allow":
            raise NotAllowed(answer.decision, is_model_call=action.kind == "model")
        return answer

    async def _ask(self, asker: Asker, run_id: str, action: ActionRequest, using: OpenConnection | None) -> Admitted:
        keyring = self._service.context.keyring
        prepared = PreparedRequest(keyring, asker.agent, run_id, action, asker.key, may_be_bulky=True)
        prepared.relayed, prepared.connection, prepared.trace_id = True, using, asker.trace_id
        return Admitted(await authorize_prepared(self._service, prepared, asker.waiting), prepared.intent)

    async def _ask_in_task(
        self, asker: Asker, opening: Opening, action: ActionRequest, using: OpenConnection | None
    ) -> Admitted:
        task = (asker.agent.key_id, opening.task_id, opening.profile)
        if run_id := self._run_ids.get(task):
            answer = await self._ask(asker, run_id, action, using)
            if answer.decision.run.successor_id is None:
                return answer
        at_once = replace(asker.waiting, seconds=0)
        run = await open_run(self._service, asker.agent, opening, None, at_once, joining=True, trace_id=asker.trace_id)
        if len(self._run_ids) >= _MAX_KNOWN_TASKS:
            self._run_ids.clear()
        self._run_ids[task] = run.id
        return await self._ask(asker, run.id, action, using)
