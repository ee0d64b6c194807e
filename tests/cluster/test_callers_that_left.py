"""A request whose caller has gone reserves nothing."""

import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from approvals.errors import CallerGone
from approvals.server.assembly import Server
from approvals.store.tables.installation import Fact
from tests.http import Api
from tests.service.jobs import RISKY, Job, gist
from tests.waiting import eventually

READ = {"name": "look_up", "effect": "read", "max_cost_usd": 8}


@contextmanager
def writer_held_up(server):
    stuck, freed = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as background:
        background.submit(server.service.write, lambda _: (stuck.set(), freed.wait(60)))
        stuck.wait()
        try:
            yield
        finally:
            freed.set()


@contextmanager
def sent(server, token, path, body, key=None):
    """The caller hangs up at the end of the block. By each end of it, the server has read what was sent."""
    data, named = json.dumps(body), f"Idempotency-Key: {key}\r\n" if key else ""
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n{named}Content-Length: {len(data)}"
    with socket.create_connection(("127.0.0.1", server.port)) as caller:
        caller.sendall(f"{head}\r\n\r\n{data}".encode())
        Api(server.url, token).get("/healthz")
        yield caller
    Api(server.url, token).get("/healthz")


@pytest.mark.both_databases
def test_requests_that_were_hung_up_on_in_the_queue_do_nothing_but_a_settlement_lands(server):
    job = Job(server)
    spent = job.ask(max_cost_usd=2)
    with writer_held_up(server):
        for path, body, key in [
            (f"{job.path}/actions", READ, None),
            (f"{job.path}/actions?wait=30", READ, "k"),
            (f"{job.path}/actions", READ | RISKY, None),
            ("/v1/runs", {}, None),
            (f"/v1/actions/{spent['action_id']}/settle", {"outcome": "succeeded", "cost_usd": 1}, None),
        ]:
            with sent(server, job.agent.token, path, body, key):
                pass
    job.ask()
    assert (job.view()["used"]["actions"], job.spend("settled", "reserved")) == (2, ["1.00", "0.00"])
    assert (server.approver.cards(), len(job.agent.get("/v1/runs")["items"])) == ([], 1)


@pytest.mark.both_databases
def test_work_whose_caller_leaves_while_it_is_written_is_undone_and_the_rest_of_its_batch_is_kept(server):
    store, left = server.service.store, threading.Event()

    async def write():
        with writer_held_up(server):
            leaving = store.write_async(lambda tx: tx.add(Fact, id="left", value=""), is_gone=left.is_set)
            staying = store.write_async(lambda tx: (tx.add(Fact, id="stayed", value=""), left.set()))
        return await asyncio.gather(leaving, staying, return_exceptions=True)

    assert isinstance(asyncio.run(write())[0], CallerGone)
    assert server.service.read(lambda db: [bool(db.get(Fact, name)) for name in ("left", "stayed")]) == [False, True]


def test_an_allow_that_its_caller_missed_and_has_no_key_to_ask_for_is_given_back(server, monkeypatch):
    job, committed, left = Job(server), threading.Event(), threading.Event()
    job.do()
    monkeypatch.setattr(server.service.store.wakeups, "publish", lambda _: (committed.set(), left.wait(60)))
    with sent(server, job.agent.token, f"{job.path}/actions", READ):
        committed.wait(60)
        assert job.spend("reserved") == ["8.00"]
    left.set()
    eventually(lambda: job.spend("settled", "reserved") == ["0.00", "0.00"])


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_copy_is_not_allowed_after_another_server_has_told_its_caller_held(server):
    """The first server never learns that the caller has given up, as behind a proxy that keeps the connection."""
    job = Job(server)
    card = job.ask("deploy", max_cost_usd=8, **RISKY)
    with Server(server.environ, port=0, clock=server.clock, scheduler=False) as slow, ExitStack() as connected:
        Api(slow.url, job.agent.token).run(job.run)
        with writer_held_up(slow):
            caller = connected.enter_context(sent(slow, job.agent.token, f"{job.path}/actions", READ, "k"))
            server.clock.advance(1)
            assert gist(job.agent.post(f"{job.path}/actions", "k", **READ)) == "held"
            job.deny(card)
        assert b" 200 " in caller.recv(64)
    assert job.spend("reserved") == ["0.00"]
    assert gist(job.agent.post(f"{job.path}/actions", "k", **READ)) == "allow"
