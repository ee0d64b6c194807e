"""Claude Code: its hook events and tools, `approvals hook`, and its settings file."""
