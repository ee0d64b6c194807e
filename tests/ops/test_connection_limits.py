"""What a connection may hold of the server, and that no wait, stream or upload is cut."""

import json
import select
import socket
from contextlib import suppress

import pytest

from approvals.server import connection_limits
from tests.service.jobs import RISKY

PERIOD = 0.4


@pytest.fixture
def connect(server, monkeypatch):
    for name in ("PERIOD_SECONDS", "IDLE_SECONDS", "UNREAD_SECONDS"):
        monkeypatch.setattr(connection_limits, name, PERIOD)
    opened = []

    def connected(first=b""):
        opened.append(socket.create_connection(("127.0.0.1", server.port), timeout=10))
        opened[-1].sendall(first)
        return opened[-1]

    yield connected
    for each in opened:
        each.close()


def head(server, path, length, more=""):
    lines = f"POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {server.key}\r\n{more}"
    return (lines + (f"Content-Length: {length}\r\n\r\n" if length is not None else "\r\n")).encode()


def until_closed(connection):
    pieces = []
    with suppress(ConnectionResetError):
        while piece := connection.recv(1 << 20):
            pieces.append(piece)
    return b"".join(pieces)


def trickle(connection, pieces):
    """Each goes once the server has said nothing for an eighth of a period."""
    for piece in pieces:
        if select.select([connection], [], [], PERIOD / 8)[0]:
            return
        connection.sendall(piece)


def test_headers_addresses_and_trailers_end_at_64_kib(server, connect):
    def health(size):
        start, end = b"GET /healthz HTTP/1.1\r\nConnection: close\r\nX: ", b"\r\n\r\n"
        return until_closed(connect(start + b"a" * (size - len(start + end)) + end))

    assert health(65_536).startswith(b"HTTP/1.1 200")
    assert json.loads(health(65_537).partition(b"\r\n\r\n")[2])["code"] == "headers_too_large"
    chunked = head(server, "/v1/runs", None, "Transfer-Encoding: chunked\r\n") + b"2\r\n{}\r\n0\r\nX: "
    for start, piece in ((b"GET /", b"a"), (b"GET / HTTP/1.1\r\n", b"a:b\r\n"), (chunked, b"a")):
        with pytest.raises(ConnectionError):
            connect(start + piece * (40_000_000 // len(piece)))
    assert until_closed(connect(b"GET /healthz HTTP/1.1\r\n\r\n" * 100)).count(b"200 OK") < 100


def test_a_client_that_owes_the_rest_of_a_request_is_dropped(server, connect):
    silent, half_a_head = connect(), connect(b"GET /healthz HTTP/1.1\r\nHo")
    no_body, refused = connect(head(server, "/v1/runs", 50)), connect(head(server, "/v1/nothing", 1))
    assert refused.recv(12) == b"HTTP/1.1 404"
    refused.sendall(b" ")
    for start in (b"GET /healthz HTTP/1.1\r\nX: ", head(server, "/v1/runs", 5000), head(server, "/sign-in", 5000)):
        trickle(slow := connect(start), [b" "] * 200)
        assert b"request_timeout" in until_closed(slow)

    assert [until_closed(each)[:12] for each in (silent, half_a_head, no_body)] == [b"", *[b"HTTP/1.1 408"] * 2]
    assert b"408" not in until_closed(refused)[:12]


def test_a_long_wait_and_a_slow_steady_upload_outlast_every_limit(server, agent, person, connect):
    run, body = agent.open(), json.dumps({"name": "deploy", **RISKY}).encode()
    waiting = connect(head(server, f"/v1/runs/{run['id']}/actions?wait=30", len(body), "Connection: close\r\n"))
    trickle(waiting, [body])
    pieces = [b" " * 4096] * 20 + [b"{}"]
    trickle(upload := connect(head(server, "/v1/runs", sum(map(len, pieces)), "Connection: close\r\n")), pieces)
    assert until_closed(upload).startswith(b"HTTP/1.1 201")
    server.approver.approve()
    assert b'"decision":"allow"' in until_closed(waiting)
