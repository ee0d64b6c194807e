"""Loopback addresses on which nothing is served."""

import socket
from contextlib import contextmanager


def free_port():
    """For a program that cannot be told to take port 0."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def refusing_url():
    """The port is held, so that no other test can start a server on it."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{deaf.getsockname()[1]}"


@contextmanager
def silent_url():
    """It takes connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        yield f"http://127.0.0.1:{silent.getsockname()[1]}"
