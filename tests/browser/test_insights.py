from playwright.sync_api import expect

from tests.bench.seed import seed
from tests.browser.pages import assert_usable


def test_the_charts_are_usable_light_and_dark_and_lead_to_a_run(server, page):
    seed(server.service, runs=60, actions=400, pending_cards=2, long_run=0, days=6)
    page.goto("/insights?groups=3")
    page.get_by_text("As a table").click()
    assert_usable(page)
    page.emulate_media(color_scheme="dark")
    assert_usable(page)

    page.get_by_role("group", name="Cost per run").get_by_role("link").last.click()
    page.locator(".row-link").first.click()
    expect(page.get_by_role("img", name="Spend came to")).to_be_visible()
    assert_usable(page)
