"""What the rules read of an HTTP request, and what an approval releases."""

import gzip
import json

import pytest

from tests.connections.http_setup import HttpSetup, refusal, serving

FORM, JSON = "application/x-www-form-urlencoded", "application/json"
UPLOAD = b'--b\r\nContent-Disposition: form-data; name="amount"\r\n\r\n1\r\n--b--\r\n'


def card_of(shop, response):
    assert refusal(response) == (402, "pending")
    return shop.person.get("/v1/cards/" + response.json()["error"]["card_url"].rpartition("/")[2])


@pytest.mark.parametrize(
    ("path", "body", "headers"),
    [
        ("/v1/refunds", "amount=9000", {}),
        ("/v1/refunds?amount=9000", "", {}),
        ("/v1/refunds", "%61mount=9000", {}),
        ("/v1/refunds", "amount=1000&amount=8000", {}),
        ("/v1/refunds", '{"amount": 9000}', {}),
        ("/v1/refunds", '{"amount": 1000, "AMOUNT": "8000"}', {"Content-Type": f"{JSON}; charset=UTF-8"}),
        ("/v1/refunds", '[{"amount": 4500}, {"amount": 4500}]', {"Content-Type": JSON}),
        ("/v1/refunds", json.dumps({"amount": 9000, "note": "long " * 10_000}), {"Content-Type": JSON}),
        ("/v1/refunds", gzip.compress(b"amount=9000", mtime=0), {"Content-Encoding": "gzip"}),
        ("//V1//%72efunds;v=2/", "amount=9000", {}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refund_is_a_payout_however_it_is_written_and_goes_on_as_it_was_written(shop, path, body, headers):
    card = card_of(shop, shop.post(path, body, headers=headers))
    assert (card["reasons"], card["action"]["payout_usd"], shop.upstream.received) == (["over_budget"], "90.00", [])

    shop.approver.approve(card)
    assert shop.post(path, body, headers=headers).status == 200
    (received,) = shop.upstream.received
    assert received.target == "/api/" + path.lstrip("/")
    assert received.body == (body if isinstance(body, bytes) else body.encode())


@pytest.mark.parametrize(
    ("path", "body", "headers", "words"),
    [
        ("", "<amount>1</amount>", {"Content-Type": "text/xml"}, "neither JSON nor a form"),
        ("", '{"amount": 1', {"Content-Type": JSON}, "not valid JSON"),
        ("", '{"amount": 9000, "amount": 1}', {"Content-Type": JSON}, "gives a field twice"),
        ("", '{"amount": 1, "a": "&amount=9000&"}', {}, "labelled as a form"),
        ("", '{"amount": NaN}', {"Content-Type": JSON}, "finite number"),
        ("", "amount=1;amount=9000", {}, "semicolon"),
        ("", "amount=1&amount[x]=9000", {}, "both as a value and as a group"),
        ("", b"amount=1&a=\xff", {}, "not UTF-8"),
        ("", "amount=1", {"Content-Type": f"{FORM}; charset=utf-16"}, "character set"),
        ("", "amount=1", {"Content-Encoding": "br"}, "compressed"),
        ("", UPLOAD, {"Content-Type": "multipart/form-data; boundary=b"}, "multipart"),
        ("", "amount=1&(headers)[stripe-account]=acct_test", {}, "(headers)"),
        ("?amount=9000", "amount=1", {}, "one thing in its query and another in its body"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_the_rules_cannot_read_is_never_taken_for_harmless(shop, path, body, headers, words):
    assert refusal(shop.post(f"/accounts{path}", body, headers=headers)) == (402, "blocked")

    card = card_of(shop, shop.post(f"/v1/refunds{path}", body, headers=headers))
    assert {"unreadable_request", "unbounded_cost"} <= set(card["reasons"])
    assert words in str(card["why"]) and not card["can_edit"]
    assert shop.upstream.received == []


def test_an_unreadable_body_asks_with_no_rule_and_on_a_get_too(shop):
    shop.approver.deny(card_of(shop, shop.call("PUT", "/files/a", body=b"\0\1")))
    assert card_of(shop, shop.call("GET", "/files", body=b"\0\1"))["reasons"] == ["unreadable_request"]


def test_rules_block_by_a_field_and_know_a_search_for_a_read(shop):
    assert refusal(shop.call("POST", "/accounts", json={"role": ["member", "admin"]})) == (402, "blocked")
    assert shop.call("POST", "/accounts", json={"role": "member"}).status == 200
    assert shop.call("POST", "/search", json={"for": "shoes"}).status == 200
    assert {one["name"]: one["effect"] for one in shop.actions()} == {
        "shop POST /accounts": "write",
        "shop POST /search": "read",
    }


def test_a_recipient_in_a_body_is_asked_about(shop):
    card = card_of(shop, shop.call("POST", "/mail", json={"to": [{"email": "jo@customer.test"}], "text": "Hello"}))
    assert card["new_recipients"] == ["jo@customer.test"]


@pytest.mark.parametrize(
    ("path", "body", "headers"),
    [
        ("/asks?dry=0", "a=1", {"Stripe-Account": "acct_1"}),
        ("/asks/?dry=1", "a=1", {"Stripe-Account": "acct_1"}),
        ("/asks?dry=1", "a=%31", {"Stripe-Account": "acct_1"}),
        ("/asks?dry=1", "a=1", {"Stripe-Account": "acct_2"}),
        ("/asks?dry=1", "a=1", {"Stripe-Account": "acct_1", "X-Force": "yes"}),
    ],
)
def test_an_approval_releases_no_other_path_query_body_or_header(shop, path, body, headers):
    card = card_of(shop, shop.post("/asks?dry=1", "a=1", headers={"Stripe-Account": "acct_1"}))
    shown = {"a": "1", "dry": "1", "(headers)": {"content-type": FORM, "stripe-account": "acct_1"}}
    assert (card["action"]["arguments"], card["action"]["credential"]) == (shown, "shop")
    shop.approver.approve(card)

    assert shop.post(path, body, headers=headers).status == 402
    assert shop.upstream.received == []


def test_one_approval_is_one_request_among_many_that_differ_only_in_bookkeeping(shop, background):
    def send(number):
        bookkeeping = {"Idempotency-Key": f"key-{number}", "User-Agent": f"sdk/{number}", "X-Stainless-Retry": "1"}
        return shop.post("/asks", "a=1", headers=bookkeeping)

    shop.approver.approve(card_of(shop, send(0)), comment="Just this one")
    answers = [sent.result() for sent in [background(send, number) for number in range(1, 9)]]

    (allowed,) = [answer for answer in answers if answer.status == 200]
    (received,) = shop.upstream.received
    assert allowed.headers["X-Approvals-Comment"] == '"Just this one"'
    assert received.headers["Idempotency-Key"].startswith("key-")


def test_the_json_api_can_neither_get_a_connections_approval_nor_disown_its_call(shop):
    assert "connection" in str(shop.agent.refused(f"/v1/runs/{shop.run['id']}/actions", name="x", connection={}))
    action_id = shop.post("/v1/refunds", "amount=100").headers["X-Approvals-Action"]
    assert shop.agent.refused(f"/v1/actions/{action_id}/settle", outcome="not_executed")["code"] == "settled_by_server"


@pytest.mark.parametrize(
    ("kind", "path", "body", "changes", "sent_path", "sent_body"),
    [
        (FORM, "", "charge=c%5F1&amount=9000&z=+", {"amount": "2500"}, "", "charge=c%5F1&amount=2500&z=+"),
        (FORM, "", "amount=9000&meta[why]=a&meta[b]=c", {"meta": {"why": "é &"}}, "", None),
        (FORM, "?amount=9000", "charge=1", {"amount": "2500"}, "?amount=2500", "charge=1"),
        (JSON, "", '{"amount": 9000, "rate": 1.10}', {"amount": 2500}, "", '{"amount":2500,"rate":1.10}'),
    ],
)
@pytest.mark.parametrize("waits", [True, False])
def test_an_approvers_edit_is_what_is_sent_once(
    shop, background, waits, kind, path, body, changes, sent_path, sent_body
):
    def send(wait=0):
        return shop.post(f"/v1/refunds{path}", body, headers={"Content-Type": kind}, wait=wait)

    first = background(send, 30 if waits else 0)
    card = shop.approver.next_card() if waits else card_of(shop, first.result())
    shop.approver.approve(card, arguments=changes)
    answer = first.result() if waits else send()

    assert (answer.status, json.loads(answer.headers["X-Approvals-Edited"])) == (200, changes)
    assert refusal(send()) == (402, "edited")
    (received,) = shop.upstream.received
    sent_body = sent_body or "amount=9000&meta[why]=%C3%A9+%26&meta[b]=c"
    assert (received.target, received.body.decode()) == (f"/api/v1/refunds{sent_path}", sent_body)


def test_a_long_path_with_a_large_body_is_judged_and_edited_like_any_other(shop):
    path, body = "/asks/" + "p" * 2000, {"count": 9, "text": "word " * 20_000}
    card = card_of(shop, shop.call("PUT", path, json=body))
    shop.approver.approve(card, arguments={"count": 2})

    assert (card["action"]["name"], shop.call("PUT", path, json=body).status) == (f"shop PUT {path}", 200)
    assert [json.loads(one.body) for one in shop.upstream.received] == [body | {"count": 2}]


def test_an_sdks_own_retry_gets_the_first_answer_and_a_bare_repeat_asks(shop):
    shop.upstream.answer = lambda request: {"number": len(shop.upstream.received)}
    keyed = [shop.post("/notes", "text=a", headers={"Idempotency-Key": "k1"}).json() for _ in range(2)]
    assert keyed == [{"number": 1}] * 2

    assert shop.post("/notes", "text=b").status == 200
    assert card_of(shop, shop.post("/notes", "text=b"))["reasons"] == ["repeated_side_effect"]
    assert len(shop.upstream.received) == 2


@pytest.fixture
def own_shop():
    with serving(payout_window=None) as servers:
        yield HttpSetup(*servers)


def test_a_refund_that_another_task_has_made_asks_whatever_its_idempotency_key(own_shop):
    shop = own_shop

    def refund(key):
        return shop.post("/v1/refunds", "charge=ch_twice&amount=400", headers={"Idempotency-Key": key})

    shop.upstream.answer = lambda request: {"id": "re_1"}
    assert refund("k1").status == 200
    shop.token = shop.agent.open()["token"]
    card = card_of(shop, refund("k2"))

    assert (card["reasons"], card["earlier_writes"][0]["reference"]) == (["repeated_side_effect"], "re_1")
    shop.approver.approve(card)
    assert (refund("k2").status, len(shop.upstream.received)) == (200, 2)
