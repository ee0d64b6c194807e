"""The doors through which an agent uses a connection. The records are in `service/connections`."""
