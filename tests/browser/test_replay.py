from playwright.sync_api import expect

from tests.browser.pages import assert_usable, press
from tests.policies import policy

RULES = """
[[profiles.default.tools]]
match = "refund_*"
ask = true

[[profiles.default.tools]]
match = "search"
where = { query = "*salary*" }
ask = true
"""


def test_an_admin_mends_a_policy_replays_it_and_follows_an_example_to_its_run(agent, page):
    run = agent.open(purpose="Refund order 7")
    agent.ask(run, "refund_" + "a_long_name_" * 9, destination="https://pay.example.com/" + "path/" * 30)
    agent.ask(run, "search", arguments={"query": "orders"})
    agent.ask(run, "copy", effect="write", destination="other.test")

    page.goto("/admin/policy")
    press(page, "Replay a change")
    page.get_by_label("Policy", exact=True).fill(policy(max_action=3))
    press(page, "Replay")
    expect(page.get_by_role("alert").filter(has_text="max_action")).to_be_visible()
    assert_usable(page)

    page.get_by_label("Policy", exact=True).fill(policy(RULES, write=["*.example.com", "other.test"]))
    press(page, "Replay")
    expect(page.get_by_role("region", name="Cards gained")).to_contain_text("tools[0].ask", timeout=120_000)
    expect(page.get_by_role("region", name="Cards lost")).to_contain_text("other.test")
    expect(page.get_by_role("region", name="Not judged")).to_contain_text("keep_requests")
    assert_usable(page)
    page.emulate_media(color_scheme="dark")
    assert_usable(page)

    page.get_by_role("region", name="Cards gained").get_by_role("link").click()
    expect(page.get_by_text("Refund order 7").first).to_be_visible()
