import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

from tests.service.jobs import RISKY, Job, gist
from tests.waiting import eventually


def begin_waiting(job, path, **body):
    """A request that has been sent, and whose reply is not read yet."""
    connection = HTTPConnection("127.0.0.1", job.server.port, timeout=90)
    connection.request("POST", f"{path}?wait=60", json.dumps(body), {"Authorization": f"Bearer {job.agent.token}"})
    return connection


def reply_to(connection):
    with closing(connection):
        return json.load(connection.getresponse())


def hang_up(connection):
    """Returns once the server has seen it, which it shows by closing its own end."""
    connection.sock.shutdown(socket.SHUT_WR)
    assert connection.sock.recv(1) == b""
    connection.close()


def cards(job):
    return job.person.get(f"/v1/cards?status=pending&limit=1000&run_id={job.run['id']}")["items"]


def test_three_hundred_waiting_agents_do_not_keep_an_approver_out(start):
    job = start(max_actions=300, max_pending_cards=300)
    waiters = {str(n): begin_waiting(job, f"{job.path}/actions", name=str(n), **RISKY) for n in range(300)}
    eventually(lambda: job.agent.get(f"{job.path}/actions?limit=299")["next_cursor"])
    card = cards(job)[150]
    job.approve({"card": card})

    assert gist(reply_to(waiters.pop(card["action"]["name"]))) == "allow"
    job.person.post(f"{job.path}/cancel")
    assert {gist(reply_to(waiter)) for waiter in waiters.values()} == {"cancelled"}


def test_an_agent_that_hung_up_does_not_use_up_the_approval(start):
    job = start()
    waiter = begin_waiting(job, f"{job.path}/actions", name="deploy", **RISKY)
    [card] = eventually(lambda: cards(job))
    hang_up(waiter)
    job.approve({"card": card})

    assert job.gets("deploy", **RISKY) == "allow"
    assert job.view()["used"]["actions"] == 1


def test_a_request_that_a_hold_keeps_out_waits_for_it(start):
    job = start()
    pending = job.ask(max_cost_usd=7, **RISKY)
    waiter = begin_waiting(job, f"{job.path}/actions", name="second", effect="read", max_cost_usd=7)
    assert job.gets(max_cost_usd=7, wait=0.05) == "held"
    job.deny(pending)

    assert gist(reply_to(waiter)) == "allow"


def test_opening_a_stopped_task_waits_for_its_grant(start):
    job = start(max_time=0)
    waiter = begin_waiting(job, "/v1/runs", task_id="task")
    assert job.agent.post("/v1/runs?wait=0.05", task_id="task")["status"] == "stopped"
    granted = job.person.post(f"{job.path}/grant")
    picked_up = reply_to(waiter)

    assert (picked_up["id"], picked_up["status"]) == (granted["id"], "running")


def test_a_server_that_stops_answers_its_waiters_with_pending(server):
    job = Job(server)
    with ThreadPoolExecutor() as background:
        waiting = background.submit(job.gets, wait=60, **RISKY)
        server.approver.next_card()
        server.stop()

        assert waiting.result() == "ask production_write"
