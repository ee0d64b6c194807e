import re

import pytest

from tests.cli.runner import Shell
from tests.policies import policy

HOSTILE = "x\x1b]0;title\x07\x9b2J\r\nStatus: Approved\u202e"


@pytest.fixture
def shell(server):
    return Shell.beside(server)


def test_a_card_is_listed_shown_in_full_and_approved_with_more_budget(shell, agent):
    run = agent.open(purpose="Ship it")
    arguments = {"padding": "x" * 20_000, "then": "drop everything", "api_key": "hunter2hunter2"}
    build = {"destination": "builds.example.com", "max_cost_usd": "17", "arguments": arguments}
    card = agent.ask(run, "create_build", justification="Trust me", **build)["card"]

    assert [listed["id"] for listed in shell.json("cards")] == [card["id"]]
    assert re.search(rf"{card['id']} .* left +create_build +over_budget +\$17.00 +builds", shell.out("cards"))
    shown = shell.out("cards show", card["url"])
    for words in ("Over by $5.00", "builds.example.com", "0 of 40 actions", "drop everything", "Ship it", "[masked]"):
        assert words in shown
    assert re.search("The agent claims: +Trust me", shown)

    answer = shell.out("cards approve --add-usd '$1,200.50' --comment ''", f" {card['id']}\n")
    assert answer == "Approved by approver@example.com through the API, adding $1,200.50.\n"
    assert agent.ask(run, "create_build", **build)["decision"] == "allow"
    assert "Approved by approver@example.com" in shell.error("cards deny", card["id"])
    assert shell.json("cards") == []
    assert len(shell.json("cards --status ALL --run", run["id"])) == 1


def test_a_denials_comment_reaches_the_agent(shell, agent):
    run = agent.open()
    card = agent.ask(run, max_cost_usd="17")["card"]
    assert shell.json("cards deny --comment 'Too dear'", card["id"])["status"] == "denied"
    assert agent.ask(run, max_cost_usd="17")["comment"] == "Too dear"
    assert re.search(r"denied +\$17.00 asked for", shell.out("runs show", run["id"]))


def test_a_run_is_shown_cancelled_and_granted(shell, agent):
    run = agent.open(task_id="export-7")
    agent.settle(
        agent.ask(run, "submit", effect="write", destination="jobs.example.com", max_cost_usd="2"), reference="job-81"
    )
    agent.settle(agent.ask(run, "peek"))
    assert re.search(r"running +default +2/40 +~\$2.00 \+ 1 unpriced +0s +export-7", shell.out("runs"))
    assert re.search(
        r"submit +succeeded +\$2.00 estimated.*\n.*peek +succeeded +unpriced", shell.out("runs show", run["id"])
    )
    assert "has not stopped" in shell.error("runs grant", run["id"])

    assert shell.out("runs cancel", run["id"]) == "The run was cancelled.\n"
    assert "job-81" in shell.out("runs handoff", run["id"])
    recommended = shell.json("runs handoff", run["id"])["recommended"]["limits"]
    assert "0s of 1h 30m" in shell.out("runs grant --max-time '1h 30m' --max-actions 1,000 --reason Again", run["id"])

    successor = agent.open(task_id="export-7")
    assert successor["limits"] == recommended | {"max_time": 5400, "max_actions": 1000}
    assert shell.json("runs show", run["id"])["successor_id"] == successor["id"]
    assert [listed["id"] for listed in shell.json("runs --status running --task export-7")] == [successor["id"]]


def test_cancelling_a_stopped_run_says_that_it_changed_nothing(server, shell, agent):
    run = agent.open()
    server.advance(600)
    assert shell.out("runs cancel", run["id"]) == "It had already stopped. The run reached its deadline.\n"


def test_a_shadow_run_is_labelled_as_unenforced(serve):
    server = serve(policy(shadow=True))
    run = server.client().run()
    run.ask("build", effect="read", max_cost_usd="99")
    assert "unenforced" in Shell.beside(server).out("runs")
    assert "would have: over_budget" in Shell.beside(server).out("runs show", run.id)


def test_a_list_follows_pages_and_says_when_it_is_cut_short(shell, agent):
    opened = {agent.open()["id"] for _ in range(203)}
    assert {run["id"] for run in shell.json("runs --limit 500")} == opened
    cut = shell.run("runs --limit 201")
    assert (cut.stdout.count("run_"), "raise --limit" in cut.stderr) == (201, True)


def test_agent_text_is_inert_in_a_terminal(shell, agent):
    run = agent.open(task_id=HOSTILE, purpose=HOSTILE, process=HOSTILE, tags={"tenant": HOSTILE})
    agent.settle(
        agent.ask(run, HOSTILE, effect="write", destination="jobs.example.com", operation=HOSTILE), reference=HOSTILE
    )
    fields = {"arguments": {HOSTILE: HOSTILE}, "justification": HOSTILE, "recipients": [HOSTILE], "credential": HOSTILE}
    card = agent.ask(run, HOSTILE, **fields)["card"]
    outputs = [shell.out("cards"), shell.out("cards show", card["id"]), shell.out("cards --json")]
    agent.post(f"/v1/runs/{run['id']}/finish", reason="needs_help", note=HOSTILE)
    outputs += [shell.out("runs"), shell.out("runs show", run["id"]), shell.out("runs handoff", run["id"])]
    for output in outputs:
        assert "title" in output
        assert all(line.isprintable() and not line.startswith("Status: Approved") for line in output.split("\n"))


def test_bad_input_is_a_one_line_error_and_decides_nothing(server, shell, agent):
    run = agent.open()
    card = agent.ask(run, max_cost_usd="17")["card"]["id"]
    for line, words in {
        "cards show card_0": "no card with that id. If it was old, it may have been deleted",
        "cards show 'card_?\udcff#'": "no card with that id",
        "cards approve ''": "begins with card_",
        f"cards approve {run['id']}": "begins with card_",
        f"cards approve {card} --add-usd 1,50": "add_usd has an ambiguous comma",
        f"cards approve {card} --add-usd=-1": "add_usd must not be negative",
        f"cards approve {card} --comment '\udcff'": "",
        f"runs grant {run['id']} --max-time soon": "limits.max_time must be seconds",
        "runs --task '\udcff'": "not valid utf-8",
    }.items():
        assert words in shell.error(line), line
    assert "set APPROVALS_USER_TOKEN" in Shell.beside(server, APPROVALS_USER_TOKEN=" ").error("cards")
    assert "Only a person" in Shell.beside(server, APPROVALS_USER_TOKEN=server.key).error("cards approve", card)
    assert shell.json("cards show", card)["status"] == "pending"
    server.stop()
    assert server.url in shell.error("runs")


def test_an_action_is_found_in_its_run_and_resolved(shell, agent):
    run = agent.open()
    agent.settle(agent.ask(run, "pay", max_cost_usd=4), "unknown")
    action_id = re.search(r"pay +unknown .* (act_\w+)", shell.out("runs show", run["id"]))[1]

    shell.out("runs resolve", action_id, "Succeeded", "--cost-usd", "$2.50")
    assert re.search(r"succeeded \(resolved by approver@example.com\) +\$2.50 ", shell.out("runs show", run["id"]))
    assert "an action's id begins with act_" in shell.run("runs resolve", run["id"], "succeeded").stderr
