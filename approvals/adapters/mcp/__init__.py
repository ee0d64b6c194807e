"""`approvals mcp`: a proxy that gates the tool calls of an MCP server."""
