"""MCP: the `/mcp` endpoint, and connections to MCP servers. Only `route.py` may be imported at start-up."""
