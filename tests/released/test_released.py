"""Whatever a release stored, this version opens whole. These tests use public interfaces only."""

import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from approvals.service.maintenance.purge import purge_by_settings
from tests.fakes.slack import FakeSlack
from tests.http import Api
from tests.notifiers.channel_setup import slack_settings
from tests.notifiers.receivers import Receiver
from tests.released.comparing import Ids, differences
from tests.released.recordings import FORMATS, Installation, Recording
from tests.web.visitor import Visitor

# The groups in recording/scenarios.py.
TOPICS = ["cards", "writes", "limits", "runs", "time"]


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def recording(request, tmp_path):
    return Recording(request.param, tmp_path / "released")


@pytest.fixture
def installation(recording, database):
    return recording.install(database)


def assert_none(found):
    lines = list(found)
    assert not lines, "\n".join([f"{len(lines)} differences from the release:", *lines[:40]])


def assert_same_figures(installation, figures):
    with installation.serve() as server:
        admin = installation.api(server)
        assert_none(line for path, old in figures.items() for line in differences(old, admin.get(path), path))


def assert_restored(recording, backup, installation):
    """A restore ends the runs that were live, and changes neither what they spent nor the runs that had stopped."""
    installation.shell.out("db restore", backup)
    installation.verify_log()
    figures = {}
    for run in recording.figures["/v1/runs"]["items"]:
        path = f"/v1/runs/{run['id']}"
        if run["status"] == "stopped":
            figures |= {part: recording.figures[part] for part in (path, f"{path}/actions", f"{path}/handoff")}
        else:
            spend = {name: run["spend"][name] for name in ("settled_usd", "estimated_usd", "reserved_usd")}
            figures[path] = {"status": "stopped", "spend": spend, "used": {"actions": run["used"]["actions"]}}
    assert_same_figures(installation, figures)


def replay(installation, server, ids, name, steps):
    """The differences at the first step that has any: the later steps build on it."""
    for number, step in enumerate(steps):
        if "advance" in step:
            server.advance(step["advance"])
            continue
        api, released = installation.api(server, step["by"]), step["answer"]
        response = api.send(step["method"], ids.translate(step["path"]), step["body"], key=step["key"])
        today, where = response.json(), f"{name}[{number}] {step['path']} {step['body']!r:.80} "
        if response.status != step["status"] or today.get("decision", "") == step.get("never"):
            return [f"{where}: got {response.status} {today!r:.300}"]
        if "card" in released and ids.is_new(released["card"]["id"]):
            # A card that is filed after the upgrade has today's terms.
            card = {"reasons": released["card"]["reasons"]}
            released = {"decision": "pending", "action_id": released["action_id"], "card": card}
        ids.learn(released, today)
        if found := list(differences(json.loads(ids.translate(json.dumps(released))), today, where)):
            return found
    return []


def test_each_format_has_follow_ups_on_every_topic_and_no_other(recording):
    assert list(recording.expected["follow_ups"]) == TOPICS


@pytest.mark.both_databases
def test_runs_actions_cards_handoffs_and_reports_have_the_same_figures(recording, installation):
    assert_same_figures(installation, recording.figures)


@pytest.mark.both_databases
def test_its_runs_are_reported_by_their_keys_and_their_tags(recording, installation):
    runs = recording.figures["/v1/runs"]["items"]
    with installation.serve() as server:
        for by in ("key", "tenant"):
            groups = installation.api(server).get(f"/v1/report?by={by}&days=366")["groups"]
            expected = Counter({**run["tags"], "key": run["key"]}.get(by) for run in runs)
            assert {group["name"]: group["runs"] for group in groups} == expected


@pytest.mark.both_databases
def test_a_command_opens_it_before_any_server_has(recording, installation):
    installation.verify_log()
    for line, released in recording.expected["commands"].items():
        assert_none(differences(released, json.loads(installation.shell.out(line)), line))


@pytest.mark.both_databases
@pytest.mark.parametrize("topic", TOPICS)
def test_work_carries_on_as_it_would_have_under_the_release(recording, installation, topic):
    ids, scenarios = Ids(recording.figures), recording.expected["follow_ups"][topic]
    with installation.serve() as server:
        assert_none(
            line for name, steps in scenarios.items() for line in replay(installation, server, ids, name, steps)
        )
    installation.verify_log()


@pytest.mark.both_databases
def test_the_password_and_an_invitation_work_and_every_page_shows(recording, installation):
    with installation.serve() as server:
        assert "bob@example.com" in Visitor(server).text(recording.expected["invitation"])
        admin = Visitor(server)
        admin.post("/sign-in", **recording.expected["sign_in"])
        assert admin.signed_in
        for run in recording.figures["/v1/runs"]["items"]:
            assert run["task_id"] in admin.text(f"/runs/{run['id']}")
        for card in recording.figures["/v1/cards"]["items"]:
            assert card["action"]["name"] in admin.text(f"/cards/{card['id']}")
        assert "kim@customer.example" in admin.text("/remembered")
        for path in ("/", "/runs", "/decisions", "/insights", "/audit", "/admin/keys", "/admin/people"):
            assert admin.text(path)


