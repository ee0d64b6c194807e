"""Reading a bulky request in a helper process. The server itself keeps its arguments packed."""

from functools import lru_cache
from typing import Any

from approvals.enforcer.policy.loading import parse_policy
from approvals.enforcer.requests import ActionRequest
from approvals.keyring import Keyring
from approvals.service.actions.prepared import NO_PROFILE, PreparedRequest
from approvals.service.known_runs import KnownRun
from approvals.service.permissions.callers import Agent
from approvals.service.service import Service
from approvals.values.packed_json import packed

_policy_of = lru_cache(maxsize=2)(parse_policy)


async def interpret_bulky(
    service: Service, prepared: PreparedRequest, known: KnownRun, now_ms: int, *, for_a_card: bool
) -> None:
    """Has the same effect as `prepared.interpret`, but does the work in a helper process."""
    loaded, share = service.context.policy_file.in_force, service.shares.of(prepared.agent)
    request, policy = prepared.request, loaded.policy
    shell = (service.context.keyring, prepared.agent, prepared.run_id, request, prepared.waits)
    stored = len(packed(request.arguments) or b"") if for_a_card else 0
    worked_out = await share.in_helper(_work_out, *shell, loaded.text, known, now_ms, for_a_card, body_bytes=stored)
    vars(prepared).pop("card", None)
    vars(prepared).update(worked_out)
    prepared.intent.request = request
    prepared.policy, prepared.profile = policy, policy.profiles.get(known.profile, NO_PROFILE)


def _work_out(
    keyring: Keyring,
    agent: Agent,
    run_id: str,
    request: ActionRequest,
    waits: bool,
    policy_text: str,
    known: KnownRun,
    now_ms: int,
    for_a_card: bool,
) -> dict[str, Any]:
    """Runs in the helper. Returns the attributes that interpreting the request adds to a `PreparedRequest`."""
    prepared = PreparedRequest(keyring, agent, run_id, request, None, may_be_bulky=True)
    prepared.waits, given = waits, {*vars(prepared), "profile"}
    prepared.unpack()
    prepared.interpret(_policy_of(policy_text), known, now_ms)
    if for_a_card:
        vars(prepared)["card"] = prepared.card._replace(arguments=packed(prepared.card.arguments))
    prepared.intent.request = ActionRequest(name=request.name, connection=request.connection)
    return {name: value for name, value in vars(prepared).items() if name not in given}
