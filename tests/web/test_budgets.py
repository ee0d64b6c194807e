"""The Budgets page, an account's page, and the card that asks for a top-up."""

import re
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from approvals.clock import frozen_clock
from tests.policies import budget, policy
from tests.service.jobs import RISKY, WRITE, Job
from tests.web.visitor import signed_in, words

NORTH = {"tenant": "north"}
DAY = 86400


@pytest.fixture
def start(serve):
    def start_job(text=None, **keys):
        keys = {"max_cost_usd": 100, "max_time": "90d"} | keys
        server = serve(policy(text or budget(), **keys), clock=frozen_clock(datetime(2027, 1, 10, tzinfo=UTC)))
        job = Job(server, tags=NORTH)
        job.admin = signed_in(server)
        return job

    return start_job


def path_of(job):
    return "/budgets/" + job.person.get("/v1/budgets?q=north")["items"][0]["id"]


def spend(job, tenant, amount, task="task"):
    job.open(task_id=f"{tenant}-{task}", tags={"tenant": tenant})
    job.do(max_cost_usd=amount, report={"cost_usd": amount})


@pytest.mark.both_databases
def test_accounts_are_listed_soonest_to_run_out_first_and_can_be_searched_and_paged(start):
    job = start(budget() + budget("all", per=None, max_cost_usd=1000))
    for tenant, amount in (("north", 2), ("<b>south", 9), ("east", 5), ("west", 1)):
        spend(job, tenant, amount)
    job.ask(max_cost_usd=50)

    text = job.admin.text("/budgets")
    assert re.findall(r"tenant (\S*(?:north|south|east|west))", text) == ["west", "<b>south", "east", "north"]
    assert "tenant west Asking" in text
    assert "tenant <b>south tenants · Runs out about 11 Jan 2027, 00:00 UTC 90% $9.00 of $10.00" in text
    assert "$17.00 of $1,000.00" in text
    assert "$17.00" not in job.admin.text("/budgets?budget=tenants")
    assert re.findall(r"\d+% ", job.admin.text("/budgets?q=EAST")) == ["50% "]
    assert re.findall(r"\d+% ", job.admin.text("/budgets?limit=2&cursor=2")) == ["50% ", "20% "]
    assert "No accounts match" in job.admin.text("/budgets?q=%25")
    assert [job.admin.get(f"/budgets{rest}").status_code for rest in ("?budget=x", "/x", "/x/y/%00")] == [422, 404, 404]


def test_the_page_says_how_to_begin_and_when_nobody_can_answer(admin, start):
    assert "No shared budgets" in admin.text("/budgets")
    job = start(budget(approvers="finance"))
    assert "Nobody can answer for tenants" in job.admin.text("/budgets")
    assert "for the budget tenants" in job.admin.text("/admin/groups")
    job.colleague(groups=["finance"])
    assert "Nobody can answer" not in job.admin.text("/budgets")


@pytest.mark.both_databases
def test_an_accounts_runs_add_up_to_its_figures_in_each_period(start):
    job = start(budget(max_payout_usd=50), max_payout_usd=50)
    for number, amount in enumerate(("1.004", "2.004", "0.000000001")):
        spend(job, "north", amount, number)
    job.ask("refund", payout_usd=7, max_cost_usd=1, **WRITE)
    january = path_of(job)
    job.server.advance(60 * DAY)
    job.do(max_cost_usd=3)
    admin, rows, path = signed_in(job.server), [], f"{january}?limit=2"
    while path:
        page = admin.get(path)
        rows += re.findall(r"agent-\d+ \$([\d.]+) \$([\d.]+) (\d+)", words(page))
        path = (re.findall(r'rel="next" href="([^"]+)"', page.text) or [""])[0].replace("&amp;", "&")

    assert [sum(map(Decimal, column)) for column in zip(*rows, strict=True)] == [Decimal("4.008000001"), 7, 4]
    assert "Total of 3 runs, on all pages $4.008000001 $7.00 4" in words(page)
    assert "no longer in use. Open March 2027" in words(page)
    march = admin.text(path_of(job))
    assert "Total of 1 run $3.00 $0.00 1" in march
    assert "Earlier periods January 2027 $4.01 of $10.00" in march
    assert admin.post(january, add_usd="5", reason="Too late").status_code == 409


def test_the_chart_shows_when_it_was_used_each_top_up_and_where_it_is_heading(start):
    job = start(budget(max_cost_usd=40))
    job.do(max_cost_usd=10)
    job.server.advance(6.5 * DAY)
    job.do(max_cost_usd=10)
    job.server.approver.top_up("tenants", account=NORTH, add_usd=10, reason="Launch")
    page = signed_in(job.server).get(path_of(job))

    paths = dict(re.findall(r'<path class="(\w+)" d="([^"]+)"', page.text))
    assert paths["spent"].startswith("M0.00,100.00L29.03,100.00L29.17,80.00L50.00,80.00")
    assert paths["limit"] == "M0.00,20.00L50.00,20.00L50.00,0.00L100.00,0.00"
    assert paths["projection"] == "M50.00,60.00L100.00,20.00"
    assert "Cost over the period. $20.00 used of $50.00. At this pace it reaches about $40.00" in page.text


