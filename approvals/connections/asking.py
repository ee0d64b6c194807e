"""Asking for a call through a connection, which an approver may change."""

import asyncio
from dataclasses import replace
from typing import Any

import msgspec

from approvals.enforcer.requests import ActionRequest
from approvals.errors import Refusal
from approvals.relay.admission import Admitted
from approvals.relay.asker import Asker
from approvals.relay.refusals import NotAllowed
from approvals.relay.relay import Relay
from approvals.service.connections.opening import OpenConnection
from approvals.service.queries.runs import has_unused_approval
from approvals.service.service import Service
from approvals.values.changes import merged


async def approved_changes(service: Service, refusal: NotAllowed) -> dict[str, Any]:
    """An approver's changes to the call. Raises the refusal if there are none, or if their approval is used up."""
    if changes := refusal.decision.arguments:
        is_unused = await asyncio.to_thread(service.read, has_unused_approval, refusal.decision.action_id)
        if is_unused:
            return changes
    raise refusal


async def admit_as_edited(
    relay: Relay, asker: Asker, action: ActionRequest, connection: OpenConnection
) -> tuple[Admitted, dict[str, Any] | None]:
    """For SSH and MCP, whose arguments are the whole call. It also returns any changes to merge into them."""
    try:
        return await relay.admission.admit(asker, action, connection), None
    except NotAllowed as refusal:
        changes = await approved_changes(relay.service, refusal)
    edited = action.model_copy(update={"arguments": merged(action.arguments, changes)})
    # The edited call has a record of its own, so that two repeats of one request cannot both make it.
    key = asker.key and replace(asker.key, record_id=f"{asker.key.record_id}e")
    return await relay.admission.admit(replace(asker, key=key), edited, connection), changes


def refuse_own_token(token: str, arguments: Any) -> None:
    if token.encode() in msgspec.json.encode(arguments):
        raise Refusal("token_in_request", "The call has the agent's own token in it, which must go no further.")
