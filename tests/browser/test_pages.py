from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from approvals.clock import frozen_clock
from approvals.service.people_and_keys.links import invitation_link
from approvals.service.people_and_keys.people import remove_user
from approvals.service.permissions.callers import Operator
from tests.browser.pages import assert_usable
from tests.web.sample_data import EMAIL, POLICY, add_sample_data
from tests.web.visitor import link_for


@pytest.fixture
def server(serve):
    return serve(POLICY, clock=frozen_clock(datetime(2027, 3, 1, 9, 0, tzinfo=UTC)))


def file_card(agent, name="create_build", **fields):
    return agent.ask(agent.open(), name, **{"max_cost_usd": "20"} | fields)["card"]


@pytest.mark.parametrize(("screen", "scheme"), [("desktop", "light"), ("phone", "dark")])
def test_every_page_fits_its_screen_and_passes_axe(server, tabs, screen, scheme):
    stranger = tabs.open(server, screen, color_scheme=scheme)
    for path in ("/sign-in", server.service.write(invitation_link, Operator(), server.approver.email)):
        stranger.goto(path)
        assert_usable(stranger)

    page = tabs.signed_in(server, screen=screen, color_scheme=scheme)
    page.goto("/")
    assert_usable(page)
    sample = add_sample_data(server)
    cards = [f"/cards/{card['id']}" for card in (sample.over_budget, sample.message, sample.expired)]
    runs = [f"/runs/{run['id']}" for run in (sample.stopped, sample.shadow)]
    for path in ("/?q=e", *cards, *runs, "/runs?since=2027-01-01", "/decisions", "/remembered", "/account"):
        assert page.goto(path).ok
        assert_usable(page)


def test_the_inbox_and_its_title_follow_the_cards_and_keep_what_is_ticked(server, agent, page):
    page.goto("/")
    expect(page).to_have_title("Inbox · Approvals")
    file_card(agent, "first")
    page.get_by_label("Choose first").check()
    page.get_by_label("Comment for the agents").fill("Not this week")
    file_card(agent, "second")
    expect(page.get_by_role("link", name="second")).to_be_visible()
    expect(page).to_have_title("(2) Inbox · Approvals")

    page.get_by_role("button", name="Deny 1 card").click()
    expect(page).to_have_title("(1) Inbox · Approvals")
    denied = server.approver.cards("denied")
    assert [(card["action"]["name"], card["comment"]) for card in denied] == [("first", "Not this week")]


def test_the_inbox_is_worked_by_keyboard_and_no_key_answers_a_card(server, agent, tabs):
    for number in range(7):
        file_card(agent, f"job_{number}")
        server.advance(1)
    page = tabs.signed_in(server)
    page.goto("/")
    for key in ("j", "j", "x", "j", "j", "k", "x", "Shift+Tab", "Enter", "d", "n", "o", "Enter"):
        page.keyboard.press(key)
    assert len(server.approver.cards()) == 7
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Denied 2 cards.")).to_be_visible()
    assert {card["action"]["name"] for card in server.approver.cards("denied")} == {"job_1", "job_2"}

    page.wait_for_load_state()
    page.keyboard.type("/job_5\n")
    expect(page.get_by_text("1 matching")).to_be_visible()
    page.wait_for_load_state()
    page.keyboard.type("j\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("job_5")


def test_an_open_card_shows_another_persons_answer_and_a_removed_person_is_put_out(server, agent, tabs, screen):
    ada, card = server.add_person("ada@example.com"), file_card(agent)
    page = tabs.signed_in(server, ada, screen)
    page.goto(card["url"])
    expect(page.get_by_role("button", name="Approve", exact=True)).to_be_in_viewport()
    server.approver.deny(card, "Too dear")
    expect(page.locator("#outcome")).to_contain_text("Denied by approver@example.com")
    expect(page.get_by_role("button", name="Approve", exact=True)).to_have_count(0)

    server.service.write(remove_user, Operator(), ada.email)
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_approve_comes_after_the_end_of_long_arguments(agent, page):
    arguments = {"notes": "All is well. " * 1600, "unbroken": "x" * 2000, "sql": "DROP TABLE customers"}
    page.goto(file_card(agent, "n" * 256, arguments=arguments)["url"])
    last, approve = page.get_by_text("DROP TABLE customers"), page.get_by_role("button", name="Approve", exact=True)
    assert last.bounding_box()["y"] < approve.bounding_box()["y"]
    last.scroll_into_view_if_needed()
    expect(last).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_times_are_in_the_readers_zone_and_the_countdown_ignores_the_devices_date(server, agent, tabs):
    page = tabs.signed_in(server, timezone_id="Asia/Kolkata")
    page.clock.install(time=datetime(2027, 6, 1, tzinfo=UTC))
    # A refresh would bring back the server's time, which stands still, so none may be under way.
    page.route(
        "**/cards/*", lambda route: route.continue_() if route.request.is_navigation_request() else route.abort()
    )
    page.goto(file_card(agent)["url"])
    expect(page.get_by_text("1 Mar, 14:40")).to_be_visible()
    page.clock.fast_forward("08:01")
    expect(page.locator("#standing .countdown.soon")).to_contain_text("1m ")


def test_without_javascript_a_person_signs_in_remembers_revokes_and_cancels(server, agent, tabs, screen):
    run = agent.open()
    agent.ask(run, "send_email", **EMAIL)
    page = tabs.open(server, screen, java_script_enabled=False)
    page.goto(link_for(server))
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("link", name="send_email").click()
    page.get_by_label("Remember dana@northwind.test").check()
    page.get_by_role("button", name="Approve", exact=True).click()
    expect(page.locator("#outcome")).to_contain_text("1 Mar 2027, 09:00 UTC")

    page.get_by_role("link", name="Open the run").click()
    page.get_by_text("Cancel run").click()
    page.get_by_role("button", name="Cancel it now").click()
    page.get_by_role("link", name="Remembered").click()
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("Nothing is remembered")).to_be_visible()
    assert agent.run(run)["stop_reason"] == "cancelled"
