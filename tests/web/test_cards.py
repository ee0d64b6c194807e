import pytest

from tests.http import Api
from tests.notifiers.receivers import Receiver
from tests.waiting import eventually
from tests.web.sample_data import BUILD, DEPLOY, EMAIL, POLICY, add_sample_data
from tests.web.visitor import signed_in, words

HOSTILE = '<img src=x onerror="1">{{ 7*7 }}\u202e\x1b[2J'
INERT = '<img src=x onerror="1">{{ 7*7 }}\\u202e\\x1b[2J'


def path_of(card):
    return f"/cards/{card['id']}"


def over_budget(agent, **fields):
    run = agent.open()
    return run, agent.ask(run, "create_build", **BUILD | {"max_cost_usd": "20"} | fields)["card"]


def test_a_card_shows_why_what_the_cost_the_calls_and_who_asks(serve):
    server = serve(POLICY)
    sample, admin = add_sample_data(server), signed_in(server)
    shown = admin.text(path_of(sample.over_budget))
    for part in (
        "release-agent asks to run Expires in 42m 11s create_build on builds.example.com",
        "Over budget It needs more than the run has left",
        "Needs $8.50 Left $3.50 Over by $5.00",
        "$8.50 spent or reserved This action Budget: $12.00",
        "Approving pays $8.50 on top of the budget. The run can then spend at most $20.50 in all.",
        "branch release/2.14 platform linux-arm64 sign true",
        "The agent's own claim, not verified The x86 build passed.",
        "Actions 3 of 120 Model calls 0 of 60 Side effects 1 of 10 create_build builds.example.com succeeded · $6.20",
        "Key release-agent Process ci-runner-3 Task release-2.14 Purpose Cut the 2.14 release",
    ):
        assert part in shown
    assert "Cost: Unpriced, with $12.00 left of $12.00." in admin.text(path_of(sample.message))
    assert "unknown · $0.40 est." in admin.text(path_of(sample.expired))


def test_unbounded_costs_and_token_shortfalls_are_named(server, agent, admin):
    assert "Needs No limit" in admin.text(path_of(over_budget(agent, max_cost_usd="unbounded")[1]))
    run = agent.open(limits={"max_tokens": 1000})
    card = agent.ask(run, max_tokens=1500)["card"]
    assert "Needs tokens 1,500 Left 1,000 Over by 500" in admin.text(path_of(card))
    assert "adding 2,000 tokens" in words(admin.post(f"{path_of(card)}/approve", adding="yes", add_tokens="2,000"))


def test_agent_text_is_inert_and_secrets_are_masked_on_every_page(server, agent, admin):
    run = agent.open(task_id=HOSTILE, purpose=HOSTILE, process=HOSTILE, tags={"tenant": HOSTILE})
    agent.settle(agent.ask(run, HOSTILE, effect="write", destination="a.example.com"), reference=HOSTILE)
    arguments = {HOSTILE: HOSTILE, "nested": [{"text": HOSTILE, "api_key": "hunter2hunter2"}]}
    card = agent.ask(run, HOSTILE, effect=None, arguments=arguments, justification=HOSTILE)["card"]
    responses = [admin.get("/"), admin.get(path_of(card)), admin.get("/runs", params={"tenant": HOSTILE})]
    responses.append(admin.post(f"{path_of(card)}/approve", comment=HOSTILE, remember="on"))
    agent.post(f"/v1/runs/{run['id']}/finish", note=HOSTILE)
    responses += map(admin.get, (f"/runs/{run['id']}", "/decisions", "/remembered"))

    for response in responses:
        assert INERT in words(response), response.url
        assert not any(raw in response.text for raw in ("<img src=x", 'onerror="', "\u202e", "\x1b", "hunter2"))


def test_arguments_of_any_shape_and_size_are_all_there_before_approve(agent, admin):
    padding = "All is well. " * 2000
    many = {f"field_{number}": padding[:100] for number in range(300)}
    for arguments in ({"sql": padding + "DROP ALL"}, [padding, "DROP ALL"], many | {"z": "DROP ALL"}, "DROP ALL"):
        shown = admin.text(path_of(over_budget(agent, arguments=arguments)[1]))
        assert shown.index("DROP ALL") < shown.index("Deny Approve")


def test_budget_is_added_as_typed_and_a_faulty_amount_loses_nothing(server, agent, admin):
    run, card = over_budget(agent)
    for amount, fault in (("1,50", "has an ambiguous comma"), (" ", "must be more than zero"), ("-3", "must not be")):
        refused = admin.post(f"{path_of(card)}/approve", adding="yes", add_usd=amount, comment="Just this once")
        assert refused.status_code == 422
        assert f"Extra dollars {fault}" in words(refused)
        assert ">Just this once</textarea>" in refused.text
    assert len(server.approver.cards()) == 1

    approved = admin.post(f"{path_of(card)}/approve", adding="yes", add_usd=" $1,200.50 ")
    assert "Approved by approver@example.com on the web, adding $1,200.50." in words(approved)
    assert agent.run(run)["spend"]["extra_usd"] == "1200.50"


