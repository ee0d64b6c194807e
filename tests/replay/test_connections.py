import pytest

from tests.connections.http_setup import RULES, HttpSetup, serving
from tests.replay.replaying import changes, replayed


@pytest.mark.parametrize(("keys", "blocked"), [('keep_requests = "7d"', 6), ("", 3)])
def test_calls_through_a_connection_are_replayed_and_never_sent_again(keys, blocked):
    with serving(rules=f"{keys}\n{RULES}") as (server, upstream):
        shop, text = HttpSetup(server, upstream), server.policy_path.read_text()
        calls = [("/v1/refunds", "amount=500"), ("/v1/refunds", "amount=9000"), ("/accounts", "role=admin")]
        for path, form in [*calls, ("/search", "q=1"), ("/notes", "a=1"), ("/notes", "a=1"), ("/asks", "a=1")]:
            server.clock.advance(1)
            shop.post(path, form)
        shop.approver.approve(shop.approver.cards()[-1])
        shop.post("/asks", "a=1")
        upstream.forget()
        same, without = replayed(server, text), replayed(server, text.replace('["shop", "other"]', '["other"]'))

        assert (same.actions, same.cards_before, changes(same)) == (7, 3, {})
        assert changes(without)["denials gained: blocked by connections"] == blocked
        assert without.not_judged >= 6 - blocked
        assert upstream.received == []
