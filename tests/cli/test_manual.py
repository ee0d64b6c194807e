"""The pages on the commands, the policy and testing say what the product does."""

import re
import subprocess
import sys
import tomllib

import click
import pytest

from approvals.cli import COMMANDS, main
from approvals.enforcer.codes import CARD_REASONS, DENIALS, STOP_REASONS
from approvals.enforcer.policy.budgets import Budget
from approvals.enforcer.policy.loading import parse_policy
from approvals.enforcer.policy.model import Policy, Price, Profile, ToolRule
from approvals.enforcer.policy.warnings import policy_warnings
from approvals.settings import Settings
from approvals.values.destinations import DestinationPatterns, parse_destination
from approvals.values.recipients import RecipientPatterns, parse_recipients
from tests.cli.runner import Shell
from tests.commands import clean_environment
from tests.docs_examples import ROOT, blocks
from tests.policies import policy

DESCRIBED_IN_FULL = ("serve", "demo", "keys", "users", "cards", "standing", "runs", "budgets", "policy", "secret")


def rows(page, heading):
    """The cells of each table row that begins with code, under a second-level heading."""
    section = (ROOT / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in section.splitlines() if line[:3] == "| `"]


def test_the_command_reference_lists_every_command_and_only_real_options():
    real = dict.fromkeys(COMMANDS)
    for name in DESCRIBED_IN_FULL:
        real[name] = command = main.get_command(click.Context(main), name)
        if isinstance(command, click.Group):
            del real[name]
            real |= {f"{name} {verb}": inner for verb, inner in command.commands.items()}
    listed = dict(re.findall(r"^\| `([a-z -]+?)[A-Z ]*` \|(.*)", (ROOT / "docs/cli.md").read_text(), re.MULTILINE))
    assert set(listed) == set(real)
    for name, command in real.items():
        if command:
            options = {option for parameter in command.params for option in parameter.opts}
            assert set(re.findall(r"--[a-z-]+", listed[name])) <= options, name


def test_the_command_reference_lists_exactly_the_core_settings():
    listed = {row[0] for row in rows("docs/cli.md", "Settings")}
    of_the_client = {"APPROVALS_URL", "APPROVALS_TOKEN", "APPROVALS_USER_TOKEN"}
    assert listed - of_the_client == set(Settings.variables().values())


def test_the_budgets_pages_commands_run(serve):
    server = serve(policy("\n".join(blocks("docs/budgets.md", "toml"))))
    shell = Shell.beside(server, APPROVALS_USER_TOKEN=server.add_person("fin@example.com", groups=["finance"]).token)
    said = [
        shell.out(line.removeprefix("approvals ")) for line in "".join(blocks("docs/budgets.md", "sh")).splitlines()
    ]
    assert "$0.00 of $2,500.00" in said[2]


def test_the_shell_examples_run(server, monkeypatch):
    monkeypatch.chdir(ROOT)
    shell = Shell.beside(server, APPROVALS_USER_TOKEN="")
    for line in "".join(blocks("docs/cli.md", "sh") + blocks("docs/policy.md", "sh")).splitlines():
        if exported := re.fullmatch(r"export (\w+)=\$\(approvals (.*)\)", line):
            shell.variables[exported[1]] = shell.out(exported[2]).strip()
        else:
            shell.out(line.removeprefix("approvals "))


@pytest.mark.parametrize(
    ("heading", "model"),
    [("Top level", Policy), ("Profile keys", Profile), ("Tool rules", ToolRule), ("Prices", Price)],
)
def test_the_policy_reference_lists_every_key_with_its_default(heading, model):
    listed = {key: default for key, default, _ in rows("docs/policy.md", heading)}
    assert set(listed) == set(model.model_fields)
    required = {"profiles": tomllib.loads(policy())["profiles"], "match": "a"}
    least = {key: required.get(key, 1) for key, default in listed.items() if default == "required"}
    assert set(least) == {key for key, field in model.model_fields.items() if field.is_required()}
    bare = model.model_validate(least)
    for key in listed.keys() - least.keys():
        if listed[key] == "none":
            assert getattr(bare, key) in (None, {}), key
        else:
            stated = model.model_validate(least | tomllib.loads(f"{key} = {listed[key]}"))
            ours, theirs = (getattr(value, "patterns", value) for value in (getattr(stated, key), getattr(bare, key)))
            assert ours == theirs, key


def test_the_budgets_page_lists_every_key_and_its_example_has_no_warnings():
    assert {row[0] for row in rows("docs/budgets.md", "Keys")} == set(Budget.model_fields)
    assert policy_warnings(parse_policy(policy("\n".join(blocks("docs/budgets.md", "toml"))))) == []


@pytest.mark.parametrize(
    ("heading", "codes"), [("Card reasons", CARD_REASONS), ("Denials", DENIALS), ("Stop reasons", STOP_REASONS)]
)
def test_the_policy_reference_lists_every_code(heading, codes):
    assert {code for code, _ in rows("docs/policy.md", heading)} == set(codes)


def test_the_policy_references_patterns_match_as_it_says():
    examples = rows("docs/policy.md", "Patterns")
    for pattern, inside, outside in examples[:5]:
        assert [DestinationPatterns([pattern]).admit(parse_destination(text)) for text in (inside, outside)] == [
            True,
            False,
        ]
    for pattern, inside, outside in examples[5:]:
        assert list(map(RecipientPatterns([pattern]).match, parse_recipients([inside, outside]))) == [True, False]


def test_the_policy_references_examples_make_a_policy_without_warnings():
    assert policy_warnings(parse_policy("\n".join(blocks("docs/policy.md", "toml")))) == []


def test_the_testing_guides_examples_pass(tmp_path):
    (tmp_path / "test_guide.py").write_text("\n\n".join(blocks("docs/testing.md", "python")))
    environment = clean_environment(tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    command = [sys.executable, "-m", "pytest", "-q"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
    assert "3 passed" in result.stdout
