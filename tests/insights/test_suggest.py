import itertools
import re
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals.enforcer.policy.loading import parse_policy
from approvals.service.insights.advice import only_tool, toml_value
from approvals.service.maintenance.reload_policy import reload_policy
from approvals.values.globs import Globs
from tests.cli.runner import Shell
from tests.docs_examples import blocks
from tests.http import Api
from tests.policies import policy
from tests.web.visitor import signed_in

REFUNDS = """
[[profiles.default.tools]]
match = "refund"  # keep this comment
effect = "write"
"""
LIMITS = 'max_actions = 40, max_time = "2h", max_cost_usd = "12.00"'
LAYOUTS = {
    "inline": f'profiles = {{ "Our Bots" = {{ {LIMITS}, tools = [{{ match = "refund" }}] }} }}',
    "dotted": "".join(f"profiles.default.{key}\r\n" for key in [*LIMITS.split(", "), 'tools = [{match = "refund"}]']),
    "scattered": policy(f"[profiles.other]\n{LIMITS.replace(', ', chr(10))}\n{REFUNDS}", max_time="2h"),
}


def draft_of(server, tmp_path):
    """It must pass `policy check`, and leave the policy in force alone."""
    shell, before = Shell.beside(server), server.policy_path.read_bytes()
    draft = shell.out("policy suggest --no-replay")
    (tmp_path / "draft.toml").write_text(draft)
    assert "The policy is valid" in shell.out("policy check", tmp_path / "draft.toml")
    assert server.policy_path.read_bytes() == before
    return draft


def prose(draft):
    return " ".join(line.removeprefix("## ") for line in draft.splitlines() if line.startswith("## "))


def offers(draft):
    """What each suggestion that was not taken would put in the profile."""
    found = re.findall(r"^## \[ \] \w+: (Set|Add a tool rule with) (.*)", draft, re.MULTILINE)
    forms = {"Set": "{}", "Add a tool rule with": "tools = [{{ {} }}]"}
    return [tomllib.loads(forms[verb].format(settings)) for verb, settings in found]


def refund_runs(server, profile="default", cost="0.20"):
    agent = Api(server.url, server.key)
    for _ in range(20):
        run = agent.open(profile=profile)
        for _ in range(2):
            agent.settle(agent.ask(run, "refund", effect="write", max_cost_usd="0.50"), cost_usd=cost)
        agent.post(f"/v1/runs/{run['id']}/finish")


@pytest.mark.both_databases
def test_generous_limits_are_tightened_and_the_rest_of_the_policy_is_kept(serve, tmp_path):
    server = serve(policy(REFUNDS, max_time="2h", blocked=["evil.test"], approvers=["ops"]))
    refund_runs(server)
    draft, wanted = draft_of(server, tmp_path), tomllib.loads(server.policy_path.read_text())
    wanted["profiles"]["default"] |= {"max_actions": 3, "max_time": "15m", "max_cost_usd": "1.10"}
    wanted["profiles"]["default"]["tools"].append({"match": "refund", "max_calls": 3})
    assert tomllib.loads(draft) == wanted
    assert "# keep this comment" in draft

    tightened = serve(draft, settings={"APPROVALS_DATABASE_URL": ""})
    refund_runs(tightened)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_policy_is_redrafted_however_its_toml_is_laid_out(serve, tmp_path, layout):
    server = serve(LAYOUTS[layout])
    name = next(iter(server.service.context.policy.profiles))
    refund_runs(server, name)
    profile = parse_policy(draft_of(server, tmp_path)).profiles[name]
    assert (profile.max_actions, [rule.max_calls for rule in profile.tools]) == (3, [None, 3])


@pytest.mark.both_databases
def test_what_shadow_runs_would_have_met_is_offered_and_never_switched_on(serve, tmp_path):
    server = serve(policy(shadow=True, max_actions=4, max_time="15m"))
    agent, hostile = Api(server.url, server.key), '*"\n[profiles.evil]\u2028\x7f\\'
    for _ in range(20):
        run = agent.open()
        agent.ask(run, hostile, effect=None)
        agent.ask(run, "upload", effect="write", destination="https://files.other.test/a?b=*")
        for _ in range(3):
            agent.ask(run)
        agent.post(f"/v1/runs/{run['id']}/finish")
    draft = draft_of(server, tmp_path)
    assert tomllib.loads(draft) == tomllib.loads(server.policy_path.read_text())
    assert all(line.isprintable() for line in draft.split("\n"))
    for offer in (
        {"max_actions": 7},
        {"tools": [{"match": only_tool(hostile)}]},
        {"write": ["*.example.com", "files.other.test"]},
        {"tools": [{"match": "upload", "max_calls": 2}]},
    ):
        assert offer in offers(draft)
    assert "in shadow mode (unenforced): 20" in prose(draft)
    assert '"look_up" would have been refused for action_limit in 20 of its calls' in prose(draft)


@pytest.mark.both_databases
def test_cards_that_are_always_approved_and_deadlines_that_are_missed_are_pointed_out(server, agent, tmp_path):
    def card(tool):
        return agent.ask(agent.open(), tool, effect="write", destination="prod.example.com")["card"]

    for _ in range(5):
        server.approver.approve(card("restart"))
        server.approver.approve(card("drop_table"))
    server.approver.deny(card("drop_table"))
    for _ in range(11):
        card("deploy")
    server.advance(600)
    assert "miss the deadline" not in prose(draft_of(server, tmp_path))
    card("deploy")
    server.advance(600)

    draft = draft_of(server, tmp_path)
    assert offers(draft) == [{"max_time": "20m"}, {"tools": [{"match": "restart", "waive": ["production_write"]}]}]
    assert "Approvers usually miss the deadline: 12 of 23 cards expired." in prose(draft)
    assert blocks("docs/insights.md", "toml")[0] in draft
    assert parse_policy(draft).profiles["default"].tools == []


