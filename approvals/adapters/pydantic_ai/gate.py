"""The capability, and the tools that ask first."""

import copy
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from inspect import isawaitable
from typing import Any

from pydantic import ValidationError
from pydantic_ai import AgentRunResult, ModelRequestNode, ModelRetry, RunContext, UserPromptNode
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ApprovalRequired, ToolFailed
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from approvals import AsyncRun, Run
from approvals.adapters.gating import REFUSALS, CallGuard, Declarations, ToolCall
from approvals.adapters.parking import OnPending, Parked, parks
from approvals.adapters.pydantic_ai.models import GatedModel, acting, actor_of
from approvals.adapters.pydantic_ai.parking import (
    PARKING_VERSIONS,
    deferring,
    end_at_model_call,
    park_the_caller,
    run_name,
    with_parked_history,
)
from approvals.client.edits import CannotEdit
from approvals.client.fields import Json


class Gate(AbstractCapability[Any]):
    """Asks before each tool and model call.

    `run` is by default the one whose block the call is in. `declare` gives action fields by the name of a tool or
    model, each a value or a function of the arguments. `models=False` leaves model calls to be metered elsewhere.
    `on_pending="interrupt"` parks the job instead of waiting for a person, and the deferred requests' `metadata` says
    for what. Save all of a parked job's messages, and not only the new ones: a sub-agent's are inside its caller's.

    A sub-agent is a gated agent that a gated tool calls. Its child run has its `name`, or else the tool's.

    It wraps the toolset and the model, not the hooks around them, where other capabilities could still change the
    arguments, try again, or pass an error off as a result.
    """

    def __init__(
        self,
        run: Run | AsyncRun | None = None,
        *,
        declare: Declarations | None = None,
        models: bool = True,
        on_pending: OnPending = "wait",
    ) -> None:
        super().__init__()
        self._call_guard = CallGuard(run, declare, models, parks=parks(on_pending, PARKING_VERSIONS))

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GatedTools(toolset, self._call_guard)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> AgentRunResult[Any]:
        name = run_name(ctx)
        result: AgentRunResult[Any] = await handler()
        park_the_caller(name, result)
        return result

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        return with_parked_history(ctx, node) if isinstance(node, UserPromptNode) else node

    async def wrap_node_run(self, ctx: RunContext[Any], *, node: Any, handler: Any) -> Any:
        try:
            return await handler(node)
        except Parked as parked:
            if not isinstance(node, ModelRequestNode):
                raise
            return end_at_model_call(parked)

    async def wrap_model_request(self, ctx: RunContext[Any], *, request_context: Any, handler: Any) -> Any:
        token = acting.set(actor_of(ctx))
        try:
            return await handler(request_context)
        finally:
            acting.reset(token)

    def get_wrapper_model(self, model: Model) -> Model:
        if not isinstance(model, FallbackModel):
            return GatedModel(model, self._call_guard)
        chain = copy.copy(model)  # Each model that it tries has its own price.
        chain.models = [self.get_wrapper_model(link) for link in model.models]
        return chain


@dataclass
class _GatedTools(WrapperToolset[Any]):
    call_guard: CallGuard

    async def call_tool(self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        answers = [message for message in ctx.messages if isinstance(message, ModelResponse)]
        words = (answers[-1].text or "") if answers else ""
        call = ToolCall(ctx.tool_call_id, name, tool_args, len(answers), words, actor_of(ctx))
        may_park = self.call_guard.parks and answers
        try:
            with deferring(str(call.id), answers[-1]) if may_park else nullcontext():
                return await self._call(call, ctx, tool)
        except REFUSALS as refusal:
            raise ToolFailed(str(refusal)) from refusal

    async def _call(self, call: ToolCall, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        validate = partial(_validated, ctx, tool)
        async with self.call_guard.tool(call, pauses=(ApprovalRequired, Parked), validate=validate) as attempt:
            if attempt.note:
                # A message of its own leaves the result's type alone, and arrives even if the tool fails.
                ctx.enqueue(f"About the call of {call.name} ({call.id}): {attempt.note}")
            attempt.result = await super().call_tool(call.name, attempt.arguments, ctx, tool)
        return attempt.result


async def _validated(ctx: RunContext[Any], tool: ToolsetTool[Any], arguments: Json, changes: Json) -> Json:
    """A person's values pass the tool's validators as the model's did. The others are not converted twice."""
    try:
        valid = tool.args_validator.validate_python(arguments, context=ctx.validation_context)
        arguments = arguments | {name: valid[name] for name in changes}
        if tool.args_validator_func and isawaitable(checked := tool.args_validator_func(ctx, **arguments)):
            await checked
    except (ValidationError, ModelRetry, ToolFailed):
        raise CannotEdit("the tool does not accept them") from None
    return arguments
