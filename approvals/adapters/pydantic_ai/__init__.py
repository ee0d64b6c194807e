"""Pydantic AI's `Agent(capabilities=[Gate()])`."""

from approvals.adapters.versions import require_extra

require_extra("pydantic-ai")

from approvals.adapters.pydantic_ai.gate import Gate

__all__ = ["Gate"]