def test_a_few_runs_change_nothing_and_only_an_admin_sees_the_draft(server, agent, tmp_path):
    agent.post(f"/v1/runs/{agent.open()['id']}/finish")
    draft = draft_of(server, tmp_path)
    assert tomllib.loads(draft) == tomllib.loads(policy())
    assert "left alone until 20 runs have ended" in prose(draft)
    for token in (server.key, server.add_person("ann@example.com").token):
        assert Api(server.url, token).send("GET", "/v1/policy/suggestion").status == 403


@given(st.text(st.characters(codec="utf-8") | st.sampled_from('*?[]!"\\\n'), min_size=1).map(str.strip).filter(bool))
def test_any_name_stays_text_and_matches_only_itself(name):
    written = toml_value(only_tool(name))
    globs = Globs([tomllib.loads(f"match = {written}")["match"]])
    assert written.isprintable()
    assert globs.match(name)
    assert not globs.match(name + "x")
    assert not globs.match("x" * len(name)) or name.lower() == "x" * len(name)


def test_a_comment_gives_dollars_to_the_cent(serve, tmp_path):
    server = serve(policy(write=["*"]))
    refund_runs(server, cost="0.218727")
    assert "took at most $0.44, and" in prose(draft_of(server, tmp_path))


TIGHT = 'max_actions = 3, max_time = "2h", max_cost_usd = "12.00"'
BARE_LAYOUTS = {
    "headed": policy(max_actions=3, max_time="2h")
    + "\n# The other one.\n[profiles.other]\n"
    + TIGHT.replace(", ", "\n"),
    "inline": f"profiles = {{ default = {{ {TIGHT}, write = '*.example.com' }} }}",
    "dotted": "".join(f"profiles.default.{key}\r\n" for key in TIGHT.split(", ")),
    "scattered": policy(f"[profiles.other]\n{TIGHT.replace(', ', chr(10))}\n{REFUNDS}", max_actions=3, max_time="2h"),
}


def troubled_runs(server):
    """They lead to a higher limit, a lower one, a rule, and two additions to one list."""
    agent = Api(server.url, server.key)
    for number in range(20):
        run = agent.open()
        if number < 5:
            for name, place in (("copy", "a.other.test"), ("push", "b.other.test"), ("restart", "prod.example.com")):
                server.approver.approve(agent.ask(run, name, effect="write", destination=place)["card"])
        else:
            for call in range(4):
                agent.ask(run, f"look_up_{call}")
        agent.post(f"/v1/runs/{run['id']}/finish")


@pytest.mark.parametrize("layout", BARE_LAYOUTS)
def test_any_subset_of_the_suggestions_is_a_valid_policy_and_none_is_offered_again(serve, layout):
    server = serve(BARE_LAYOUTS[layout])
    troubled_runs(server)
    admin = Api(server.url, server.approver.token)
    first = admin.get("/v1/policy/suggestion?profile=default")
    changes = {change["id"]: change["settings"] for change in first["changes"] if change["id"]}
    assert len(changes) >= 5
    uncommented = re.sub(r"(?m)^# ?", "", first["toml"].replace("# The other one.", ""))
    assert tomllib.loads(uncommented) == tomllib.loads(first["toml"])

    for size in (0, 1, 2, len(changes)):
        for taken in itertools.combinations(changes, size):
            chosen = f"take={','.join(taken)}&skip={','.join(changes.keys() - taken)}"
            draft = admin.get(f"/v1/policy/suggestion?profile=default&{chosen}")["toml"]
            profile, settings = parse_policy(draft).profiles["default"], " ".join(map(changes.get, taken))
            assert (profile.max_actions == 6) == ("max_actions" in settings)
            assert (profile.limits.max_time < 7_200_000) == ("max_time" in settings)
            assert any(rule.waive for rule in profile.tools) == ("waive" in settings)
            for host in ("a.other.test", "b.other.test"):
                assert (host in profile.write.patterns) == (host in settings)

    server.policy_path.write_text(draft)
    # An edit is taken once it has been read twice.
    for _ in range(2):
        reload_policy(server.service)
    second = admin.get("/v1/policy/suggestion?profile=default")
    assert [change["settings"] for change in second["changes"] if change["id"]] == []
    assert second["toml"].count("Suggestions from the runs") == 1
    assert tomllib.loads(second["toml"]) == tomllib.loads(draft)
    assert "do not suggest now" in admin.send("GET", f"/v1/policy/suggestion?take={taken[0]}").json()["detail"]


def test_the_command_and_the_page_take_suggestions_by_their_ids(serve):
    server = serve(BARE_LAYOUTS["headed"])
    troubled_runs(server)
    shell, admin = Shell.beside(server), signed_in(server)
    found = dict(re.findall(r"\[.\] (\w+): Set (max_\w+)", shell.out("policy suggest --no-replay")))
    ids = {key: change_id for change_id, key in found.items()}
    printed = shell.run("policy suggest --take", ids["max_actions"].upper(), "--skip", ids["max_time"])
    draft = printed.stdout
    assert "15 denied actions would not have been denied." in printed.stderr
    limits = parse_policy(draft).profiles["default"].limits
    assert (limits.max_actions, limits.max_time) == (6, 7_200_000)
    for path in ("/insights", "/admin/policy"):
        assert 'href="/admin/policy/suggestions"' in admin.get(path).text
    assert "Loosens Set max_actions = 6" in admin.text("/admin/policy/suggestions")
    ticked = {"download": "yes", "take": ids["max_actions"], "tightens": ids["max_time"]}
    assert admin.get("/admin/policy/suggestions", params=ticked).text == draft
