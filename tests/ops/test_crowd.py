"""Who waits when there is more to do than the server can take at once, and that they are all answered."""

import asyncio
import json
import socket
from http.client import HTTPResponse

from approvals.server import crowd
from approvals.service.fairness import pace, shares
from approvals.service.permissions.callers import Agent
from tests.service.jobs import RISKY, Job
from tests.web.visitor import signed_in


def opening(server, task_id, padding=0):
    body = json.dumps({"task_id": task_id}) + " " * padding
    head = f"POST /v1/runs HTTP/1.1\r\nAuthorization: Bearer {server.key}\r\nContent-Length: {len(body)}\r\n\r\n"
    return (head + body).encode()


def answer_on(connection):
    with HTTPResponse(connection) as reply:
        reply.begin()
        return json.load(reply)


def test_every_request_of_a_crowd_is_read_whole_and_answered(server, monkeypatch):
    for name in ("AT_A_TIME", "_FEW"):
        monkeypatch.setattr(crowd, name, 1)
    connections = [socket.create_connection(("127.0.0.1", server.port), timeout=30) for _ in range(30)]
    for turn in "ab":
        for number, connection in enumerate(connections):
            connection.sendall(opening(server, f"{turn}{number}", padding=number % 3 * 5000)[:-1])
        for number, connection in enumerate(connections):
            connection.sendall(b" " if number % 3 else b"}")
        assert [answer_on(each)["task_id"] for each in connections] == [f"{turn}{number}" for number in range(30)]
    for connection in connections:
        connection.close()


def test_a_person_passes_the_queue_and_a_server_that_stops_answers_those_in_it(server, monkeypatch):
    job = Job(server)
    first, second = job.ask("a", **RISKY), job.ask("b", **RISKY)
    visitor = signed_in(server)
    for name in ("AT_A_TIME", "_FEW", "_BETWEEN_RESTS"):
        monkeypatch.setattr(crowd, name, 0)
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as queued:
        queued.sendall(opening(server, "queued"))
        job.approve(first)
        visitor.post(f"/cards/{second['card']['id']}/approve")
        assert [job.card(asked)["status"] for asked in (first, second)] == ["approved", "approved"]
        assert len(job.person.get("/v1/runs")["items"]) == 1
        server.stop()
        assert answer_on(queued)["task_id"] == "queued"
    server.start()


def test_only_pages_that_are_loaded_without_pause_beside_agents_wait(server, monkeypatch):
    visitor, other, now, rests = signed_in(server), signed_in(server, server.add_person("jo@example.com")), [0], []
    card_id = Job(server).ask("a", **RISKY)["card"]["id"]

    def rests_for(ask):
        rests.clear()
        ask()
        return any(rests)

    def slow_clock():
        now[0] += 0.2
        return now[0]

    async def note_rest(self, longest=None):
        rests.append(not self.is_rested)

    monkeypatch.setattr(shares, "monotonic", slow_clock)
    monkeypatch.setattr(pace, "monotonic", lambda: now[0])
    monkeypatch.setattr(pace.Pace, "rest", note_rest)
    assert not any(rests_for(lambda: visitor.get("/")) for _ in range(3))

    asyncio.run(server.service.shares.of(Agent("busy")).writes.__aenter__())
    form = {"csrf_token": visitor.csrf_token()}
    assert rests_for(lambda: visitor.get("/"))
    assert not rests_for(lambda: visitor.get("/static/live.js"))
    deny = f"{server.url}/cards/{card_id}/deny"
    assert not rests_for(lambda: visitor.http.post(deny, form, allow_redirects=False))
    assert rests_for(lambda: visitor.get("/"))
    now[0] += 0.5
    assert not rests_for(lambda: visitor.get("/"))
    assert not rests_for(lambda: other.get("/"))
