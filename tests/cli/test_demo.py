import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import urllib3

from approvals.demo.agent import TicketAgent
from approvals.demo.background_agents import SCRIPTED_APPROVER
from approvals.demo.setup import POLICY, connect_shop, open_demo
from approvals.demo.shop import open_shop
from tests.cli.runner import started
from tests.http import Api
from tests.waiting import eventually


def test_the_demo_meets_each_reason_and_a_stop_and_leaves_the_users_settings_alone(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    own = {"APPROVALS_DATA_DIR": str(tmp_path / "real"), "APPROVALS_POLICY": "none.toml", "APPROVALS_TOKEN": "apr_0_0"}
    with started("demo", "--agents", 2, home=tmp_path, TMPDIR=str(scratch), **own) as demo:
        assert urllib3.request("GET", demo.expect(r"http://\S+/sign-in/\S+")).status == 200
        you = Api(*demo.expect(r"APPROVALS_URL=(.*)").split(" APPROVALS_USER_TOKEN="))

        def answer(verb, **body):
            card_id = demo.expect(r"/cards/(\w+)")
            return you.post(f"/v1/cards/{card_id}/{verb}", **body)["reasons"]

        assert answer("deny", comment="Use the quick suite") == ["over_budget"]
        assert answer("approve") == ["production_write"]
        assert answer("approve") == ["new_recipient"]
        run_id = demo.expect(r"/runs/(\w+)")
        you.post(f"/v1/runs/{run_id}/grant")
        assert demo.expect(r"saw (\d+) writes") == "13"
        assert 'reached the agent: "Use the quick suite"' in demo.seen
        assert "takes a key that the agent does not have" in demo.seen
        successor = you.get("/v1/runs?task_id=ticket-1042")["items"][0]
        assert (successor["parent_id"], successor["stop_reason"]) == (run_id, "completed")

        assert demo.expect(r"That is (\d+)%") == "82"
        assert answer("approve", add_usd=20, comment="Release week") == ["over_shared_budget"]
        assert demo.expect(r"watch app.*used (.*) for") == "$24.60 of $40.00"

        demo.send_signal(signal.SIGINT)
        assert demo.wait() == 0
        assert "Traceback" not in demo.seen + demo.stdout.read()
    assert list(tmp_path.rglob("*")) == [scratch]


def test_ending_the_demo_while_its_agent_waits_leaves_nothing_behind(tmp_path):
    with started("demo", home=tmp_path, TMPDIR=str(tmp_path)) as demo:
        demo.expect(r"/cards/\w+")
        demo.terminate()
        assert (demo.wait(), demo.stdout.read()) == (0, "")
    assert list(tmp_path.iterdir()) == []


def test_what_is_denied_never_reaches_the_service_and_a_grant_repeats_nothing(serve):
    server = serve(POLICY)
    with open_shop() as shop, ThreadPoolExecutor(1) as background, server.approver.answering(lambda card: False):
        connect_shop(server.service, shop)
        work = background.submit(TicketAgent(server.client(), shop.url, print).work)
        you = Api(server.url, server.approver.token)
        (stopped,) = eventually(lambda: you.get("/v1/runs?status=stopped")["items"])
        server.approver.grant(stopped["id"])
        work.result()
    assert shop.writes == ["/builds", "/builds", "/notes", "/notes", *(f"/tickets/{n}" for n in range(1043, 1052))]


def test_a_card_that_expires_is_asked_again_in_the_granted_run(serve, capsys):
    server = serve(POLICY)
    with open_shop() as shop, ThreadPoolExecutor(1) as background:
        connect_shop(server.service, shop)
        work = background.submit(TicketAgent(server.client(), shop.url, print).work)
        card = server.approver.next_card()
        server.advance(30 * 60)
        server.approver.grant(card["run_id"], max_actions=20, max_cost_usd=1)
        with server.approver.answering(lambda card: True) as cards:
            work.result()
    assert "The run reached its deadline." in capsys.readouterr().out
    assert (cards[0]["action"], shop.writes[:3]) == (card["action"], ["/builds", "/builds", "/deploys"])


def test_the_sample_agents_leave_a_varied_history_and_the_clock_in_the_present():
    with open_demo("127.0.0.1", 0, days_ago=28) as demo_setup:
        demo_setup.fill_the_past(80, lambda: None)
        you = Api(demo_setup.server.url, demo_setup.add_person("you@example.com", "admin"))
        runs, cards = (you.get(f"/v1/{noun}?limit=1000")["items"] for noun in ("runs", "cards"))
        present = demo_setup.agent("new", "default").run().data["created_at"]

    now = datetime.now(UTC)
    assert now - timedelta(minutes=5) < datetime.fromisoformat(present) <= now
    assert len({run["task_id"] for run in runs}) == 80
    assert len({run["created_at"][:10] for run in runs}) > 20
    assert all(run["status"] == "stopped" and datetime.fromisoformat(run["stopped_at"]) < now for run in runs)
    assert all(len({run["tags"][tag] for run in runs}) >= 4 for tag in ("task_class", "tenant", "entry_point"))
    assert len({run["stop_reason"] for run in runs}) >= 4
    assert any(run["parent_id"] for run in runs)
    assert {card["decided_by"] for card in cards} - {None} == {SCRIPTED_APPROVER}
    research = sorted(float(run["spend"]["settled_usd"]) for run in runs if run["profile"] == "research")
    assert research[-1] > 8 * research[len(research) // 2]
