"""Edit and approve."""

import pytest

from approvals.service.auditing.check import check_log
from tests.policies import budget
from tests.service.jobs import WRITE, count_events, gist, together

BY_RULE = [{"match": "refund", "payout_from": "amount"}]
ALWAYS = [{"match": "*", "ask": True}]


def refund(amount, **fields):
    return {"name": "refund", **WRITE, "arguments": {"order": "A-1", "amount": amount}} | fields


def cards_of(job):
    return job.person.get(f"/v1/cards?run_id={job.run['id']}&status=all")["items"]


def test_fifty_not_three_hundred_is_one_card_and_pays_fifty_once(start):
    job = start(tools=BY_RULE, max_denials=1)
    asked = job.ask(**refund(300), key="k")
    card = job.approve(asked, arguments={"amount": "$50"}, comment="Only the shipping.")

    assert (card["id"], card["status"], card["edited_by"]) == (asked["card"]["id"], "approved", card["decided_by"])
    assert card["edit"] == {"arguments": {"amount": 50}, "before": {"amount": 300}}
    assert (card["action"]["arguments"]["amount"], card["action"]["payout_usd"]) == (50, "50.00")
    denials = [job.ask(**refund(300), key=key) for key in ("k", "k", None, None)]
    assert {(one["reason"], one["arguments"]["amount"], one["comment"]) for one in denials} == {
        ("edited", 50, "Only the shipping.")
    }
    assert denials[0]["action_id"] == denials[1]["action_id"]
    assert denials[0]["message"].endswith('exactly as it was: {"amount": 50}')

    allowed = job.ask(**refund(50.0), key="edited")
    assert (gist(allowed), allowed["comment"]) == ("allow", "Only the shipping.")
    assert job.gets(**refund(50.0), key="edited") == "allow"
    assert job.spend("reserved_payout") == ["50.00"]
    job.agent.settle(allowed)
    assert (job.spend("payout"), len(cards_of(job)), job.view()["status"]) == (["50.00"], 1, "running")
    assert "already been allowed" in job.ask(**refund(300))["message"]
    again = job.ask(**refund(50))
    assert gist(again) == "ask over_budget repeated_side_effect"
    shown = {(call["state"], call["payout_usd"]) for call in again["card"]["calls_so_far"]["recent"]}
    assert shown == {("edited", None), ("succeeded", "50.00")}
    assert count_events(job, "card.edited") == 1
    assert job.server.service.read(check_log).flaws == []


def test_only_exactly_those_changes_claim_it_and_only_once(start):
    job = start(tools=ALWAYS, max_pending_cards=20)
    sent = {"to": {"id": 7, "note": "a"}, "password": "hunter2-real", "flag": None}
    job.approve(job.ask("set", **WRITE, arguments=sent), arguments={"to": {"id": 8}, "flag": {"on": True}})
    edited = sent | {"to": {"id": 8, "note": "a"}, "flag": {"on": True}}
    others = [{"to": {"id": 8}}, {"to": {"id": 9, "note": "a"}}, {"password": "another-one-1"}, {"more": 1}]
    others += [{"flag": {"on": True, "too": 1}}, {"flag": {"on": 1}}]

    assert {job.ask("set", **WRITE, arguments=edited | other)["decision"] for other in others} == {"pending"}
    for other in ({"destination": "other.example.com"}, {"credential": "root"}, {"payout_usd": 5}):
        assert job.ask("set", **WRITE | other, arguments=edited)["decision"] == "pending"
    answers = together(*[lambda: job.ask("set", **WRITE, arguments=edited)["decision"]] * 4)
    assert sorted(answers) == ["allow", "pending", "pending", "pending"]


def test_what_is_typed_keeps_the_type_of_what_it_replaces(start):
    job = start(tools=[*ALWAYS, {"match": "pay", "payout_from": "minor", "unit": "cents"}], max_grant_usd=10_000)
    cases = [
        ("n", 300, " $1,200.50 ", 1200.5),
        ("n", 2.5, "3", 3.0),
        ("n", 7, "-2", -2),
        ("minor", 30000, "$12.50", 1250),
        ("minor", 30000, "1,250", 1250),
        ("n", "300.00", "$50", "50.00"),
        ("n", "300", 50, "50"),
        ("n", "01234", "00987", "00987"),
        ("n", True, "No", False),
        ("n", ["a", "b"], '["a"]', ["a"]),
        ("n", [{"qty": 2}, {"qty": 3}], {"1.qty": "1"}, [{"qty": 2}, {"qty": 1}]),
    ]
    for serial, (name, old, typed, new) in enumerate(cases):
        asked = job.ask("pay", **WRITE, arguments={"serial": serial, "minor": 100, name: old})
        assert repr(job.approve(asked, arguments={name: typed})["edit"]["arguments"]) == repr({name: new})


