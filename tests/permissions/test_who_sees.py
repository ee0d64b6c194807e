"""A profile that names its approvers is shown to its own people, and leaves no trace for anyone else."""

import re

import pytest

from tests.http import Api
from tests.policies import budget, policy
from tests.web.visitor import signed_in, words

pytestmark = pytest.mark.both_databases

PAYROLL = {"approvers": ["hr"], "escalate_to": ["leads"], "escalate_after": "5m", "daily_cost_usd": 500}
LISTS = [
    "/v1/cards",
    "/v1/cards?status=ended",
    "/v1/runs?totals=true",
    "/v1/runs?totals=true&sort=cost&card_status=any",
    "/v1/runs?profile=payroll&totals=true",
    "/v1/runs?q=salaries",
    "/v1/runs?outside_top=1+tenant&totals=true",
    "/v1/report?by=profile",
    "/v1/report?by=tenant&groups=1",
    "/v1/budgets",
]
PAGES = [
    "/",
    "/?show=mine",
    "/?q=salaries",
    "/decisions",
    "/runs",
    "/runs/export.csv",
    "/insights?by=key",
    "/insights/export.csv",
    "/budgets",
    "/remembered",
    "/live?once",
]


def with_payroll(more="", **keys):
    return policy(more) + "\n" + policy(**PAYROLL | keys).replace("default", "payroll")


def work(server, agent, profile, **tags):
    """A decided card, a pending one, a remembered recipient, a child, and a run that needs a grant."""
    run = agent.open(profile=profile, purpose=f"{profile} salaries", tags=tags, limits={"max_tool_calls": 9})
    agent.settle(agent.ask(run, max_cost_usd=3), cost_usd=3 if profile == "payroll" else 1)
    cards = [agent.ask(run, "send", effect="message", recipients=[f"{name}@{profile}.test"])["card"] for name in "ab"]
    server.approver.approve(cards[0], remember=True)
    agent.ask(agent.open(within=run["id"], process="helper"), "send", effect="message", recipients=["c@other.test"])
    stopped = agent.open(profile=profile, tags=tags, limits={"max_tool_calls": 0})
    assert agent.ask(stopped)["run"]["needs_grant"]
    return run, cards[1]


def test_hidden_work_changes_nothing_that_an_outsider_is_shown(serve):
    server = serve(with_payroll(budget(max_cost_usd=100, where={"profile": "*"}, per=["profile", "tenant"])))
    agent, outsider = Api(server.url, server.key), server.add_person("sam@example.com", groups=["sales"])
    insider = server.add_person("hal@example.com", role="viewer", groups=["hr"])
    work(server, agent, "default", tenant="north")

    def reader(person):
        api, browser = Api(server.url, person.token), signed_in(server, person)
        return lambda: {path: api.get(path) for path in LISTS} | {path: words(browser.get(path)) for path in PAGES}

    as_outsider, as_insider = reader(outsider), reader(insider)
    before, insider_before = as_outsider(), as_insider()
    work(server, agent, "payroll", tenant="board", merger="secret")

    assert as_outsider() == before
    assert "payroll" not in str([before[path] for path in PAGES])
    assert [path for path, shown in as_insider().items() if shown == insider_before[path]] == []


def test_a_profile_is_shown_to_its_groups_its_keys_owners_and_admins(serve):
    server = serve(with_payroll(viewers=["auditors"]))
    own = Api(server.url, server.add_key("own", ["payroll"], owner="Olga@Example.com"))
    (own_run, own_card), (run, card) = (
        work(server, own, "payroll"),
        work(server, Api(server.url, server.key), "payroll"),
    )

    def opened_by(name, **membership):
        api = Api(server.url, server.add_person(f"{name}@example.com", **membership).token)
        paths = [f"/v1/runs/{own_run['id']}", f"/v1/cards/{own_card['id']}", f"/v1/runs/{run['id']}"]
        statuses = [api.send("GET", path).status for path in (*paths, f"/v1/cards/{card['id']}")]
        return statuses, len(api.get("/v1/cards?status=pending")["items"]), len(api.get("/v1/budgets")["items"])

    for group in ("hr", "leads", "auditors"):
        assert opened_by(group, role="viewer", groups=[group]) == ([200] * 4, 4, 2)
    assert opened_by("root", role="admin") == ([200] * 4, 4, 2)
    assert opened_by("olga") == ([200, 200, 403, 403], 2, 1)
    assert opened_by("sam", groups=["sales"]) == ([403] * 4, 0, 0)


def test_a_star_opens_a_profile_to_everyone_and_leaving_the_policy_closes_it(serve):
    server = serve(with_payroll(viewers="*"))
    run, card = work(server, Api(server.url, server.key), "payroll")
    sam = Api(server.url, server.add_person("sam@example.com").token)
    assert sam.run(run)["purpose"] == "payroll salaries"
    assert sam.refused(f"/v1/cards/{card['id']}/approve")["code"] == "not_an_approver"

    server.stop()
    server.policy_path.write_text(policy())
    server.start()
    assert sam.send("GET", f"/v1/runs/{run['id']}").json()["code"] == "not_a_viewer"
    assert Api(server.url, server.approver.token).run(run)["id"] == run["id"]


def test_a_budgets_approvers_see_its_accounts_and_cards_but_not_the_runs(serve):
    server = serve(with_payroll(budget(max_cost_usd=2, approvers=["finance"], viewers=["auditors"])))
    agent = Api(server.url, server.add_key("own", ["payroll", "default"], owner="olga@example.com"))
    agent.ask(agent.open(profile="default", purpose="Public", tags={"tenant": "north"}), max_cost_usd=1)
    run = agent.open(profile="payroll", purpose="Salaries", tags={"tenant": "north"})
    agent.ask(run, max_cost_usd=1)
    card = agent.ask(run, "pay", max_cost_usd=1)["card"]
    fin, account = (
        server.add_person("fin@example.com", groups=["finance"]),
        '/v1/budgets/tenants/account?account={"tenant":"%s"}',
    )
    api, browser = Api(server.url, fin.token), signed_in(server, fin)

    details = api.get(account % "north")
    assert ([one["purpose"] for one in details["runs"]["items"]], details["hidden_runs"]) == (["Public"], 1)
    assert "1 not listed" in browser.text(f"/budgets/{details['account']['id']}")
    for person in (browser, signed_in(server, server.add_person("olga@example.com"))):
        links = set(re.findall(r'<a [^>]*href="(/[^"]*)"', person.get(f"/cards/{card['id']}").text))
        assert len(links) > 3 and all(person.get(link).ok for link in links)

    api.post("/v1/budgets/tenants/top-up", account={"tenant": "north"}, add_usd=5, reason="More work")
    assert api.get(f"/v1/cards/{card['id']}")["status"] == "approved"
    assert api.send("GET", f"/v1/runs/{run['id']}").status == 403

    auditor, sam = (
        Api(server.url, server.add_person(f"{one}@example.com", groups=[one]).token) for one in ("auditors", "sam")
    )
    assert (auditor.send("GET", account % "north").status, auditor.get("/v1/cards")["items"]) == (200, [])
    assert [sam.send("GET", account % tenant).status for tenant in ("north", "never-used")] == [403, 403]
