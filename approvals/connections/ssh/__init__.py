"""SSH connections: one command at a time, on a server whose host key is pinned."""
