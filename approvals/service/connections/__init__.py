"""Connections: credentials that the service holds, so that an agent cannot go round the gate."""
