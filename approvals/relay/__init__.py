"""Calls that the server makes for an agent: to a model, or through a connection. `relay.py` has the steps."""