def test_a_top_up_needs_a_reason_and_one_of_the_budgets_approvers(start):
    job = start(budget(approvers="finance"))
    job.do(max_cost_usd=9)
    finance, path = signed_in(job.server, job.server.add_person("fin@example.com", groups=["finance"])), path_of(job)

    assert "Only members of finance" in job.admin.text(path)
    assert "Dollars to add" not in job.admin.text(path)
    assert "Reason is required" in words(finance.post(path, add_usd="5", reason=" "))
    assert "Dollars to add must be more than zero" in words(finance.post(path, add_usd="", reason="Launch"))
    text = words(finance.post(path, add_usd=" $1,000 ", reason="<i>Launch"))
    assert "used $9.00 of $1,010.00 for January 2027" in text
    assert "$1,000.00 by fin@example.com “<i>Launch”" in text
    assert "tenants (tenant north) · $1,000.00 added · <i>Launch · by fin@example.com" in job.admin.text("/audit")


@pytest.mark.parametrize(
    ("limits", "asked", "offered"),
    [
        ({"max_cost_usd": 2000}, {"max_cost_usd": 2001}, {"add_usd": "2100.00"}),
        ({"max_cost_usd": 0}, {"max_cost_usd": "0.0001"}, {"add_usd": "0.01"}),
        ({"max_cost_usd": 0}, {"max_cost_usd": "unbounded"}, {"add_usd": "0.01"}),
        ({"max_actions": 0}, {"max_cost_usd": 1}, {"add_actions": "2"}),
        ({"max_payout_usd": 4}, {"payout_usd": 5, **WRITE}, {"add_payout_usd": "6.00"}),
    ],
)
def test_the_top_up_that_a_card_offers_makes_room_for_its_action_once(start, limits, asked, offered):
    job = start(budget(**limits), max_cost_usd=9999, max_payout_usd=99)
    card = job.ask(**asked)["card"]
    path, account_id = f"/cards/{card['id']}", card["accounts"][0]["id"]
    form = dict(re.findall(r'value="([^"]+)" id="top-up-(\w+)"', job.admin.get(path).text))

    assert {name: amount for amount, name in form.items()} == offered
    answers = [job.admin.post(f"{path}/top-up", account=account_id, reason="Launch", **offered) for _ in range(2)]
    assert [answer.status_code for answer in answers] == [200, 409]
    assert job.card({"card": card})["suggested_top_ups"] == {}


def test_a_card_with_other_reasons_shows_its_action_first_and_a_top_up_does_not_approve_it(start):
    job = start()
    card = job.ask(max_cost_usd=20, arguments={"table": "orders"}, **RISKY)["card"]
    text = job.admin.text(card["url"])
    job.admin.post(f"/cards/{card['id']}/top-up", account=card["accounts"][0]["id"], add_usd=50, reason="Launch")

    assert text.index("orders") < text.index("Dollars to add")
    assert "has been topped up for January 2027" in job.admin.text(card["url"])
    assert job.card({"card": card})["status"] == "pending"


def test_too_small_a_top_up_leaves_the_card_open_and_says_so(start):
    job = start()
    card = job.ask(max_cost_usd=20)["card"]
    text = words(
        job.admin.post(f"/cards/{card['id']}/top-up", account=card["accounts"][0]["id"], add_usd=1, reason="A bit")
    )

    assert "still too little" in text
    assert "$0.00 of $11.00 used" in text
    assert job.card({"card": card})["status"] == "pending"


@pytest.mark.both_databases
def test_a_card_is_in_the_inbox_of_those_who_may_answer_it(start):
    job = start(budget(max_cost_usd=0, approvers="finance") + budget("xtenants", where={"a": "b"}), approvers="leads")
    job.ask("only_shared", max_cost_usd=1)
    job.open(task_id="south", tags={"tenant": "south"})
    job.ask("both", max_cost_usd=1, **RISKY)
    job.ask("only_risky", max_cost_usd=0, **RISKY)

    def mine(group, role="approver"):
        person = job.server.add_person(f"{group}@example.com", role=role, groups=[group])
        return set(re.findall(r"only_\w+|both", signed_in(job.server, person).text("/?show=mine")))

    assert [mine("finance"), mine("leads")] == [{"only_shared", "both"}, {"only_risky", "both"}]
    assert mine("sales", "admin") == set()


@pytest.mark.parametrize(("cost", "is_offered"), [(1, False), (101, True)])
def test_adding_budget_is_offered_on_a_payouts_card_only_if_its_cost_is_over_too(start, cost, is_offered):
    job = start(budget(max_cost_usd=999))
    text = job.admin.text(job.ask("refund", payout_usd=30, max_cost_usd=cost, **WRITE)["card"]["url"])

    assert ("Add budget" in text, "does not raise what the run may pay out" in text) == (is_offered, is_offered)


def test_an_admin_fixes_a_keys_tags_and_owner(admin):
    form = {"name": "care-bot", "profiles": "default", "owner": " Ann@Example.com"}

    for tags in ("care", "owner=me", "a b=c"):
        assert re.search(r"Tags (must|is) ", words(admin.post("/admin/keys/new", tags=tags, **form)))
    assert admin.post("/admin/keys/new", tags="Team = care\r\n\r\nregion=eu\r\n", **form).ok
    assert "team=care · region=eu · ann@example.com" in admin.text("/admin/keys")
