import json
import logging
from pathlib import Path
from urllib.parse import urlencode

import pytest
from sqlalchemy import select

from approvals.service.runs.task_ids import task_row_id
from approvals.store.tables import all_tables
from approvals.store.tables.installation import Fact
from approvals.store.tables.runs import Run, Task
from tests.cli.runner import Shell
from tests.fakes.slack import FakeSlack
from tests.http import Api
from tests.masking.corpus import AROUND_A_GENERATED_SECRET, AROUND_ANY_SECRET, JSON_WITH_A_SECRET
from tests.notifiers.channel_setup import ChannelSetup, message_of, slack_settings
from tests.notifiers.receivers import Mailbox, Receiver
from tests.policies import policy
from tests.service.jobs import Job, gist
from tests.web.visitor import signed_in

SECRET, OTHER = "Zq8x7Kp2Lm9Vw4Rt6Yb3Nc5Hd1Fg0JsA", "Mn4Bv7Cx1Zl9Kj3Hg6Fd2Sa8Po5Iu0Yt"
WEBHOOKS = ["https://hooks.slack.com/services/T0/B0/{}", "https://discord.com/api/webhooks/1122334455/{}"]


def stored(server):
    rows = server.service.read(lambda db: [db.execute(select(table)).all() for table in all_tables().sorted_tables])
    files = [path.read_bytes() for path in Path(server.environ["APPROVALS_DATA_DIR"]).iterdir() if path.is_file()]
    return [[[*map(tuple, table)] for table in rows], files]


@pytest.mark.both_databases
def test_no_secret_or_token_reaches_the_database_a_channel_a_page_the_log_or_an_export(serve, caplog):
    caplog.set_level(logging.DEBUG, "approvals")
    text, token, webhook = f"token={SECRET}", f"ghp_{SECRET}", WEBHOOKS[1].format(SECRET)
    every_text = "\n".join(each.format(SECRET) for each in AROUND_A_GENERATED_SECRET + AROUND_ANY_SECRET)
    asked = dict.fromkeys(["credential", "operation", "idempotency_token", "environment"], text) | {
        "effect": "write",
        "key": SECRET,
        "justification": every_text,
        "destination": f"https://me:{SECRET}@new.test/?api_key={SECRET}",
        "recipients": [WEBHOOKS[0].format(SECRET)],
        "arguments": [every_text, json.loads(json.dumps(JSON_WITH_A_SECRET).replace("{}", SECRET))],
    }
    with FakeSlack() as slack, Receiver() as receiver, Mailbox() as mailbox:
        settings = slack_settings(slack) | receiver.settings | mailbox.settings
        server = serve(policy(task_recipients=True), settings=settings)
        opening = {"task_id": token, "tags": {"tenant": text}, "recipients": [webhook]}
        job = Job(server, purpose=text, process=text, input_digest=SECRET, **opening)
        job.do("weather", effect="read", destination=f"https://a.test/?q=Oslo&appid={SECRET}")
        assert job.gets(kind="model", model=text, usage={"input_tokens": 1}) == "unpriced_model"
        command = {"command": f"mysql -p{SECRET} -e 'drop table t'"}
        small = job.ask("run", effect="write", destination=webhook, arguments=command)["card"]
        large = job.ask(text, **asked)
        assert gist(large).startswith("ask")
        setup = ChannelSetup(server)
        for channel in ("slack", "webhook", "email"):
            setup.drained(channel)
        first_messages = [message_of(slack, card).plain_text for card in (small, large["card"])]

        card = job.approve(large, comment=token, remember=True)
        settled = job.agent.settle(job.ask(text, **asked), reference=text, remote_state=text, result_digest=SECRET)
        job.agent.post(f"{job.path}/finish", reason="needs_help", note=every_text)
        refused = job.agent.refused("/v1/runs", **{text: 1, "purpose": [SECRET]})
        granted = job.person.post(f"{job.path}/grant", reason=token)
        for channel in ("slack", "webhook", "email"):
            setup.drained(channel)
        channels = [first_messages, [each.blocks for each in slack.messages], receiver.events]

    visitor, run_page = signed_in(server), job.path.removeprefix("/v1")
    paths = [run_page, f"/cards/{card['id']}", f"/cards/{small['id']}", "/runs", "/decisions", "/remembered", "/audit"]
    pages = [visitor.get(path) for path in [*paths, "/insights?by=tenant"]]
    export = Shell.beside(server).out("audit export --details")
    emails = [part.get_content() for email in mailbox.mail for part in email.iter_parts()]
    replies = [card, small, settled, refused, granted, job.handoff(), job.person.get(f"{job.path}/actions")]

    assert card["action"]["destination"] == "https://me:[masked]@new.test?api_key=[masked]"
    assert "mysql -p[masked] -e" in first_messages[0]
    assert all(channels) and emails and "card.filed" in export and {page.status_code for page in pages} == {200}
    seen = repr([replies, channels, emails, [page.text for page in pages], export, caplog.text, stored(server)]).lower()
    for secret in (SECRET, job.agent.token, job.person.token, job.run["token"]):
        assert secret.lower() not in seen


