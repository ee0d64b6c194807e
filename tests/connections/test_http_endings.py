"""However a call ends, the caller is told why, and the settlement says what the server saw."""

import asyncio
import gzip
import socket

import pytest
from aiohttp import web
from urllib3.exceptions import ProtocolError

from approvals.service.connections import manage
from approvals.service.permissions.callers import Operator
from tests.connections.http_setup import HttpSetup, add_connection, refusal, serving
from tests.ports import refusing_url
from tests.postgres import Postgres
from tests.waiting import eventually


class Pause:
    """An answer that waits until it is released: after `first`, or else before it has begun."""

    def __init__(self, shop, first=b""):
        self._upstream, self._first, self._released = shop.upstream, first, asyncio.Event()
        shop.upstream.answer = self._answer

    async def _answer(self, request):
        response = web.StreamResponse()
        if self._first:
            await response.prepare(request)
            await response.write(self._first)
        await self._released.wait()
        await response.prepare(request)
        await response.write_eof(b"the end")
        return response

    def until_reached(self):
        self._upstream.wait_until(lambda: self._upstream.received)

    def release(self):
        async def release():
            self._released.set()

        self._upstream.run(release())


@pytest.mark.parametrize(
    ("status", "shown", "outcome", "paid"),
    [
        (201, 201, "succeeded", "20.00"),
        (204, 204, "succeeded", "20.00"),
        (400, 400, "failed", None),
        (401, 502, "not_executed", None),
        (429, 429, "not_executed", None),
        (500, 500, "unknown", "20.00"),
        (None, 502, "unknown", "20.00"),
    ],
)
def test_a_write_is_settled_by_its_answer(shop, status, shown, outcome, paid):
    shop.upstream.answer = lambda request: web.Response(status=status) if status else shop.upstream.hang_up(request)
    answer = shop.post("/v1/refunds", "amount=2000")

    (action,) = shop.actions()
    assert (answer.status, action["outcome"], action["payout_usd"]) == (shown, outcome, paid)
    if outcome == "unknown":
        assert answer.headers["Stripe-Should-Retry"] == "false"
        assert "ambiguous_retry" in shop.post("/v1/refunds", "amount=2000").json()["message"]
        assert len(shop.upstream.received) == 1


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_a_write_that_meets_a_closing_connection_is_not_sent_again(shop, method):
    assert shop.call(method, "/items/1").status == 200
    shop.upstream.answer = shop.upstream.hang_up
    answer = shop.call(method, "/items/2")

    assert refusal(answer) == (502, "upstream_broke_off") and "may have taken effect" in answer.json()["message"]
    assert [one.target for one in shop.upstream.received] == ["/api/items/1", "/api/items/2"]


def test_mistakes_get_a_clear_error_and_nothing_is_sent(shop):
    add_connection(shop.server, "unlisted", url=shop.upstream.url)
    too_large = {"Content-Length": str(33 << 20)}
    answers = {
        "unknown_connection": shop.call("GET", "/a", to="shpo"),
        "blocked": shop.call("GET", "/a", to="unlisted"),
        "missing_token": shop.call("GET", "/a", headers={"Authorization": "Bearer sk_other"}),
        "missing_task": shop.call("GET", "/a", headers={"Authorization": f"Bearer {shop.server.key}"}),
        "method_not_allowed": shop.call("TRACE", "/a"),
        "method_override": shop.call("GET", "/a?_method=DELETE"),
        "token_in_request": shop.call("GET", f"/a?key={shop.token}"),
        "invalid_path": shop.call("GET", "/a%00"),
        "query_too_large": shop.call("GET", "/a?b=" + "c" * 33_000),
        "body_too_large": shop.call("POST", "/a", headers=too_large),
    }
    assert [code for _, code in map(refusal, answers.values())] == [*answers]
    assert "does not list the connection unlisted" in answers["blocked"].json()["message"]
    assert ([one["status"] for one in shop.actions()], shop.upstream.received) == (["denied"], [])


