import pytest

from approvals.service.queries.cards import get_card
from approvals.service.views import wording
from tests.service.jobs import RISKY, WRITE, gist

MAIL = {"effect": "message", "recipients": ["Eve <eve@evil.test>"]}


def test_a_card_shows_the_whole_action_the_cost_and_the_calls_so_far(start):
    job = start(opening={"purpose": "Ship it", "process": "worker-3"})
    job.do("first", max_cost_usd="8.50")
    arguments = {"filler": "x" * 20_000, "id": 2**70, "last": "DROP TABLE <b>é</b>"}
    card = job.card(job.ask("build", max_cost_usd="8.50", arguments=arguments, justification="Trust me", **WRITE))

    assert (card["action"]["destination"], card["action"]["arguments"]) == ("pay.example.com", arguments)
    assert (card["cost_impact"]["over_by_usd"], card["cost_impact"]["total_after_usd"]) == ("5.00", "17.00")
    assert (card["calls_so_far"]["used"], card["calls_so_far"]["recent"][0]["name"]) == (1, "first")
    assert card["asker"] == {"key": job.key_name, "process": "worker-3", "task_id": "task", "purpose": "Ship it"}
    assert (card["expires_at"], card["justification"]) == (job.run["deadline_at"], "Trust me")


def test_the_words_of_a_card_spell_out_every_hidden_character(start):
    text = "a\u202e\x1b[2J\u200bb"
    job = start(opening={"purpose": text})
    job.do(text)
    pending = job.ask(credential=text, recipients=[text], arguments={text: text}, **RISKY)
    card = job.server.service.read(get_card, job.server.approver.person, pending["card"]["id"])
    facts = wording.action_facts(card) | wording.asker_facts(card)
    lines = [facts["Credential"], facts["Recipients"], facts["Purpose"], wording.arguments_text(card).split("\n")[1]]

    for line in (*lines, wording.recent_call_line(card.calls_so_far.recent[0])):
        assert line.isprintable()
        assert "a\\u202e" in line


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"max_cost_usd": 13}, "over_budget"),
        ({"recipients": ["eve@evil.test"]}, "new_recipient"),
        (RISKY, "production_write"),
        ({"effect": "message"}, "external_message"),
        ({"effect": "write", "destination": "new.test"}, "new_destination"),
        ({"effect": None}, "unknown_tool"),
        ({"max_cost_usd": "unbounded"}, "unbounded_cost"),
        ({"arguments": {"force": True}}, "policy_rule"),
    ],
)
def test_each_reason_holds_an_action_until_it_is_approved_and_not_if_it_is_denied(start, fields, reason):
    job = start(tools=[{"match": "*", "where": {"force": "true"}, "ask": True}])
    refused = job.ask("a", **fields)
    job.deny(refused, comment="Not today")
    accepted = job.ask("b", **fields)
    job.approve(accepted)
    again = job.ask("a", operation="new", justification="Please", **fields)

    assert gist(refused) == gist(accepted) == f"ask {reason}"
    assert (gist(again), again["comment"], job.gets("b", **fields)) == ("denied", "Not today", "allow")


def test_cards_for_one_tool_answered_in_reverse_each_reach_their_own_caller(start):
    job = start()
    asks = [RISKY | {"key": f"k{n}", "arguments": {"n": n}} for n in range(3)]
    pending = [job.ask(**ask) for ask in asks]
    job.deny(pending[2], comment="two")
    job.approve(pending[1], comment="one")
    job.deny(pending[0], comment="zero")

    answers = [job.ask(**ask) for ask in asks]
    assert [(gist(each), each["comment"]) for each in answers] == [
        ("denied", "zero"),
        ("allow", "one"),
        ("denied", "two"),
    ]


def test_an_approved_recipient_is_known_for_the_task_and_a_destination_for_the_run(start):
    job, upload = start(), {"effect": "write", "destination": "new.test/files"}
    job.approve(job.ask(**MAIL))
    job.approve(job.ask(**upload))

    assert job.gets("b", **upload | {"destination": "https://new.test/files/1"}) == "allow"
    assert job.gets("b", **upload | {"destination": "new.test/admin"}) == "ask new_destination"
    job.resume()
    assert [job.gets("c", **MAIL), job.gets("c", **upload)] == ["ask external_message", "ask new_destination"]


def test_the_tasks_own_recipients_need_no_card_where_the_profile_lets_it_name_them(start):
    assert "recipients" in start().agent.refused("/v1/runs", recipients=["eve@evil.test"])["fields"]
    assert start(task_recipients=True, opening={"recipients": "EVE@evil.test"}).gets(**MAIL) == "allow"


@pytest.mark.parametrize("reopen", ["open", "resume"])
def test_a_changed_input_is_asked_about_until_it_is_approved(start, reopen):
    job = start(opening={"input_digest": "v1"})
    job.open(input_digest="v1")
    assert job.gets() == "allow"
    getattr(job, reopen)(input_digest="v2")

    assert job.approve(job.ask())["reasons"] == ["input_changed"]
    job.open(input_digest="v2")
    assert job.gets("other") == "allow"


@pytest.mark.parametrize("ending", ["finish", "cancel"])
def test_a_stop_cancels_open_cards_and_voids_unclaimed_approvals(start, ending):
    job = start()
    waiting, approved = (job.ask(name, max_cost_usd=1, **RISKY) for name in "ab")
    job.approve(approved)
    reason = (job.agent if ending == "finish" else job.person).post(f"{job.path}/{ending}")["stop_reason"]

    assert (job.refusal(waiting)["code"], job.card(approved)["approval"]) == ("card_cancelled", "void")
    assert (job.gets("b", max_cost_usd=1, **RISKY), job.spend("held")) == (reason, ["0.00"])


def test_only_what_waits_can_be_withdrawn_and_only_what_was_allowed_can_be_settled(start):
    job = start(max_pending_cards=1)
    pending, allowed = job.ask(key="k", **RISKY), job.ask()

    assert job.gets("second", **RISKY) == "held"
    assert job.agent.refused(f"/v1/actions/{pending['action_id']}/settle", outcome="failed")["code"] == "not_allowed"
    assert job.agent.refused(f"/v1/actions/{allowed['action_id']}/withdraw")["code"] == "already_allowed"
    job.withdraw(pending)
    assert [job.gets(key="k", **RISKY), job.gets(**RISKY)] == ["cancelled", "ask production_write"]


@pytest.mark.parametrize(
    ("keys", "need"),
    [
        ({}, {"max_cost_usd": 7}),
        ({"max_tokens": 10}, {"max_tokens": 7}),
        ({"max_actions": 1}, {}),
        ({"tools": [{"match": "*", "max_calls": 1}]}, {}),
    ],
)
def test_a_hold_keeps_others_out_at_no_cost_to_the_run_until_its_card_ends(start, keys, need):
    job = start(on_over_budget="stop", **keys)
    pending = job.ask("first", **RISKY, **need)
    held = job.ask(key="k", **need)

    assert (gist(held), held["run"]["status"], held["run"]["used"]["denials"]) == ("held", "running", 0)
    job.deny(pending)
    assert job.gets(key="k", **need) == "allow"
