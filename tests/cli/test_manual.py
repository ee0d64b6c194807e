"""The pages on the commands, the policy and testing say what the product does."""

import re
import subprocess
import sys

from approvals.enforcer.explain import explain
from approvals.enforcer.policy.loading import parse_policy
from approvals.enforcer.policy.warnings import policy_warnings
from approvals.enforcer.requests import ActionRequest
from approvals.values.destinations import DestinationPatterns, parse_destination
from approvals.values.recipients import RecipientPatterns, parse_recipients
from tests.cli.runner import Shell
from tests.commands import clean_environment
from tests.docs_examples import ROOT, blocks, table_rows
from tests.policies import policy


def test_the_budgets_pages_commands_run(serve):
    server = serve(policy("\n".join(blocks("docs/budgets.md", "toml"))))
    shell = Shell.beside(server, APPROVALS_USER_TOKEN=server.add_person("fin@example.com", groups=["finance"]).token)
    said = [
        shell.out(line.removeprefix("approvals ")) for line in "".join(blocks("docs/budgets.md", "sh")).splitlines()
    ]
    assert "$0.00 of $2,500.00" in said[-1]


def test_the_shell_examples_run(server, monkeypatch):
    monkeypatch.chdir(ROOT)
    shell = Shell.beside(server, APPROVALS_USER_TOKEN="")
    examples = [block for page in ("cli", "policy", "commands") for block in blocks(f"docs/{page}.md", "sh")]
    for line in "".join(examples).splitlines():
        if exported := re.fullmatch(r"export (\w+)=\$\(approvals (.*)\)", line):
            shell.variables[exported[1]] = shell.out(exported[2]).strip()
        else:
            shell.out(line.removeprefix("approvals "))


def test_the_budgets_pages_example_has_no_warnings():
    assert policy_warnings(parse_policy(policy("\n".join(blocks("docs/budgets.md", "toml"))))) == []


def test_the_policy_references_patterns_match_as_it_says():
    examples = [[cell.strip("`") for cell in row] for row in table_rows("docs/policy.md", "Patterns")]
    assert examples
    for pattern, *texts in examples:
        if "@" in pattern or pattern.startswith("+"):
            matches = [*map(RecipientPatterns([pattern]).match, parse_recipients(texts))]
        else:
            matches = [DestinationPatterns([pattern]).admit(parse_destination(text)) for text in texts]
        assert matches == [True, False], pattern


def test_the_policy_references_example_has_no_warnings_and_asks_only_about_large_refunds():
    example = parse_policy("\n".join(blocks("docs/policy.md", "toml")))
    assert policy_warnings(example) == []
    for amount, reasons in ((3, []), (30, ["policy_rule"])):
        refund = ActionRequest(name="refund", arguments={"amount": amount})
        assert [cause.code for cause in explain(example, example.profiles["default"], refund, [], 0).causes] == reasons


def test_the_testing_guides_examples_pass(tmp_path):
    (tmp_path / "test_guide.py").write_text("\n\n".join(blocks("docs/testing.md", "python")))
    environment = clean_environment(tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    command = [sys.executable, "-m", "pytest", "-q"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
    assert "3 passed" in result.stdout