def test_a_bad_edit_is_refused_by_name_and_leaves_the_card_as_it_was(start):
    job = start(tools=[{"match": "pay", "payout_from": "cents", "unit": "cents"}], blocked=["evil.example.com"])
    sent = {
        "cents": 500,
        "n": 1,
        "ok": True,
        "password": "hunter2-real",
        "url": "https://a.example.com",
        "in": {"a": 1},
    }
    asked = job.ask("pay", effect="write", arguments=sent | {"note": "x"})
    for changes, words in [
        ({"cent": 5}, "arguments.cent is not among"),
        ({"n": "1,5"}, "point before"),
        ({"n": "many"}, "must be a number"),
        ({"cents": "12.50"}, "is in cents"),
        ({"cents": -5}, "a payout of zero or more"),
        ({"ok": "maybe"}, "true or false"),
        ({"password": "new"}, "is masked"),
        ({"note": "password=hunter2-real"}, "looks like a secret"),
        ({"in": 3}, "must be an object"),
        ({"in": "[" * 2000}, "JSON"),
        ({"note": "x" * 70_000}, "at most 64 KB"),
        ({"url": "https://evil.example.com"}, "evil.example.com, is blocked"),
    ]:
        assert words in job.refusal(asked, arguments=changes)["detail"]
    assert "together" in job.refusal(asked, arguments={"n": 0}, add_usd=5)["detail"]
    assert job.refusal(asked, by=job.colleague(role="viewer"), arguments={"n": 0})["code"] == "not_an_approver"
    assert job.refusal(job.ask("pay", effect="write"), arguments={"n": 0})["code"] == "not_editable"
    assert job.card(asked)["action"] == asked["card"]["action"]

    unchanged = job.approve(asked, arguments={"n": "1", "password": "[masked]"})
    assert (unchanged["status"], unchanged["edit"]) == ("approved", None)
    assert job.gets("pay", effect="write", arguments=sent | {"note": "x"}) == "allow"


@pytest.mark.parametrize("restated", [300, 50])
def test_a_declared_payout_follows_its_argument_whether_or_not_the_caller_restates_it(start, restated):
    job = start()
    job.approve(job.ask(**refund(300, payout_usd=300)), arguments={"amount": 50})

    assert job.gets(**refund(50, payout_usd=60)) == "ask over_budget"
    job.do(**refund(50, payout_usd=restated))
    assert job.spend("payout") == ["50.00"]
    job.open()
    assert job.gets(**refund(300, payout_usd=300)) == "edited"
    assert job.gets(**refund(50, payout_usd=restated)) == "already_done"


def test_declared_people_places_and_costs_follow_too(start):
    job = start()
    mail = {"name": "mail", "effect": "message", "recipients": ["bob@other.test"]}
    card = job.approve(job.ask(**mail, arguments={"to": "Bob <bob@other.test>"}), arguments={"to": "ann@other.test"})
    assert card["action"]["recipients"] == ["ann@other.test"]
    assert job.gets(**mail, arguments={"to": "ann@other.test"}) == "allow"
    assert job.gets(**mail, arguments={"to": "bob@other.test"}) == "ask new_recipient external_message"

    save = {"name": "save", "effect": "write", "destination": "/etc/a"}
    job.approve(job.ask(**save, arguments={"path": "/etc/a"}), arguments={"path": "/srv/a"})
    assert job.gets(**save | {"destination": "/srv/a"}, arguments={"path": "/srv/a"}) == "allow"

    asked = job.ask("rent", max_cost_usd=20, arguments={"hours": 2})
    assert job.approve(asked, arguments={"hours": 3})["cost_impact"]["needs_usd"] == "30.00"
    assert job.gets("rent", max_cost_usd=25, arguments={"hours": 3}) == "allow"
    assert job.spend("reserved") == ["25.00"]


def test_an_edit_upward_gets_round_no_limit(start):
    job = start(budget(per=[], max_cost_usd=None, max_payout_usd=900, on_over_budget="deny"), max_grant_usd=400)
    approver = job.colleague()
    asked = job.ask(**refund(300, payout_usd=300))
    assert job.refusal(asked, by=approver, arguments={"amount": 500})["code"] == "needs_admin"
    assert "shared_budget" in job.refusal(asked, arguments={"amount": 901})["detail"]
    untraced = job.ask("refund", **WRITE, payout_usd=30, arguments={"items": 3, "each": 10})
    assert "cannot be raised" in job.refusal(untraced, arguments={"items": 30})["detail"]
    job.withdraw(untraced)

    assert job.approve(job.ask(**refund(500, payout_usd=500)), by=approver, arguments={"amount": 1})["edit"]
    assert job.approve(asked, arguments={"amount": 899})["status"] == "approved"
    assert job.gets(**refund(2, payout_usd=2)) == "held"


