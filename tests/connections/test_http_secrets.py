"""The secret goes to its API, in each way of signing in, and to nobody else."""

import asyncio
import base64
import gzip
import itertools
import json
import logging
from contextlib import ExitStack
from urllib.parse import parse_qs, quote

import botocore.auth
import botocore.session
import pytest
import trustme
from aiohttp import web
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from hypothesis import given
from hypothesis import strategies as st

from approvals.connections.echoes import Replacer, masks_for
from approvals.service.connections import manage
from approvals.service.permissions.callers import Operator
from tests.cli.runner import Shell
from tests.connections.http_setup import SECRET, HttpSetup, add_connection, refusal, serving
from tests.fakes.slack import FakeSlack
from tests.fakes.tunnel import Tunnel
from tests.fakes.upstream import FakeUpstream
from tests.notifiers.channel_setup import message_of, slack_settings
from tests.notifiers.receivers import Receiver
from tests.web.visitor import signed_in

# The part of the secret that no escaping changes.
TELLTALE = "plantedKey"


@pytest.fixture
def other(shop):
    """Adds the connection `other`, to the same fake."""
    yield lambda secret, **fields: add_connection(shop.server, "other", secret, **{"url": shop.upstream.url} | fields)
    shop.server.service.write(manage.remove_connection, Operator(), "other")


def echo(request):
    return {name.lower(): value for name, value in request.headers.items()}


@pytest.mark.parametrize(
    ("auth", "secret", "name", "value"),
    [
        ("bearer", SECRET, "authorization", f"Bearer {SECRET}"),
        ("basic", f"jo:{SECRET}", "authorization", "Basic " + base64.b64encode(f"jo:{SECRET}".encode()).decode()),
        ("header:X-Api-Key", SECRET, "x-api-key", SECRET),
    ],
)
def test_the_secret_takes_the_place_of_our_token(shop, other, auth, secret, name, value):
    other(secret, auth=auth)
    shop.upstream.answer = echo
    answer = shop.call("GET", "/me", to="other", headers={"X-Api-Key": shop.token, "Cookie": "session=1"})

    (received,) = shop.upstream.received
    assert received.headers.getall(name) == [value]
    assert shop.token not in repr(received) and "Cookie" not in received.headers
    assert answer.json()[name].endswith("*" * len(SECRET))


def test_an_oauth_token_serves_until_it_is_old_or_refused_and_is_masked_too(shop, other):
    other(f"the-client:{SECRET}", auth="oauth2", token_url=f"{shop.upstream.url}/token", scope="orders refunds")

    def answer(request):
        if request.path == "/token":
            return {"access_token": f"access-token-{len(shop.upstream.received)}", "expires_in": "100"}
        return web.Response(status=401) if request.path == "/revoked" else echo(request)

    shop.upstream.answer = answer
    assert shop.call("GET", "/a", to="other").json()["authorization"] == "Bearer " + "*" * 14
    shop.call("GET", "/b", to="other")
    shop.server.advance(91)
    assert refusal(shop.call("GET", "/revoked", to="other")) == (502, "secret_refused")
    shop.call("GET", "/c", to="other")

    first, *rest = shop.upstream.received
    assert parse_qs(first.body.decode()) == {"grant_type": ["client_credentials"], "scope": ["orders refunds"]}
    assert base64.b64decode(first.headers["Authorization"][6:]).startswith(b"the-client:plantedKey")
    used = [one.headers["Authorization"][-1] for one in rest if one.target != "/token"]
    assert used == ["1", "1", "4", "6"]

    shop.server.advance(91)
    shop.upstream.answer = lambda request: web.json_response({"error": "invalid_client"}, status=400)
    assert refusal(shop.post("/notes", "a=1", to="other")) == (502, "secret_refused")
    assert (shop.upstream.received[-1].target, shop.outcomes().count("not_executed")) == ("/token", 2)


def test_botocore_signs_with_our_token_and_the_api_gets_a_signature_by_the_real_key(shop, other, monkeypatch, tmp_path):
    other(f"AKIDEXAMPLE:{SECRET}", auth="aws", aws_region="eu-west-1", aws_service="sqs")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    shop.upstream.answer = lambda request: {"QueueUrl": "made"}
    keys = {"aws_access_key_id": shop.token, "aws_secret_access_key": "unused"}
    sqs = botocore.session.Session().create_client(
        "sqs", "eu-west-1", endpoint_url=f"{shop.server.url}/connections/other", config=Config(proxies={}), **keys
    )
    assert sqs.create_queue(QueueName="jobs")["QueueUrl"] == "made"

    (received,) = shop.upstream.received
    stated = dict(part.split("=") for part in received.headers["Authorization"].partition(" ")[2].split(", "))
    signed = {name: received.headers[name] for name in stated["SignedHeaders"].split(";")}
    request = AWSRequest("POST", shop.upstream.url + received.target, signed, received.body)
    request.context["timestamp"] = received.headers["X-Amz-Date"]
    signer = botocore.auth.SigV4Auth(Credentials("AKIDEXAMPLE", SECRET), "sqs", "eu-west-1")
    to_sign = signer.string_to_sign(request, signer.canonical_request(request))
    assert stated["Signature"] == signer.signature(to_sign, request) and "x-amz-target" in signed
    assert shop.token not in repr(received)


@given(st.lists(st.integers(0, 120), max_size=8))
def test_an_echo_is_masked_wherever_the_answer_is_cut(cuts):
    text, replacer = (
        f"plant {SECRET}{SECRET} and {quote(SECRET, safe='')} planted".encode(),
        Replacer(masks_for([SECRET])),
    )
    edges = [0, *sorted(cuts), len(text)]
    shown = b"".join(replacer.feed(text[start:end]) for start, end in itertools.pairwise(edges))
    assert shown + replacer.end() == b"plant " + b"*" * 2 * len(SECRET) + b" and " + b"*" * 32 + b" planted"


