"""A parked call as a run that ends in `DeferredToolRequests`, and goes on from its message history.

A sub-agent is only a call inside a tool, whose history nobody saves. So that is kept in the metadata of the message
that called the tool, and given back to the sub-agent when the tool runs again.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from pydantic_ai import AgentRunResult, DeferredToolRequests, RunContext, UserPromptNode
from pydantic_ai.exceptions import ApprovalRequired
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse
from pydantic_ai.result import FinalResult
from pydantic_graph import End

from approvals.adapters.parking import Parked
from approvals.client.fields import Json

# The tests of parking fail on some older releases: 2.62 drops a deferred call if another in its turn was answered.
PARKING_VERSIONS = "pydantic-ai-slim>=2.85,<3"
_OURS = "approvals"
# For the tool call that is under way: the histories of its parked sub-agents, each under its `run_name`.
_histories: ContextVar[Json | None] = ContextVar("approvals_parked_histories", default=None)


@contextmanager
def deferring(call_id: str, caller: ModelResponse) -> Iterator[None]:
    """Wraps a tool call, and defers it if it parks. `caller` is the message that made the call."""
    histories = dict((caller.metadata or {}).get(_OURS, {}).get(call_id, {}))
    token = _histories.set(histories)
    try:
        yield
    except Parked as parked:
        raise ApprovalRequired({_OURS: parked.about}) from None
    finally:
        _histories.reset(token)
        own = dict(caller.metadata or {})
        if histories or _OURS in own:
            kept = {key: one for key, one in {**own.pop(_OURS, {}), call_id: histories}.items() if one}
            caller.metadata = own | ({_OURS: kept} if kept else {})


def end_at_model_call(parked: Parked) -> End[FinalResult[Any]]:
    """No call is deferred. The history ends in the request that was not sent, and a run that is given it sends that."""
    return End(FinalResult(DeferredToolRequests(metadata={"model": {_OURS: parked.about}})))


def with_parked_history(context: RunContext[Any], node: UserPromptNode[Any, Any]) -> UserPromptNode[Any, Any]:
    """For the first node of a run, which may be a sub-agent that was parked."""
    history = (_histories.get() or {}).pop(run_name(context), None)
    if history is None:
        return node
    context.messages[:] = ModelMessagesTypeAdapter.validate_python(history)
    return replace(node, user_prompt=None, deferred_tool_results=None)


def park_the_caller(name: str, result: AgentRunResult[Any]) -> None:
    """Raises out of the tool that ran a sub-agent, if that has parked."""
    histories = _histories.get()
    deferred = result.output.metadata.values() if isinstance(result.output, DeferredToolRequests) else ()
    about = next((one[_OURS] for one in deferred if _OURS in one), None)
    if about and histories is not None:
        histories[name] = ModelMessagesTypeAdapter.dump_python(result.all_messages(), mode="json")
        raise Parked.waiting(about)


def run_name(context: RunContext[Any]) -> str:
    """Tells apart the runs that one tool call makes, without storing a prompt twice."""
    return hashlib.sha256(ascii([context.agent and context.agent.name, context.prompt]).encode()).hexdigest()[:32]
