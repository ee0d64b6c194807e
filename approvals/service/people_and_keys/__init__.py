"""People, agent keys, and signing in."""
