"""Each guide, followed as it is written."""

import re

import pytest

from tests.cli.hook_host import CLAUDE
from tests.fakes.models import FakeModels, ToolCall
from tests.guides.reader import Reader, steps


@pytest.fixture
def reader(tmp_path):
    with Reader(tmp_path) as reader:
        yield reader


def test_the_coding_agent_commits_freely_and_pushes_only_once_approved(reader):
    make_project, explain, serve, install, prompt, look = steps("coding-agent")
    (reader.programs / "claude").symlink_to(CLAUDE)
    (reader.home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")
    first = reader.terminal()
    first.run(make_project)
    assert f'write = ["{reader.folder}/project",' in reader.read("policy.toml")
    assert "publishes" in first.run(explain).lower()
    reader.serve(serve)

    models = reader.enter_context(FakeModels())
    models.script(
        ToolCall("Write", {"file_path": str(reader.folder / "project/hello.txt"), "content": "Hello"}),
        ToolCall("Bash", {"command": "git add hello.txt && git commit -m 'Say hello'"}),
        ToolCall("Bash", {"command": "git push origin HEAD"}),
    )
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
    second = reader.terminal(ANTHROPIC_BASE_URL=models.url, ANTHROPIC_API_KEY=models.api_key, **quiet)
    second.run(install)
    second.begin(prompt)
    card = reader.next_card()
    assert "git push" in reader.browser.text(card)
    assert "Say hello" in first.run("cd project && git log --oneline")
    assert first.run(look) == ""

    reader.choose(card, "Approve")
    second.finish()
    assert "Say hello" in second.run(look)
    assert reader.ended_cards() == [card]
    assert not (reader.home / ".claude/settings.json").exists()


def test_the_support_agent_pays_the_edited_refund_once_and_never_writes_to_the_outsider(reader):
    policy, serve, agent, run, printed, run_again = steps("support-agent")
    reader.save("policy.toml", policy)
    reader.serve(serve)
    reader.save("agent.py", agent)
    terminal = reader.terminal()
    terminal.begin(run)
    refund = terminal.expect(r"'refund': (\S+)")
    assert reader.read("refunds.txt") == "postage 4\n"

    (edit,) = [link for link in reader.links(refund, "/cards/") if "answer=edit" in link]
    amount = re.search(r'<input(?=[^>]*value="300")[^>]* name="([^"]+)"', reader.browser.get(edit).text)[1]
    reader.choose(edit, "Approve with changes", **{amount: "50"})
    reader.choose(terminal.expect(r"'send_reply': (\S+)"), "Deny", comment="Not our customer")
    said = terminal.finish().splitlines()
    assert [line for line in said if line.startswith(("To ", "Denied"))] == printed.splitlines()

    stop, *refunds = terminal.run(run_again).splitlines()
    assert ("finished" in stop, refunds) == (True, ["postage 4", "mixer 50"]), stop
    assert "needs a new task id" in stop
    assert len(reader.ended_cards()) == 2


def test_the_nightly_job_stops_at_its_budget_and_skips_its_finished_work_after_a_grant(reader):
    policy, serve, job, run, pick_up, look = steps("nightly-job")
    reader.save("policy.toml", policy)
    reader.serve(serve)
    reader.save("job.sh", job)
    terminal = reader.terminal()
    assert "too little money left" in terminal.run(run, status=125)
    assert terminal.run(pick_up) == ""
    assert reader.read("exports.txt") == "north\nsouth\n"

    (needing_a_grant,) = reader.links("/", "/runs?status=needs_grant")
    (stopped,) = reader.links(needing_a_grant, "/runs/run_")
    reader.choose(stopped, "Grant a fresh run")
    terminal.begin(pick_up)
    card = terminal.expect(r"Waiting for (\S+)")
    assert re.findall(r'already done the operation "(\w+)"', terminal.seen) == ["north", "south"]
    assert "Unknown tool" not in reader.browser.text(card)
    assert not (reader.folder / "published.txt").exists()

    reader.choose(card, "Approve")
    terminal.finish()
    assert terminal.run(look) == "north\nsouth\nwest\n"
    assert len(reader.ended_cards()) == 1
