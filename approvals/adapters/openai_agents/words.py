"""What the model said before each tool call. The SDK shows that to an agent's hooks, and not to the tool."""

import weakref
from typing import Any

from agents import Agent, AgentHooks, ItemHelpers, ModelResponse, RunContextWrapper
from agents.tool_context import ToolContext

# By the identity of the call, since agents are shared between runs and some providers use a call id again.
_words: dict[int, str] = {}


def record_justifications(agent: Agent[Any]) -> None:
    if not isinstance(agent.hooks, _JustificationHooks):
        agent.hooks = _JustificationHooks(agent.hooks or AgentHooks())


def words_before(context: ToolContext[Any]) -> str:
    return _words.get(id(context.tool_call), "")


class _JustificationHooks(AgentHooks[Any]):
    """Stands in front of the agent's own hooks."""

    def __init__(self, own: Any) -> None:
        self._own = own
        vars(self).update({name: getattr(own, name) for name in dir(AgentHooks()) if _is_passed_on(name)})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._own, name)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        if words := "\n".join(filter(None, map(ItemHelpers.extract_last_text, response.output))):
            for call in (item for item in response.output if item.type == "function_call"):
                _words[id(call)] = words
                weakref.finalize(call, _words.pop, id(call), None)
        await self._own.on_llm_end(context, agent, response)


def _is_passed_on(name: str) -> bool:
    return name.startswith("on_") and name != "on_llm_end"