@pytest.mark.both_databases
def test_waiting_notifications_are_delivered_once_and_in_order(recording, installation):
    def by_subject(events):
        found = {}
        for event in events:
            subject = event["data"]["card"]["id"] if "card" in event["data"] else event["data"]["run"]["task_id"]
            found.setdefault(subject, []).append(event)
        return found

    waiting = recording.expected["notifications"]
    with Receiver() as receiver, installation.serve(receiver.settings) as server:
        # Past the longest pause between two attempts.
        server.advance(61)
        receiver.wait_until(lambda: len(receiver.events) >= len(waiting))
    assert_none(differences(by_subject(waiting), by_subject(receiver.events), "notifications"))


@pytest.mark.both_databases
def test_an_answer_updates_the_message_that_the_release_posted_in_slack(recording, installation):
    posted = recording.expected["slack"]
    with FakeSlack() as slack, installation.serve(slack_settings(slack)) as server:
        installation.api(server).post(f"/v1/cards/{posted['card_id']}/approve")
        assert slack.wait_until(lambda: slack.calls("chat.update"))[0].arguments["ts"] == posted["ts"]


def test_of_the_releases_two_keys_with_one_name_the_later_carries_on(installation):
    installation.shell.out("keys revoke nightly")
    token = installation.shell.out("keys create Nightly").strip()
    with installation.serve() as server:
        assert [run["task_id"] for run in Api(server.url, token).get("/v1/runs")["items"]] == ["before-and-after"]
        for holder in ("revoked key", "nightly"):
            assert installation.api(server, holder).send("GET", "/v1/runs").status == 401


def repeat_write(recording, name, reference):
    """Stores a second success of a write, as the release did, and returns the reference of the first."""
    with closing(sqlite3.connect(recording.folder / "approvals.db")) as connection, connection:
        connection.row_factory = sqlite3.Row
        first = dict(connection.execute("SELECT * FROM actions WHERE name = ? ORDER BY id", [name]).fetchone())
        row = first | {"id": first["id"][:-8] + "00ffffff", "reference": reference}
        connection.execute(f"INSERT INTO actions VALUES ({', '.join('?' * len(row))})", [*row.values()])
    return first["reference"]


def test_each_of_several_identical_writes_of_the_release_is_already_done(recording):
    first = repeat_write(recording, "before_with_arguments", "second")
    installation = recording.install({})
    with installation.serve() as server:
        agent = installation.api(server, "worker")
        run = agent.open(task_id="reopened")
        write = {"effect": "write", "destination": "builds.example.com", "arguments": {"order": 7, "note": "Grüße"}}
        answers = [agent.ask(run, "before_with_arguments", **write) for _ in range(3)]

    assert [answer.get("reason") for answer in answers] == ["already_done", "already_done", None]
    assert [answer.get("reference") for answer in answers] == [first, "second", None]


def test_a_write_of_the_release_that_states_no_arguments_is_known_by_its_operation(recording):
    installation = recording.install({})
    with installation.serve() as server:
        agent = installation.api(server, "worker")
        handoff = agent.get(f"/v1/runs/{agent.open(task_id='granted-and-picked-up')['id']}/handoff")

    checks = {work["name"]: work["repeat_check"] for work in handoff["completed"] + handoff["unfinished"]}
    assert (checks["start_export"], checks["before_with_operation"]) == ("operation", "content")


def test_the_export_verifies(recording, tmp_path):
    Installation(recording, tmp_path / "nothing", {}).verify_log(recording.folder / "export.jsonl")


@pytest.mark.both_databases
def test_the_backup_restores(recording, database, tmp_path):
    assert_restored(recording, recording.folder / "backup.db", Installation(recording, tmp_path / "new", database))


@pytest.mark.both_databases
def test_a_backup_that_this_version_makes_of_it_restores(recording, installation, tmp_path):
    installation.verify_log()
    installation.shell.out("db backup", tmp_path / "backup")
    assert_restored(recording, tmp_path / "backup", Installation(recording, tmp_path / "new", {}))


def test_once_upgraded_it_moves_to_postgresql(recording, postgres_url):
    recording.install({}).verify_log()
    moved = Installation(recording, recording.folder, {"APPROVALS_DATABASE_URL": postgres_url})
    moved.shell.out("db move")
    moved.verify_log()
    assert_same_figures(moved, recording.figures)


@pytest.mark.both_databases
def test_it_rotates_its_secret_purges_and_verifies(recording, installation):
    def spend(server):
        total = installation.api(server).get(f"/v1/report?days=366&until={recording.expected['at'][:10]}")["total"]
        return total["runs"], total["spend"], total["cards"]["cards"]

    installation.shell.out("secret rotate")
    with installation.serve({"APPROVALS_KEEP_RUNS": "30d"}) as server:
        ids, scenarios = Ids(recording.figures), recording.expected["follow_ups"]["writes"]
        assert_none(
            line for name, steps in scenarios.items() for line in replay(installation, server, ids, name, steps)
        )
        for _ in range(2):
            server.advance(400 * 24 * 3600)
        before = spend(server)
        purge_by_settings(server.service)
        assert (installation.api(server).get("/v1/runs")["items"], spend(server)) == ([], before)
        assert installation.api(server, "worker").refused("/v1/runs", task_id="reopened")["code"] == "task_purged"
    assert "sign the deletion of" in installation.shell.out("audit verify")
