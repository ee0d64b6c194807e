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


def refund(refunds, charge, key=None):
    """The refund's id, or the refusal's code with any reference."""
    try:
        options = {"headers": {"X-Approvals-Wait": "0s"}} | ({"idempotency_key": key} if key else {})
        return refunds.create({"charge": charge, "amount": 500}, options).id
    except stripe.CardError as refusal:
        return f"{refusal.code} {refusal.json_body['error'].get('reference', '')}".strip()


def restarted(shop):
    # Past the time for which an answer is kept for a resend.
    shop.server.service.clock.advance(180)
    shop.token = shop.agent.open(task_id=shop.run["task_id"])["token"]
    return stripe_client(shop).refunds


def test_a_stripe_job_that_starts_again_skips_its_finished_refunds_and_asks_only_about_one_more(shop):
    refunds = stripe_client(shop).refunds
    assert [refund(refunds, charge) for charge in ("ch_1", "ch_2")] == ["re_1", "re_2"]

    refunds = restarted(shop)
    answers = [refund(refunds, charge) for charge in ("ch_1", "ch_2", "ch_3", "ch_1")]

    assert answers == ["already_done re_1", "already_done re_2", "re_3", "pending"]
    assert len(shop.upstream.received) == 3


KEPT = "7c9e6679-7425-40de-944b-e07fc1f90ae7"


@pytest.mark.parametrize(
    ("first_key", "afterwards", "answers"),
    [
        ("ticket-1", [("ch_1", "ticket-2")], ["pending"]),
        (KEPT, [("ch_1", KEPT), ("ch_1", None)], ["already_done re_1", "pending"]),
        (None, [("ch_2", None), ("ch_1", None)], ["re_2", "pending"]),
    ],
    ids=["another key of its own", "a UUID that it kept", "resumed part way"],
)
def test_a_refund_that_may_be_new_work_is_not_taken_for_its_earlier_twin(shop, first_key, afterwards, answers):
    refund(stripe_client(shop).refunds, "ch_1", first_key)
    refunds = restarted(shop)

    assert [refund(refunds, charge, key) for charge, key in afterwards] == answers


def test_denying_one_repeat_of_a_job_that_replays_in_another_order_spares_the_other_cards(shop):
    refunds = stripe_client(shop).refunds
    assert [refund(refunds, charge) for charge in ("ch_1", "ch_2")] == ["re_1", "re_2"]
    refunds = restarted(shop)
    assert [refund(refunds, charge) for charge in ("ch_3", "ch_1")] == ["re_3", "pending"]

    shop.approver.deny(shop.approver.next_card())

    assert refund(refunds, "ch_2") == "already_done re_2"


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