def test_an_edited_action_needs_its_own_quorum_on_a_card_of_its_own(start):
    job = start(tools=[BY_RULE[0] | {"ask_above_usd": 100}], quorum={"policy_rule": 2}, max_grant_usd=1000)
    second, third = job.colleague(), job.colleague()
    asked = job.ask(**refund(80), key="k")
    raised = job.approve(asked, arguments={"amount": 200})

    assert (raised["status"], raised["quorum"], raised["reasons"]) == ("pending", 2, ["over_budget", "policy_rule"])
    assert (job.card(asked)["status"], job.card(asked)["replaced_by"]) == ("cancelled", raised["id"])
    assert job.refusal(asked, by=second)["code"] == "card_cancelled"
    assert {job.ask(**refund(n), key=key)["card"]["id"] for n, key in ((80, "k"), (200, None))} == {raised["id"]}
    again = job.approve({"card": raised}, by=second, arguments={"amount": 150})
    assert (again["approved_by"], again["edit"]["before"]) == ([second.email], {"amount": 80})
    assert job.approve({"card": again}, by=third)["status"] == "approved"
    assert job.ask(**refund(80), key="k")["arguments"] == {"amount": 150}
    assert job.gets(**refund(150)) == "allow"

    lowered = job.approve(job.ask(**refund(300)), arguments={"amount": 50})
    assert (lowered["status"], lowered["reasons"]) == ("approved", ["over_budget"])
    back = job.approve(
        {"card": job.approve(job.ask(**refund(70)), arguments={"amount": 170})}, arguments={"amount": 70}
    )
    assert (back["status"], back["edit"], job.gets(**refund(70))) == ("approved", None, "allow")
    job.deny({"card": job.approve(job.ask(**refund(60)), arguments={"amount": 160})})
    assert job.gets(**refund(60)) == "denied"
    withdrawn = job.ask(**refund(40))
    moved = job.approve(withdrawn, arguments={"amount": 140})
    job.withdraw(withdrawn)
    assert job.card({"card": moved})["status"] == "cancelled"
    assert job.server.service.read(check_log).flaws == []


@pytest.mark.parametrize(("amount", "reason"), [(600, "over_budget"), (4, "repeated_side_effect")])
def test_an_edit_that_adds_a_reason_releases_nothing_until_that_reason_is_answered(start, amount, reason):
    job = start(tools=[BY_RULE[0] | {"ask_above_usd": 5}], max_payout_usd=100)
    job.do(**refund(4))
    moved = job.approve(job.ask(**refund(60)), arguments={"amount": amount})

    assert (moved["status"], moved["approved_by"], reason in moved["reasons"]) == ("pending", [], True)
    assert {job.ask(**refund(one))["card"]["id"] for one in (60, amount)} == {moved["id"]}
    job.approve({"card": moved})
    assert [job.gets(**refund(one)) for one in (60, amount)] == ["edited", "allow"]
    assert job.server.service.read(check_log).flaws == []


def test_an_edited_command_is_read_again(start):
    job = start(quorum={"destructive": 2})

    def bash(command):
        return {"name": "Bash", "effect": "write", "arguments": {"command": command}, "shell": {"directory": "/src"}}

    worse = job.approve(job.ask(**bash("git push")), arguments={"command": "git reset --hard && git push"})
    assert (worse["status"], worse["reasons"]) == ("pending", ["destructive", "publishes"])
    harmless = job.approve(job.ask(**bash("npm publish")), arguments={"command": "npm publish --dry-run"})
    assert (harmless["status"], harmless["reasons"]) == ("approved", [])
    assert [job.gets(**bash(line)) for line in ("npm publish", "npm publish --dry-run")] == ["edited", "allow"]
    assert job.card({"card": harmless})["approval"] == "claimed"


def test_an_edit_holds_for_child_runs_and_after_a_grant(start):
    job = start(tools=BY_RULE)
    job.approve(job.ask(**refund(300)), arguments={"amount": 50})
    child = job.agent.open(within=job.run["id"], process="helper")
    assert gist(job.agent.ask(child, **refund(300))) == "edited"
    job.do(**refund(50))

    job.resume()
    assert [job.gets(**refund(amount)) for amount in (300, 50)] == ["edited", "already_done"]
    assert [work["payout_usd"] for work in job.handoff()["completed"]] == ["50.00"]


def test_an_operation_is_done_once_in_its_edited_form(start):
    job = start(tools=BY_RULE)
    asked = job.ask(**refund(300, operation="A-1"))
    path = f"/v1/cards/{asked['card']['id']}/approve"
    assert [job.person.post(path, "k", arguments={"amount": 50})["status"] for _ in "12"] == ["approved"] * 2

    assert job.gets(**refund(300, operation="A-1")) == "edited"
    job.do(**refund(50, operation="A-1"))
    assert job.gets(**refund(300, operation="A-1")) == "already_done"