async def in_pieces(request):
    response = web.StreamResponse()
    await response.prepare(request)
    for piece in (SECRET[:4], SECRET[4:]):
        await response.write(piece.encode())
        await asyncio.sleep(0.02)
    return response


ECHOES = [
    lambda _: {"id": SECRET, "php": "x"},
    lambda _: web.Response(text=json.dumps({"id": SECRET}).replace("/", "\\/"), content_type="application/json"),
    lambda _: web.Response(status=401, text=f"Bad key {SECRET[:12]}...", reason=SECRET),
    lambda _: web.Response(status=500, text=quote(SECRET, safe=""), headers={"X-Key": SECRET, "Set-Cookie": "a=b"}),
    lambda _: web.Response(status=307, headers={"Location": f"/elsewhere?key={quote(SECRET)}"}),
    lambda _: web.Response(body=gzip.compress(SECRET.encode()), headers={"Content-Encoding": "gzip"}),
    lambda _: web.Response(text=SECRET, headers={"Content-Encoding": SECRET}),
    in_pieces,
]


def test_a_planted_secret_is_in_no_reply_page_log_export_notification_or_file(caplog):
    caplog.set_level(logging.DEBUG, "approvals")
    with ExitStack() as parts:
        slack, hook = parts.enter_context(FakeSlack(rate_limits={})), parts.enter_context(Receiver())
        shop = HttpSetup(*parts.enter_context(serving(slack_settings(slack) | hook.settings)))
        shell, seen = Shell.beside(shop.server), {}
        with shop.approver.answering(lambda card: bool(message_of(slack, card))) as cards:
            for number, shop.upstream.answer in enumerate(ECHOES):
                answer = shop.post("/v1/refunds", f"amount={9000 + number}", wait=30)
                assert "Set-Cookie" not in answer.headers
                seen[f"reply {number}"] = f"{answer.reason} {answer.headers} {answer.data}"
                seen[f"check {number}"] = shell.run("connections check shop").output
        assert len(cards) == len(ECHOES) == sum(one.method == "POST" for one in shop.upstream.received)

        admin, run_id = signed_in(shop.server), shop.run["id"]
        pages = ["/", "/runs", f"/runs/{run_id}", "/runs/export.csv", "/decisions", "/audit", "/audit/export"]
        pages += ["/admin/connections", "/admin/connections/shop", "/admin/connections/shop/change"]
        pages += ["/admin/policy", "/insights", *(card["url"] for card in cards)]
        seen |= {page: admin.text(page) + admin.get(page).text for page in pages}
        seen |= {
            line: shell.out(line) for line in ("audit export --details", "connections list", "connections list --json")
        }
        hook.wait_until(lambda: hook.types().count("card.approved") == len(cards))
        seen |= {"slack": repr(slack.messages), "webhook": repr(hook.requests), "API": repr(shop.actions())}
        files = [path for path in shop.server.service.context.settings.data_dir.rglob("*") if path.is_file()]
        seen |= {path.name: path.read_bytes().decode("latin-1") for path in files} | {"log": caplog.text}

    assert [place for place, text in seen.items() if TELLTALE.lower() in text.lower()] == []
    for place in ("slack", "webhook", "log", "audit export --details", f"/runs/{run_id}"):
        assert "/v1/refunds" in seen[place], place
    events = [json.loads(line) for line in seen["audit export --details"].splitlines()]
    uses = [event for event in events if event.get("kind") == "action.allowed"]
    assert [event["details"]["connection"] for event in uses] == ["shop"] * len(ECHOES)


def test_an_api_with_another_authoritys_certificate_gets_nothing(shop, other):
    with FakeUpstream(signed_by=trustme.CA()) as impostor:
        other(SECRET, url=impostor.url)
        assert refusal(shop.post("/notes", "a=1", to="other")) == (502, "upstream_untrusted")
        assert (impostor.received, shop.outcomes()) == ([], ["not_executed"])


def test_an_outbound_proxy_carries_calls_and_sees_no_secret():
    with (
        Tunnel("jo:sesame") as proxy,
        serving({"APPROVALS_OUTBOUND_PROXY": f"jo:sesame@127.0.0.1:{proxy.port}"}) as servers,
    ):
        shop, proxy.destination = HttpSetup(*servers), servers[1].port
        assert shop.call("GET", "/a").status == 200
        assert proxy.carried and TELLTALE.encode() not in proxy.carried
        assert "Proxy-Authorization" not in shop.upstream.received[0].headers

        proxy.destination = None
        answer = shop.post("/notes", "a=1")
        assert refusal(answer) == (502, "upstream_unreachable") and b"sesame" not in answer.data
        assert sorted(shop.outcomes()) == ["not_executed", "succeeded"]
        direct = Shell.beside(shop.server, APPROVALS_OUTBOUND_NO_PROXY="localhost, 127.0.0.1")
        assert "answered 200" in direct.out("connections check shop")


@pytest.mark.parametrize(
    ("status", "exit_code", "words"),
    [(200, 0, "answered 200."), (404, 0, "give a path"), (401, 1, "the secret is wrong"), (503, 1, "answered 503")],
)
def test_the_check_says_what_it_found(shop, status, exit_code, words):
    shop.upstream.answer = lambda _: web.Response(status=status)
    result = Shell.beside(shop.server).run("connections check Shop --path v1/balance")

    assert result.exit_code == exit_code and words in result.output
    assert [(one.method, one.target) for one in shop.upstream.received] == [("GET", "/api/v1/balance")]
