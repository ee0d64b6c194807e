"""The JSON API. It runs on the event loop, where an agent can wait for a person without holding a thread."""