def test_an_api_that_is_down_has_done_nothing_and_a_removed_connection_is_gone_at_once(shop):
    with refusing_url() as url:
        add_connection(shop.server, "other", url=url)
        answer = shop.post("/notes", "a=1", to="other")
    shop.server.service.write(manage.remove_connection, Operator(), "other")

    assert (refusal(answer), shop.outcomes()) == ((502, "upstream_unreachable"), ["not_executed"])
    assert refusal(shop.post("/notes", "a=1", to="other")) == (404, "unknown_connection")


def test_an_answer_streams_and_a_cancel_cuts_it_off_unfinished(shop):
    Pause(shop, b"the beginning")
    answer = shop.call("GET", "/events", preload_content=False)
    assert answer.read(13) == b"the beginning"

    shop.cancel()
    with pytest.raises(ProtocolError):
        answer.read()
    assert shop.outcomes() == ["failed"]


def test_a_long_answer_comes_whole_and_a_compressed_one_is_unpacked(shop):
    content = bytes(range(256)) * 12_000
    for headers, body in (({}, content), ({"Content-Encoding": "gzip"}, gzip.compress(content))):
        shop.upstream.answer = lambda request, headers=headers, body=body: web.Response(body=body, headers=headers)
        assert shop.call("GET", "/file").data == content
    assert shop.call("HEAD", "/file").status == 200
    assert shop.outcomes() == ["succeeded"] * 3


def test_a_write_that_passes_its_time_limit_is_unknown(shop):
    Pause(shop)
    token = shop.agent.open(limits={"max_time": "0.3s"})["token"]
    answer = shop.post("/notes", "a=1", headers={"Authorization": f"Bearer {token}"})
    assert refusal(answer) == (504, "timeout") and "may have taken effect" in answer.json()["message"]


def test_a_write_whose_caller_hangs_up_is_seen_through(shop):
    async def answer(request):
        await asyncio.to_thread(caller.close)
        await asyncio.sleep(0.1)
        return {"id": "re_9"}

    shop.upstream.answer = answer
    caller = socket.create_connection(("127.0.0.1", shop.server.port))
    head = f"POST /connections/shop/v1/refunds?amount=5 HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {shop.token}"
    caller.sendall(f"{head}\r\n\r\n".encode())

    assert eventually(lambda: [one["reference"] for one in shop.actions() if one["outcome"]]) == ["re_9"]


@pytest.mark.skipif(not Postgres.available(), reason="PostgreSQL is not installed")
def test_a_settlement_that_the_database_could_not_take_outlasts_a_restart(background):
    with Postgres() as postgres, serving({"APPROVALS_DATABASE_URL": postgres.create_database()}) as servers:
        shop = HttpSetup(*servers)
        pause = Pause(shop)
        in_flight = background(shop.post, "/notes/" + "é" * 330, "a=1")
        pause.until_reached()
        postgres.stop()
        assert shop.post("/notes", "a=2").status == 503
        pause.release()
        assert in_flight.result().data == b"the end"

        shop.server.stop()
        postgres.start()
        shop.server.start()

        assert eventually(lambda: [outcome for outcome in shop.outcomes() if outcome]) == ["succeeded"]
        eventually(lambda: not any((shop.server.service.context.settings.data_dir / "unsettled").iterdir()))
        assert len(shop.upstream.received) == 1


def test_a_write_that_outlasts_a_stopping_server_is_unknown_and_not_to_be_retried(background):
    with serving({"APPROVALS_SHUTDOWN_GRACE": "0.1s"}) as servers:
        shop = HttpSetup(*servers)
        pause = Pause(shop)
        in_flight = background(shop.post, "/notes", "a=1")
        pause.until_reached()
        shop.server.stop()
        shop.server.start()

        answer = in_flight.result()
        assert (answer.status, answer.headers["Stripe-Should-Retry"], shop.outcomes()) == (502, "false", ["unknown"])


def test_a_call_that_no_server_settles_is_unknown_until_one_does(shop, background):
    pause = Pause(shop)
    in_flight = background(shop.post, "/notes", "a=1")
    pause.until_reached()
    shop.server.advance(71)
    assert shop.outcomes() == ["unknown"]

    pause.release()
    assert (in_flight.result().status, shop.outcomes()) == (200, ["succeeded"])