@pytest.mark.parametrize(("pressed", "added"), [({}, "6.00"), ({"once": "yes"}, "0.00")])
def test_a_model_calls_card_leads_with_adding_budget_and_each_button_adds_what_it_says(agent, admin, pressed, added):
    run = agent.open(limits={"max_cost_usd": "12"})
    agent.settle(agent.ask(run, max_cost_usd="12"), cost_usd="12")
    card = agent.ask(run, "chat", kind="model", effect=None, max_cost_usd="1")["card"]
    page = admin.get(path_of(card))
    assert "Approve this call only" in words(page)
    assert "Deny Add $6.00" in words(page)
    assert page.text.count('value="6.00"') == 1

    admin.post(f"{path_of(card)}/approve", add_usd="6.00", **pressed)
    assert agent.run(run)["spend"]["extra_usd"] == added


def test_a_denial_takes_its_comment_to_the_agent_and_ignores_a_typed_amount(agent, admin):
    run, card = over_budget(agent)
    admin.post(f"{path_of(card)}/deny", comment="Too dear.\r\nUse the cache. ", add_usd="lots")
    decision = agent.ask(run, "create_build", **BUILD | {"max_cost_usd": "20"})
    assert (decision["reason"], decision["comment"]) == ("denied", "Too dear.\nUse the cache.")


def test_whoever_answers_second_or_late_is_told_what_happened(server, agent, admin):
    (_, taken), (_, overdue) = over_budget(agent), over_budget(agent)
    server.add_person("ada@example.com").deny(taken)
    server.clock.advance(600)
    for card, outcome in ((taken, "Denied by ada@example.com through the API."), (overdue, "Expired: nobody answered")):
        late = admin.post(f"{path_of(card)}/approve")
        assert late.status_code == 409
        assert f"Nothing was changed. This card had already ended when your answer arrived. {outcome}" in words(late)


def test_those_who_may_not_decide_see_why_and_are_refused(serve):
    server = serve(POLICY)
    agent = Api(server.url, server.key)
    card = agent.ask(agent.open(profile="release"), max_cost_usd="500")["card"]
    viewer = signed_in(server, server.add_person("viewer@example.com", role="viewer", groups=["platform"]))
    outsider = signed_in(server, server.add_person("outsider@example.com"))
    for visitor, why in ((viewer, "You can view, but not decide."), (outsider, "Only members of platform decide")):
        assert why in visitor.text(path_of(card))
        assert "/approve" not in visitor.get(path_of(card)).text
        assert [visitor.post(f"{path_of(card)}/{verb}").status_code for verb in ("approve", "deny")] == [403, 403]
    member = signed_in(server, server.add_person("member@example.com", groups=["platform"]))
    assert "so it needs an admin" in words(member.post(f"{path_of(card)}/approve"))
    assert len(server.approver.cards()) == 1


def test_a_quorum_shows_its_progress_and_escalation_lets_the_second_group_finish_it(serve):
    server = serve(POLICY)
    agent, admin = Api(server.url, server.key), signed_in(server)
    on_call = signed_in(server, server.add_person("night@example.com", groups=["on-call"]))
    path = path_of(agent.ask(agent.open(profile="release"), "deploy", **DEPLOY)["card"])

    first = words(admin.post(f"{path}/approve"))
    assert "Waiting: 1 of 2 approvals (approver@example.com)." in first
    assert "Also opens to on-call in 20m." in first
    assert "You have already approved" in words(admin.post(f"{path}/approve"))
    assert "No cards match" in admin.text("/?show=mine")
    assert "No cards match" in on_call.text("/?show=mine")

    server.advance(20 * 60)
    assert "1 of 2 approvals Escalated" in on_call.text("/?show=mine")
    assert "1 matching" in admin.text("/?show=escalated")
    assert "Approved by approver@example.com, night@example.com" in words(on_call.post(f"{path}/approve"))


def test_a_remembered_recipient_is_listed_until_it_is_revoked(server, agent, admin):
    def asked():
        return agent.ask(agent.open(), "send_email", **EMAIL)["card"]

    admin.post(f"{path_of(asked())}/approve")
    assert "Nothing is remembered" in admin.text("/remembered")
    admin.post(f"{path_of(asked())}/approve", remember="on")
    assert "new_recipient" not in asked()["reasons"]
    assert "dana@northwind.test Recipient For default, by approver@example.com" in admin.text("/remembered?q=DANA")
    assert "Nothing matches" in admin.text("/remembered?q=bob")

    revoke = admin.get("/remembered").text.split('method="post" action="')[1].partition('"')[0]
    viewer = signed_in(server, server.add_person("viewer@example.com", role="viewer"))
    assert "Revoke" not in viewer.text("/remembered")
    assert viewer.post(revoke).status_code == 403
    assert "will ask about dana@northwind.test again" in words(admin.post(revoke))
    assert "new_recipient" in asked()["reasons"]
    again = admin.post(revoke)
    assert (again.status_code, "That had already ended." in words(again)) == (200, True)


def test_a_failed_notification_shows_on_its_card_and_retry_delivers_it(serve):
    with Receiver() as receiver:
        receiver.answers.append((410, {}))
        server = serve(settings=receiver.settings | {"APPROVALS_WEBHOOK_EVENTS": "card.*"})
        admin, path = signed_in(server), path_of(over_budget(Api(server.url, server.key))[1])
        eventually(lambda: "Not everyone was told about this card. Webhook (card.filed" in admin.text(path))
        assert admin.text(path).index("The action") < admin.text(path).index("Not everyone was told")

        assert "being sent again" in words(admin.post(f"{path}/retry"))
        eventually(lambda: "Not everyone was told" not in admin.text(path))
        assert "card.filed" in receiver.types()
        server.stop()
