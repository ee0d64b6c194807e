"""Editing and allowing for a while, as an approver, a key's owner and an outsider see them."""

import pytest
from playwright.sync_api import expect

from tests.browser.pages import assert_usable, press
from tests.http import Api
from tests.notifiers.test_other_answers import POLICY, refund
from tests.policies import policy


@pytest.fixture
def server(serve):
    return serve(POLICY)


def test_a_refund_is_edited_while_approve_stays_one_tap_and_a_colleagues_page_follows(server, agent, page, tabs):
    run = agent.open()
    card = agent.ask(run, **refund(300))["card"]
    colleague = tabs.signed_in(server, server.add_person("ada@example.com"))
    for each in (colleague, page):
        each.goto(card["url"])
    expect(page.locator("#approve")).to_be_in_viewport(ratio=1)
    page.locator("#edit:visible, .to-edit:visible").last.click()
    expect(page.get_by_label("amount")).to_be_in_viewport(ratio=1)
    expect(page.get_by_label("password")).to_have_count(0)
    page.get_by_label("amount").fill("fifty")
    press(page, "Approve with changes")
    expect(page.get_by_label("amount")).to_have_attribute("aria-invalid", "true")
    assert_usable(page)
    page.get_by_label("amount").fill("$50")
    page.get_by_label("amount").press("Enter")

    expect(page.locator("#outcome")).to_be_in_viewport()
    for each in (page, colleague):
        expect(each.locator("#edited")).to_contain_text("changed amount from 300 to 50")
    assert [agent.ask(run, **refund(amount))["decision"] for amount in (300, 50)] == ["deny", "allow"]


def test_an_edit_that_passes_the_limit_opens_its_new_card_at_the_warning(agent, page):
    page.goto(agent.ask(agent.open(), **refund(60))["card"]["url"] + "?answer=edit")
    page.get_by_label("amount").fill("6,000")
    press(page, "Approve with changes")
    for words in ("Not approved yet", "Pays out $6,000.00"):
        expect(page.get_by_text(words)).to_be_in_viewport()


def test_a_standing_approval_is_read_given_used_and_revoked(agent, page):
    run = agent.open()
    page.goto(agent.ask(run, **refund(30))["card"]["url"])
    press(page, "Allow for a while")
    expect(page.locator("#scope")).to_be_in_viewport(ratio=1)
    page.get_by_label("For", exact=True).select_option("The rest of this run")
    page.get_by_label("Most further uses").fill("3")
    assert_usable(page)
    press(page, "Approve and allow")
    expect(page.locator("#outcome")).to_be_in_viewport()
    expect(page.locator("#outcome")).to_contain_text("allowed for the rest of its run, up to 3 uses")
    assert agent.ask(run, **refund(40, "A-2"))["decision"] == "allow"

    press(page, "See what is remembered", "What it covers · 1 of 3 uses")
    assert_usable(page)
    press(page, "Revoke")
    expect(page.get_by_text("will ask about refund again")).to_be_visible()
    assert agent.ask(run, **refund(40, "A-3"))["decision"] == "pending"


def test_an_owner_remembers_for_their_key_and_an_outsider_sees_none_of_it(serve, tabs, screen):
    server = serve(policy(approvers=["ops", "owner"]))
    people = [server.add_person(f"{name}@example.com") for name in ("owner", "outsider")]
    owner, outsider = (tabs.signed_in(server, person, screen) for person in people)
    agent = Api(server.url, server.add_key("laptop", owner="owner@example.com"))
    card = agent.ask(agent.open(), "share_file", effect="write", recipients=["dana@northwind.test"])["card"]

    outsider.goto("/")
    expect(outsider.get_by_text("share_file")).to_have_count(0)
    outsider.goto(card["url"])
    expect(outsider.get_by_text("shown only to its approvers and viewers")).to_be_visible()
    owner.goto(card["url"])
    owner.get_by_label("Remember dana@northwind.test for the key laptop").check()
    owner.locator("#approve").click()
    press(owner, "See what is remembered")
    expect(owner.get_by_text("For the key laptop in default")).to_be_visible()
    outsider.goto("/remembered?status=all")
    expect(outsider.get_by_text("Nothing is remembered")).to_be_visible()
    press(owner, "Revoke")
    expect(owner.get_by_text("Runs of the key laptop will ask")).to_be_visible()
