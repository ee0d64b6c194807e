"""The OpenAI Agents SDK's `Runner.run(agent, ..., run_config=guard(agent))`."""

from approvals.adapters.versions import require_extra

require_extra("openai-agents")

from approvals.adapters.openai_agents.agents import guard
from approvals.adapters.openai_agents.parking import resume

__all__ = ["guard", "resume"]
