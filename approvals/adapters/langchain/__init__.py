"""LangChain's `create_agent(middleware=[Gate()])`, and LangGraph's `ToolNode(wrap_tool_call=...)`."""

from approvals.adapters.versions import require_extra

require_extra("langchain")

from approvals.adapters.langchain.gate import Gate

__all__ = ["Gate"]
