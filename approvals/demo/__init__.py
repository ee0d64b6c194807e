"""`approvals demo`: the real server on scratch data, and sample agents that use the real client."""
