"""The client against whatever a proxy in front of the service may send, byte for byte."""

import queue
import socket
import ssl
import threading
import time
from contextlib import suppress

import pytest
import trustme

from approvals import ApprovalsError, Unavailable

OK = b"HTTP/1.1 200 OK\r\n"
CLOSE = object()


def reply(number):
    return OK + b'Content-Length: 7\r\n\r\n{"n":%d}' % number


class Scripted:
    """Answers each request with the next script: pieces to send, seconds to wait, or CLOSE."""

    def __init__(self, *scripts, signed_by=None, name="127.0.0.1"):
        self.heads, self.connections, self.closed = [], [], queue.Queue()
        self._scripts, self._tls = iter(scripts), signed_by and ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        if signed_by:
            signed_by.issue_cert(name).configure_cert(self._tls)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http{'s' * bool(signed_by)}://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, plain):
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), self._tls.wrap_socket(plain, server_side=True) if self._tls else plain as connection:
            self.connections.append(connection)
            while head := connection.recv(65536):
                self.heads.append(head)
                for step in next(self._scripts):
                    if step is CLOSE:
                        raise ConnectionError
                    connection.sendall(step) if isinstance(step, bytes) else time.sleep(step)
        self.closed.put(True)


def get(client):
    return client.request("GET", "/v1/runs")["n"]


@pytest.mark.parametrize(
    ("script", "connections"),
    [
        ([reply(1)], 1),
        ([step for byte in reply(1) for step in (bytes([byte]), 0.0005)], 1),
        ([OK + b'transfer-encoding: chunked\r\n\r\n3\r\n{"n\r\n', 0.01, b'4\r\n":1}\r\n0\r\nDigest: x\r\n\r\n'], 1),
        ([b"HTTP/1.1 100 Continue\r\n\r\n", 0.01, b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + reply(1)], 1),
        ([reply(1).replace(OK, OK + b"Connection: close\r\n")], 2),
        ([b'HTTP/1.0 200 OK\r\n\r\n{"n"', 0.01, b":1}", CLOSE], 2),
    ],
    ids=["whole", "bytewise", "chunked", "after_hints", "asks_to_close", "ends_by_closing"],
)
def test_every_form_of_reply_is_read_and_its_connection_kept_if_it_may_be(connect, script, connections):
    with Scripted(script, [reply(2)]) as server:
        client = connect(server, retry_for=0)
        assert [get(client), get(client), len(server.connections)] == [1, 2, connections]
        client.close()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ([CLOSE], "closed before the whole reply"),
        ([reply(1).replace(b": 7", b": 8"), CLOSE], "closed before the whole reply"),
        ([OK + b'Transfer-Encoding: chunked\r\n\r\n7\r\n{"n":1}\r\n', CLOSE], "closed before the whole reply"),
        ([b"SSH-2.0-OpenSSH\r\n"], "not HTTP"),
        ([reply(1) + reply(3)], "not HTTP"),
        ([b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n"], "not HTTP"),
        ([0.4, reply(1)], "timed out"),
        ([step for byte in reply(1) for step in (bytes([byte]), 0.05)], "timed out"),
    ],
    ids=["nothing", "short", "unended_chunks", "other_protocol", "twice", "upgrade", "late", "trickle"],
)
def test_a_broken_reply_is_no_answer_to_its_request_or_the_next(connect, script, cause):
    with Scripted(script, [reply(2)]) as server:
        with pytest.raises(Unavailable, match=cause):
            get(client := connect(server, retry_for=0, timeout=0.3 if cause == "timed out" else 30))
        server.closed.get(timeout=10)
        assert get(client) == 2
        client.close()


@pytest.mark.parametrize("unasked", [b"", reply(3)])
def test_an_idle_connection_that_has_closed_or_spoken_is_not_used_again(connect, unasked):
    with Scripted([reply(1)], [reply(2)]) as server:
        client = connect(server, retry_for=0)
        assert get(client) == 1
        server.connections[0].sendall(unasked) if unasked else server.connections[0].shutdown(socket.SHUT_RDWR)
        time.sleep(0.1)
        assert get(client) == 2
        client.close()


def test_a_path_stays_a_path_and_a_method_a_method(connect):
    with Scripted([reply(1)]) as server:
        server.url += "/über"
        client = connect(server, retry_for=0)
        client.request("get", "/v1/a%2Fb c\r\nHost: x#", params={"q": "a b&c"})
        with pytest.raises(ApprovalsError, match="not an HTTP method"):
            client.request("GET /x", "/v1/runs")
        client.close()
    assert [head.split(b"\r\n")[0] for head in server.heads] == [
        b"GET /%C3%BCber/v1/a%2Fb%20c%0D%0AHost:%20x%23?q=a+b%26c HTTP/1.1"
    ]


def test_tls_needs_a_trusted_certificate_for_the_services_own_name(connect, tmp_path, monkeypatch):
    trusted = trustme.CA()
    trusted.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with Scripted([reply(1)], [reply(2)], signed_by=trusted) as server:
        client = connect(server, retry_for=0)
        assert [get(client), get(client), len(server.connections)] == [1, 2, 1]
        client.close()
    unknown, misnamed = Scripted(signed_by=trustme.CA()), Scripted(signed_by=trusted, name="other.example.com")
    for impostor in (unknown, misnamed):
        with impostor, pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED") as refused:
            get(connect(impostor, retry_for=0))
        assert ("SSL_CERT_FILE" in str(refused.value)) == (impostor is unknown)
        assert impostor.heads == []
