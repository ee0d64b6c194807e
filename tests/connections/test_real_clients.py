"""Real clients, with only their base URL and key changed."""

import json
import subprocess

import github
import pytest
import stripe
from aiohttp import web

from tests.connections.http_setup import SECRET


def stripe_client(shop, **options):
    shop.upstream.answer = lambda request: {"id": f"re_{len(shop.upstream.received)}", "object": "refund"}
    return stripe.StripeClient(shop.token, base_addresses={"api": shop.url}, **options).v1


def test_stripe_refunds_within_the_budget_at_once_and_beyond_it_when_a_person_approves(shop, background):
    refunds = stripe_client(shop).refunds
    assert refunds.create({"charge": "ch_1", "amount": 2000, "metadata": {"ticket": "7"}}).id == "re_1"

    large = background(refunds.create, {"charge": "ch_2", "amount": 12050})
    card = shop.approver.next_card()
    assert len(shop.upstream.received) == 1
    shop.approver.approve(card)

    assert large.result().id == "re_2"
    first, second = shop.upstream.received
    assert (first.target, first.body) == ("/api/v1/refunds", b"charge=ch_1&amount=2000&metadata[ticket]=7")
    assert second.headers["Authorization"] == f"Bearer {SECRET}" and second.headers["Idempotency-Key"]
    assert shop.token not in repr(shop.upstream.received)
    assert sorted((one["reference"], one["payout_usd"], one["outcome"]) for one in shop.actions()) == [
        ("re_1", "20.00", "succeeded"),
        ("re_2", "120.50", "succeeded"),
    ]


def test_stripe_raises_a_denial_with_the_approvers_words_and_does_not_retry(shop):
    with shop.approver.answering(lambda card: "Offer a voucher") as cards, pytest.raises(stripe.StripeError) as raised:
        stripe_client(shop, max_network_retries=2).refunds.create({"charge": "ch_3", "amount": 9000})

    assert "Offer a voucher" in raised.value.user_message
    assert (len(cards), len(shop.actions()), shop.upstream.received) == (1, 1, [])


def test_pygithub_follows_the_links_in_answers_back_through_the_connection(shop):
    repo = f"{shop.upstream.url}/api/repos/acme/site"

    def answer(request):
        if request.method == "POST":
            return web.json_response({"number": 3, "url": f"{repo}/issues/3"}, status=201)
        if not request.path.endswith("/issues"):
            return {"full_name": "acme/site", "url": repo}
        page = int(request.query.get("page", 1))
        return web.json_response(
            [{"number": page}], headers={"Link": f'<{repo}/issues?page=2>; rel="next"'} if page == 1 else {}
        )

    shop.upstream.answer = answer
    client = github.Github(
        base_url=shop.url, auth=github.Auth.Token(shop.token), seconds_between_requests=0, seconds_between_writes=0
    )
    site = client.get_repo("acme/site")

    assert [issue.number for issue in site.get_issues()] == [1, 2]
    assert site.create_issue("Broken link").number == 3
    assert json.loads(shop.upstream.received[-1].body) == {"title": "Broken link"}
    assert {one.headers["Authorization"] for one in shop.upstream.received} == {f"Bearer {SECRET}"}


def test_curl_signs_in_with_an_agent_key_and_a_task(shop):
    command = ["curl", "-q", "-sS", "--noproxy", "*", "-u", f"{shop.server.key}:", "-H", "X-Approvals-Task: by-curl"]
    done = subprocess.run([*command, f"{shop.url}/notes?lang=en", "-d", "text=a+b"], capture_output=True, check=True)

    assert json.loads(done.stdout) == {"ok": True}
    (received,) = shop.upstream.received
    assert (received.method, received.target, received.body) == ("POST", "/api/notes?lang=en", b"text=a+b")
