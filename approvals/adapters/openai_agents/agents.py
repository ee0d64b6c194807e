"""Finding every agent that a run can reach.

The SDK has no public way from a tool or a handoff to its agent, nor a hook around the tools of an MCP server. So this
file and `tools.py` use private names, and pyproject.toml allows only the releases that they were checked against.
"""

import dataclasses
from collections.abc import Awaitable, Callable, Collection
from typing import Any

from agents import Agent, FunctionTool, Handoff, Model, RunConfig, RunContextWrapper, Tool, UserError
from agents.sandbox import SandboxAgent

from approvals.adapters.gating import CallGuard, Declarations
from approvals.adapters.openai_agents.models import GatedModel, GatedProvider, agent_in_turn, is_hosted
from approvals.adapters.openai_agents.parking import PARKING_VERSIONS, WAIT, WAITER, NotAtWaits
from approvals.adapters.openai_agents.tools import gated_tool, watch_for_errors
from approvals.adapters.openai_agents.words import record_justifications
from approvals.adapters.parking import OnPending, parks


def guard(
    agent: Agent[Any],
    config: RunConfig | None = None,
    *,
    declare: Declarations | None = None,
    models: bool = True,
    ungated: Collection[str] = (),
    on_pending: OnPending = "wait",
) -> RunConfig:
    """Gates `agent`, its handoffs and its sub-agents, in place, and returns the config to run it with.

    Agents are shared between runs, so each call is charged to the run whose block it is made in. An agent that is
    used as a tool, or handed off to, gets a child run of its `name`. Call this before restoring a `RunState`.

    `declare` gives action fields by the name of a tool or model, each a value or a function of the arguments.
    `models=False` leaves model calls to be metered elsewhere. `ungated` names tools that may run unchecked.

    `on_pending="interrupt"` parks the job instead of waiting for a person. A parked tool is an interruption named
    `wait_for_approval`, and a parked model call a checkpoint. Their `arguments` or `checkpoint_reason` say for what.
    """
    may_park = parks(on_pending, PARKING_VERSIONS)
    walk = _Walk(CallGuard(None, declare, models, first_agent=agent.name, parks=may_park), ungated)
    guarded = dataclasses.replace(config or RunConfig())
    walk.agent(agent)
    walk.config(guarded)
    return guarded


class _Walk:
    def __init__(self, call_guard: CallGuard, ungated: Collection[str]) -> None:
        self._call_guard, self._ungated = call_guard, ungated
        self._seen: dict[int, Agent[Any]] = {}

    def agent(self, agent: Agent[Any]) -> Agent[Any]:
        if id(agent) not in self._seen:
            self._seen[id(agent)] = agent
            if isinstance(agent, SandboxAgent):  # The runner gives it shell and file tools that are not on its list.
                self._needs_waiver(agent)
            tools = [self._tool(tool) for tool in agent.tools if tool is not WAITER]
            agent.tools = [*tools, WAITER] if self._call_guard.parks else tools
            agent.model = self._model(agent.model)
            _gate_mcp_tools(agent, [WAIT] if self._call_guard.parks else [])
            record_justifications(agent)
            ending = agent.tool_use_behavior
            if self._call_guard.parks and (ending == "stop_on_first_tool" or callable(ending)):
                agent.tool_use_behavior = ending if isinstance(ending, NotAtWaits) else NotAtWaits(ending)
            for target in agent.handoffs:
                self._handoff(target)
        return agent

    def config(self, config: RunConfig) -> None:
        config.model = self._model(config.model)
        config.model_provider = GatedProvider(config.model_provider, self._call_guard)

    def _model(self, model: Model | str | None) -> Model | str | None:
        return GatedModel(model, self._call_guard) if isinstance(model, Model) else model

    def _tool(self, tool: Tool) -> Tool:
        if not isinstance(tool, FunctionTool):
            if not is_hosted(tool):
                self._needs_waiver(tool)
            return tool
        if tool._agent_instance:
            self.agent(tool._agent_instance)
        if tool._resolve_agent_tool_run_config and (own_config := tool._resolve_agent_tool_run_config(None)):
            self.config(own_config)
        return gated_tool(tool)

    def _needs_waiver(self, part: Tool | Agent[Any]) -> None:
        if part.name not in self._ungated:
            raise UserError(
                f"{part.name!r} is a {type(part).__name__}, whose actions cannot be gated. Use function tools, or "
                f"let them run unchecked with guard(..., ungated=[{part.name!r}])."
            )

    def _handoff(self, target: Agent[Any] | Handoff[Any, Any]) -> None:
        if isinstance(target, Agent):
            self.agent(target)
        elif target._agent_ref and isinstance(agent := target._agent_ref(), Agent):
            self.agent(agent)
        elif not isinstance(target.on_invoke_handoff, _LateHandoff):
            target.on_invoke_handoff = _LateHandoff(target.on_invoke_handoff, self._call_guard, self._ungated)


@dataclasses.dataclass
class _LateHandoff:
    """A handoff whose agent is known only when it happens."""

    choose: Callable[[RunContextWrapper[Any], str], Awaitable[Agent[Any]]]
    call_guard: CallGuard
    ungated: Collection[str]

    async def __call__(self, context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
        return _Walk(self.call_guard, self.ungated).agent(await self.choose(context, arguments))


def _gate_mcp_tools(agent: Agent[Any], own_tools: list[Tool]) -> None:
    """A server's tools are listed afresh as each turn begins, which also says whose turn it is."""

    async def get_mcp_tools(run_context: RunContextWrapper[Any]) -> list[Tool]:
        agent_in_turn.set(agent.name)
        for server in agent.mcp_servers:
            watch_for_errors(server)
        listed = await type(agent).get_mcp_tools(agent, run_context)
        return [gated_tool(tool) if isinstance(tool, FunctionTool) else tool for tool in listed] + own_tools

    vars(agent)["get_mcp_tools"] = get_mcp_tools
