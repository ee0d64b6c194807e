import html
import re

import pytest

from tests.http import Api
from tests.web.sample_data import POLICY, add_sample_data
from tests.web.visitor import Visitor, link_for, signed_in, words


def file_card(agent, name="create_build", seconds=600, **opening):
    return agent.ask(agent.open(limits={"max_time": seconds}, **opening), name, max_cost_usd="20")["card"]["id"]


def listed(visitor, path, **parameters):
    response = visitor.get(path, params=parameters)
    assert response.status_code == 200, words(response)
    return re.findall(r'id="open-(card_\w+)"', response.text)


def test_pages_run_soonest_first_and_lose_no_card_when_earlier_ones_are_answered(server, agent, admin):
    by_seconds = {seconds: file_card(agent, seconds=seconds) for seconds in (300, 100, 500, 200, 400)}
    first = admin.get("/?limit=2")
    assert "<title>(5) Inbox" in first.text
    assert "5 waiting, 2 on this page" in words(first)
    assert listed(admin, "/?limit=2") == [by_seconds[100], by_seconds[200]]

    server.approver.deny({"id": by_seconds[100]})
    next_page = html.unescape(re.search(r'rel="next" href="([^"]+)"', first.text)[1])
    assert listed(admin, next_page) == [by_seconds[300], by_seconds[400]]
    server.clock.advance(450)
    assert listed(admin, "/") == [by_seconds[500]]


@pytest.mark.both_databases
def test_cards_are_found_by_words_reason_profile_and_outcome(serve):
    server = serve(POLICY)
    sample, admin = add_sample_data(server), signed_in(server)
    accented = file_card(Api(server.url, server.key), "discount_100%", purpose="Écrire à Zoë")
    build, message, quorum = sample.over_budget["id"], sample.message["id"], sample.quorum["id"]
    for parameters, expected in (
        ({"q": " NORTHWIND "}, [message]),
        ({"q": "hotfix release-agent"}, [quorum]),
        ({"q": "écrire ZOË"}, [accented]),
        ({"q": "%"}, [accented]),
        ({"q": "destination"}, []),
        ({"reason": "Production_Write"}, [quorum]),
        ({"profile": "release"}, [build, quorum]),
        ({"profile": "release", "reason": "over_budget", "q": "", "show": "mine"}, [build]),
    ):
        assert listed(admin, "/", **parameters) == expected, parameters

    assert len(listed(admin, "/decisions")) == 3
    assert listed(admin, "/decisions", status="expired") == [sample.expired["id"]]
    assert "refund Denied" in admin.text("/decisions?q=replacement")


def test_the_inbox_points_to_runs_that_need_a_grant_for_a_week(server, agent, admin):
    file_card(agent)
    server.advance(600)
    shown = admin.text("/")
    assert "1 run stopped in the past week and needs a grant." in shown
    assert "Nothing needs you" not in shown
    server.advance(8 * 24 * 3600)
    assert "Nothing needs you" in admin.text("/")
    assert re.search(r'<div id="grants"[^>]* hidden>', admin.get("/").text)


@pytest.mark.both_databases
def test_denying_many_denies_those_that_it_may_and_explains_the_rest(serve):
    server = serve(POLICY)
    agent, ada = Api(server.url, server.key), signed_in(server, server.add_person("ada@example.com"))
    one, two, taken, unchosen = (file_card(agent) for _ in range(4))
    not_hers = file_card(agent, profile="release")
    server.approver.approve({"id": taken})

    shown = words(ada.post("/cards/deny", card=[one, two, two, taken, not_hers], comment="Not today"))
    assert "Denied 2 cards. 2 cards could not be denied. Approved by approver@example.com" in shown
    assert "Only members of platform" in shown
    denied = {(card["id"], card["decided_by"], card["comment"]) for card in server.approver.cards("denied")}
    assert denied == {(one, "ada@example.com", "Not today"), (two, "ada@example.com", "Not today")}

    for chosen in ([], [unchosen, *map(str, range(200))]):
        assert "Nothing was denied" in words(ada.post("/cards/deny", card=chosen))
    assert set(listed(ada, "/")) == {unchosen, not_hers}


def test_the_api_lists_cards_of_every_status_as_all(server, agent):
    denied, pending = file_card(agent), file_card(agent)
    server.approver.deny({"id": denied})
    assert {card["id"] for card in server.approver.cards("all")} == {denied, pending}


def test_a_search_finds_an_id_by_its_start_or_its_link_and_not_by_its_digits(server, agent, admin):
    wanted, other = (
        file_card(agent, task_id="a", purpose="Invoice 0000"),
        file_card(agent, task_id="b", purpose="Invoice 7"),
    )
    assert "0000" in other
    assert listed(admin, "/", q="invoice 0000") == [wanted]
    for typed in (other, other[:20].upper(), f"{server.url}/cards/{other}"):
        assert listed(admin, "/", q=typed) == [other]


def test_denying_stays_on_its_page(server, agent, admin):
    cards = [file_card(agent, seconds=seconds) for seconds in (100, 200, 300, 400)]
    second = admin.get(html.unescape(re.search(r'rel="next" href="([^"]+)"', admin.get("/?limit=2").text)[1]))
    back = html.unescape(re.search(r'name="back" value="([^"]+)"', second.text)[1])
    assert listed(admin, admin.post("/cards/deny", card=cards[2], back=back).url) == cards[3:]


def test_next_card_leads_only_to_one_that_the_person_may_answer(serve):
    server = serve(POLICY)
    agent, ada = Api(server.url, server.key), signed_in(server, server.add_person("ada@example.com"))
    file_card(agent, profile="release", seconds=100)
    first, second = file_card(agent), file_card(agent)
    assert f'href="/cards/{second}">Next card' in ada.post(f"/cards/{first}/deny").text
    assert "Next card" not in ada.post(f"/cards/{second}/deny").text


def test_a_cards_link_points_to_the_sign_in_link_that_the_first_admin_has_not_used(server, agent):
    link_for(server)
    shown = Visitor(server).text(f"/cards/{file_card(agent)}")
    assert "open the one-time sign-in link" in shown
    assert "no admin yet" not in shown


@pytest.mark.both_databases
def test_a_generated_task_id_is_found_only_by_its_start(server, agent, admin):
    card = file_card(agent)
    task_id = server.approver.cards()[0]["asker"]["task_id"]
    assert (listed(admin, "/", q=task_id[:12]), listed(admin, "/", q=task_id[8:14])) == ([card], [])
