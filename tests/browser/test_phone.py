"""What a thumb meets on a small phone."""

from playwright.sync_api import expect

from tests.browser.pages import assert_usable
from tests.policies import policy
from tests.web.test_card_standing import deploy_card

SMALL = {"screen": "phone", "viewport": {"width": 375, "height": 667}}


def test_a_second_tap_on_approve_does_nothing_and_denying_after_all_takes_two_steps(serve, tabs):
    server = serve(policy(quorum=2))
    page = tabs.signed_in(server, **SMALL)
    page.goto(deploy_card(server)["url"])
    spot = page.locator("#approve").bounding_box()
    page.locator("#approve").tap()

    expect(page.locator("#outcome")).to_contain_text("You approved.")
    inert = page.get_by_role("button", name="You approved")
    expect(inert).to_be_disabled()
    assert inert.bounding_box() == spot
    assert_usable(page)

    page.get_by_text("Deny…").tap()
    assert len(server.approver.cards()) == 1
    page.get_by_role("button", name="Deny it after all").tap()
    expect(page.locator("#outcome")).to_contain_text("Denied by approver@example.com")


def test_every_page_in_the_navigation_is_on_the_screen(server, tabs):
    page = tabs.signed_in(server, **SMALL)
    page.goto("/")
    for name in ("Inbox", "Admin", "Audit"):
        expect(page.get_by_role("navigation", name="Main").get_by_role("link", name=name)).to_be_in_viewport(ratio=1)


def test_back_after_a_corrected_form_shows_the_form(server, tabs):
    page = tabs.signed_in(server, **SMALL)
    page.goto("/admin/keys/new")
    page.get_by_label("Name").fill("night-shift")
    page.get_by_role("checkbox").uncheck()
    page.get_by_role("button", name="Create key").tap()
    expect(page.get_by_text("Tick at least one profile.")).to_be_visible()
    page.wait_for_load_state()
    page.get_by_role("checkbox").check()
    page.get_by_role("button", name="Create key").tap()
    expect(page.get_by_role("heading", name="Copy the key")).to_be_visible()

    page.go_back()
    expect(page.get_by_role("heading", name="Create a key")).to_be_visible()
