import itertools
import re

import pytest

from approvals.resources import CONFIG
from tests.cli.runner import Shell
from tests.http import Api
from tests.policies import policy

shell = Shell()
SUPPORT = CONFIG / "support.toml"


def rules(*bodies):
    return "\n".join("[[profiles.default.tools]]\n" + body.replace("; ", "\n") for body in bodies)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "policy.toml").write_text(text)
        return tmp_path / "policy.toml"

    return save


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (policy(max_time="90s"), "max_time is 1m 30s, too short for a person"),
        (policy(approvers="a", escalate_to="b", escalate_after="10m"), "escalate_after is not less than max_time"),
        (policy(escalate_to="b", escalate_after="1m"), "escalate_to adds nobody"),
        (policy(shadow=True), "shadow is on"),
        (policy(max_actions=0), "max_actions is 0"),
        (policy(max_tool_calls=41), "max_tool_calls is never reached"),
        (policy(daily_cost_usd=5), "daily_cost_usd is less than max_cost_usd ($12.00)"),
        (
            policy(write="https://*.eu.example.com/v1", blocked="*.example.com"),
            'write has "https://*.eu.example.com/v1", which is wholly',
        ),
        (policy(blocked="*"), "which is wholly blocked"),
        (policy(write="*example.com"), "also matches evil-example.com"),
        (policy(known_recipients="*example.com"), "also matches ann@evil-example.com"),
        (policy(known_recipients="@example.com"), 'write "*@example.com"'),
        (policy(known_recipients="acme.test"), 'write "*@acme.test"'),
        (policy(internal_recipients="eu.acme.test"), 'write "*@eu.acme.test"'),
        (policy(approvers="ada@acme.test"), 'approvers has "ada@acme.test", which is taken as the name of a group'),
        (policy(approvers="a", escalate_to="bo@acme.test", escalate_after="1m"), 'escalate_to has "bo@acme.test"'),
        (policy(blocked="drop_db"), 'blocked has "drop_db", which is taken as a host'),
        (policy(blocked="delete*"), 'blocked has "delete*", which is taken as a host'),
        (policy(write="Bash"), 'write has "Bash", which is taken as a host'),
        (policy(blocked="eve@acme.test"), "the whole host after the @"),
        (policy(rules('match = "Bash"; where = {command = "git push"}; ask = true')), 'Write "*git push*"'),
        (policy(unknown_tools="deny"), "every tool is denied"),
        (policy(on_over_budget="stop", quorum={"over_budget": 2}), "quorum.over_budget never applies"),
        (
            policy(rules('match = "*"; waive = "production_write"'), quorum={"production_write": 2}),
            "quorum.production_write never applies",
        ),
        (policy(rules("match = []")), "tools[0].match is empty"),
        (policy(rules('match = "a"; where = {b = []}')), "tools[0].where.b is empty"),
        (policy(rules('match = "Edit|Write"')), 'tools[0].match has "Edit|Write"'),
        (policy(rules('match = "mcp__.*"')), 'tools[0].match has "mcp__.*"'),
        (
            policy(rules('match = "*"; blocked = true', 'match = "get_*"; effect = "read"')),
            "tools[1] never lets anything through, because tools[0]",
        ),
        (
            policy(rules('match = "db_get"; effect = "read"', 'match = "db_*"; effect = "write"')),
            "tools[0].effect never applies, because tools[1]",
        ),
        (policy(rules('match = "a"; blocked = true; ask = true')), "tools[0] is blocked, so"),
        (policy(rules('match = "a"; ask = true; waive = "policy_rule"')), "tools[0] never asks"),
        (policy(rules('match = "a"; ask = true; ask_above_usd = 5')), "tools[0].ask_above_usd never applies"),
        (policy(rules('match = "a"; destination = "bad.test"'), blocked="bad.test"), "tools[0].destination is blocked"),
        (policy(rules('match = "a"; max_calls = 41')), "tools[0].max_calls is never reached"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_check_warns_of_a_likely_mistake_and_fails_on_it_only_when_strict(saved, text, warning):
    result = shell.run("policy check", saved(text))
    assert result.exit_code == 0
    assert result.stderr.startswith("Warning: profiles.default.")
    assert warning in result.stderr
    assert shell.run("policy check --strict", saved(text)).exit_code == 1


@pytest.mark.parametrize(
    "text",
    [
        policy(max_time="30s", max_pending_cards=0),
        policy(blocked=["admin.example.com", "*.example.com/admin", "*.example.com:22"]),
        policy(known_recipients=["@oncall", "*@*.example.com"], write=["*-staging.example.com"]),
        policy(
            blocked=["localhost", "/*/.ssh", "example.com/@ada"], write=["redis"], known_recipients=["#ops", "v1.2"]
        ),
        policy(rules('match = "Bash"; where = {command = "git status"}; effect = "read"')),
        policy(rules('match = "deploy"; where = {stage = "live"}; ask = true')),
        policy(quorum=2, on_over_budget="stop"),
        policy(rules('match = "a"; waive = "production_write"'), quorum={"production_write": 2}),
        policy(rules('match = "get_?"; blocked = true', 'match = "get_*"; effect = "read"', 'match = "github.*"')),
        policy(rules('match = "Bash"; where = {command = "rm *"}; blocked = true', 'match = "Bash"')),
    ],
    ids=itertools.count(),
)
def test_check_does_not_warn_of_what_only_resembles_a_mistake(saved, text):
    assert shell.out("policy check --strict", saved(text)).endswith("The policy is valid.\n")


def test_a_broken_policy_is_one_line_that_names_the_place(saved, tmp_path):
    assert "profiles.default.max_cots is not a known key" in shell.error("policy check", saved(policy(max_cots=1)))
    assert "line 2" in shell.error("policy check", saved("\nmax_actions = \n"))
    assert "No such file" in shell.error("policy check", tmp_path / "none.toml")
    assert "Is a directory" in shell.error("policy check", tmp_path)


def test_explain_names_the_key_or_rule_behind_each_reason():
    shown = shell.out("policy explain", SUPPORT, "refund", "--arguments", '{"amount": "$600"}')
    assert re.search(r"Decision: +ask", shown)
    assert re.search(r"over_budget: .*\(by max_payout_usd\)\n +policy_rule: .*\(by tools\[4\].ask_above_usd\)", shown)
    for words in ("1, from support-leads", "a write in production", "$600.00", "tools[4]: match = refund"):
        assert words in shown


def test_a_home_folder_pattern_is_told_what_to_write(saved):
    assert '"/*/.ssh": ~ is not expanded' in shell.error("policy check", saved(policy(blocked="~/.ssh")))


def test_explain_describes_a_call_as_the_hook_does_and_hints_at_that():
    read = ("policy explain", CONFIG / "coding.toml", "Read", "--arguments")
    key = '{"file_path": "/home/a/.ssh/id"}'
    assert "--hook" in shell.run(*read, key).stderr
    assert [reason["code"] for reason in shell.json(*read, key, "--hook")["reasons"]] == ["blocked"]
    assert shell.json(*read, '{"file_path": "notes.txt"}', "--hook")["decision"] == "allow"
    assert "needs file_path" in shell.error("policy explain", CONFIG / "coding.toml", "Write", "--hook")
    for arguments in (
        "[1]",
        '"ab"',
        '{"file_path": 7}',
    ):
        assert "--arguments" in shell.error(*read, arguments, "--hook")


def test_explain_counts_the_tasks_own_recipients():
    reply = ("policy explain", SUPPORT, "send_reply", "--arguments", '{"to": "Dana <dana@shop.test>"}')
    assert shell.json(*reply)["decision"] == "ask"
    assert shell.json(*reply, "--task-recipient", "DANA@shop.test")["decision"] == "allow"


def test_explain_says_what_a_shadow_profile_would_have_done(saved):
    shown = shell.out("policy explain", saved(policy(shadow=True)), "mystery")
    assert re.search(r"Decision: +ask.*\nShadow: .*goes ahead.\nBecause: +unknown_tool", shown)


def test_explain_agrees_with_the_server(serve):
    text = policy(rules('match = "wipe"; blocked = true'), on_over_budget="stop", blocked="bad.test")
    server = serve(text)
    agent, seen = Api(server.url, server.key), set()
    for name, effect, destination, cost in itertools.product(
        ("wipe", "work"), (None, "read", "message"), (None, "prod.example.com", "bad.test", "new.test"), (None, "13")
    ):
        fields = {"effect": effect, "destination": destination, "max_cost_usd": cost}
        options = [f"--{field.replace('_', '-')}={value}" for field, value in fields.items() if value]
        explained = shell.json("policy explain", server.policy_path, name, *options)
        real = agent.ask(agent.open(), name, **fields)
        codes = real["card"]["reasons"] if "card" in real else [real["reason"]] if "reason" in real else []
        decision = "stop" if real["run"]["status"] == "stopped" else real["decision"].replace("pending", "ask")
        assert (explained["decision"], [cause["code"] for cause in explained["reasons"]]) == (decision, codes)
        seen.add(decision)
    assert seen == {"allow", "ask", "deny", "stop"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--profile sales", "give --profile one of support"),
        ("--arguments {amount:3}", "--arguments: JSON is malformed"),
        ("--effect delete", "effect must be 'read', 'write' or 'message'"),
        ("--max-cost-usd NaN", "max_cost_usd must be an amount of US dollars"),
        ("--destination 'a b'", "destination must be a host"),
    ],
)
def test_explain_refuses_bad_input_in_one_line(options, words):
    assert words in shell.error(f"policy explain {options}", SUPPORT, "refund")


@pytest.mark.parametrize("name", ["default", "coding", "support", "nightly"])
def test_example_prints_a_shipped_policy_and_names_them_all_after_a_wrong_name(name):
    assert shell.out("policy example", name.title()) == (CONFIG / f"{name}.toml").read_text()
    refused = shell.run("policy example", "sales")
    assert (refused.exit_code, name in refused.stderr) == (2, True)