def test_a_persons_words_reach_the_agent_as_they_were_written(server):
    words = "Wrong credentials: never use the prod ones. password: ask Dana"
    job = Job(server)
    decision = job.ask(effect="write", destination="new.test")
    job.deny(decision, comment=f"{words} ghp_{SECRET}")
    assert job.ask(effect="write", destination="new.test")["comment"] == f"{words} [masked]"

    job.agent.post(f"{job.path}/finish", reason="needs_help")
    assert job.person.post(f"{job.path}/grant", reason=words)["grant_reason"] == words


def test_tenants_are_never_merged_and_each_can_be_found(server, agent, person):
    tenants = ["sk-telecom-korea", "sk-hynix-memory", f"sk-{SECRET}", f"sk-{OTHER}"]
    runs = [agent.open(tags={"tenant": tenant}) for tenant in tenants]
    shown = [run["tags"]["tenant"] for run in runs]

    assert shown[:2] == tenants[:2]
    assert {group["name"] for group in person.get("/v1/report?by=tenant")["groups"]} == set(shown)
    assert len(set(shown)) == 4
    visitor = signed_in(server)
    for run, *spellings in zip(runs, tenants, shown, strict=True):
        for query in (urlencode({"tenant": spelling}) for spelling in spellings):
            page = visitor.get(f"/runs?{query}").text
            assert [each["id"] for each in runs if each["id"] in page] == [run["id"]]
            assert person.get(f"/v1/report?{query}")["total"]["runs"] == 1


@pytest.mark.both_databases
@pytest.mark.parametrize("given", [f"sk-{SECRET}", "x" * 240 + " PASSWORD=abcd"])
def test_a_task_whose_id_holds_a_secret_is_one_task_under_both_forms(server, agent, person, given):
    run = agent.open(task_id=given)
    forms = [given, run["task_id"]]
    assert given != run["task_id"]
    assert agent.open(task_id=given[:-1] + "_")["id"] != run["id"]
    for form in forms:
        assert agent.open(task_id=form)["id"] == run["id"]
        assert [each["id"] for each in person.get(f"/v1/runs?{urlencode({'task_id': form})}")["items"]] == [run["id"]]

    agent.post(f"/v1/runs/{run['id']}/finish", reason="needs_help")
    granted = person.post(f"/v1/runs/{run['id']}/grant")
    assert [agent.open(task_id=form)["id"] for form in forms] == [granted["id"]] * 2


@pytest.mark.both_databases
def test_a_task_id_that_was_stored_in_clear_is_masked_at_the_next_start_and_still_opens(server, agent):
    given = f"sk-{SECRET}"
    run = agent.open(task_id=given)

    def store_as_format_0001_did(tx):
        row = tx.require_for_update(Run, run["id"])
        tx.delete(Task, task_row_id(tx.context, row.key_id, row.task_id))
        tx.delete(Fact, "task_ids_masked")
        row.task_id = given

    server.service.write(store_as_format_0001_did)
    assert agent.get(f"/v1/runs/{run['id']}")["task_id"] == given
    server.stop()
    server.start()

    agent = Api(server.url, server.key)
    assert agent.get(f"/v1/runs/{run['id']}")["task_id"] == run["task_id"]
    assert [agent.open(task_id=form)["id"] for form in (given, run["task_id"])] == [run["id"]] * 2


@pytest.mark.parametrize("webhook", WEBHOOKS)
def test_a_remembered_webhook_is_not_asked_about_again_and_another_one_is(server, webhook):
    def post(job, secret):
        return job.ask("post", effect="write", destination="a.example.com", recipients=[webhook.format(secret)])

    first = Job(server)
    first.approve(post(first, SECRET), remember=True)

    later = Job(server)
    assert [gist(post(later, secret)) for secret in (SECRET, OTHER)] == ["allow", "ask new_recipient"]
    assert "Revoke" in signed_in(server).text(f"/remembered?{urlencode({'q': webhook.format(SECRET)})}")


@pytest.mark.parametrize("webhook", [*WEBHOOKS, "https://xoxb-{}/x"])
@pytest.mark.parametrize("field", ["destination", "recipients"])
def test_a_webhook_that_was_approved_for_a_run_is_not_asked_about_again_in_it(server, webhook, field):
    job = Job(server)

    def post(secret, text):
        fields = {"destination": "a.example.com", field: webhook.format(secret)}
        return job.ask("post", effect="write", arguments={"text": text}, **fields)

    job.approve(post(SECRET, "one"))
    assert [gist(post(SECRET, text)) for text in ("one", "two")] == ["allow", "allow"]
    assert gist(post(OTHER, "three")).startswith("ask new_")


def test_a_webhook_that_the_task_names_is_not_asked_about(serve):
    job = Job(serve(policy(task_recipients=True)), recipients=[WEBHOOKS[0].format(SECRET)])
    fields = {"effect": "write", "destination": "a.example.com"}
    answers = [job.gets(recipients=[WEBHOOKS[0].format(secret)], **fields) for secret in (SECRET, OTHER)]
    assert answers == ["allow", "ask new_recipient"]


def test_operations_that_mask_alike_stay_apart_in_the_handoff(server):
    job = Job(server)
    for secret in (SECRET, OTHER):
        job.do("rotate", effect="write", destination="a.example.com", operation=f"ghp_{secret}", arguments=[secret])
    job.agent.post(f"{job.path}/finish", reason="needs_help")
    assert len({work["operation"] for work in job.handoff()["completed"]}) == 2
