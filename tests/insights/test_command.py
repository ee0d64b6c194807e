import csv
import io
import re
from calendar import monthrange
from decimal import Decimal

import pytest

from approvals.clock import to_datetime
from tests.cli.runner import Shell
from tests.commands import approvals
from tests.docs_examples import blocks
from tests.insights.month import finished

HOSTILE = [
    "=1+1",
    "+1",
    "-1",
    "@SUM(A1)",
    "\N{FULLWIDTH EQUALS SIGN}1",
    "a;=1",
    'a,"=1',
    'a; "=1',
    '"=1"',
    "a\n=1",
    "a\r=1",
    "a\t=1",
    "\u200b=1",
    "\x1b[2Jred",
]


@pytest.fixture
def shell(server):
    return Shell.beside(server)


def rows_of(text, delimiter=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))


def test_the_table_json_and_csv_show_the_one_report(server, agent, person, shell, tmp_path):
    for cost in ("0.10", "0.10", "1200.000000001"):
        finished(agent, cost, task_class="research")
    run = agent.open()
    agent.ask(run, max_cost_usd="0.0004")
    agent.ask(run, "never_priced")
    agent.ask(run, "deploy", effect="write", destination="prod.example.com")
    server.advance(90)
    server.approver.approve()

    table = re.sub(" +", " ", approvals("report", home=tmp_path, **shell.variables).stdout)
    for line in (
        "research 3 $1,200.20 $0.00 0 1 0",
        "(untagged) 1 $0.00 $0.0004 1 0 0",
        "research cost $0.10 $1,200.00 >999\N{MULTIPLICATION SIGN} heavy tail",
        "completed 3 100%",
        "production_write 1 100% 0% 1m 30s 1m 30s",
    ):
        assert line in table.splitlines()
    assert shell.json("report") == person.get("/v1/report")

    def records(line):
        return list(csv.DictReader(io.StringIO(shell.out(line))))

    for line in ("report --csv", "report --csv --groups 1", "report --csv spend"):
        assert sum(Decimal(record["total_usd"]) for record in records(line)) == Decimal("1200.200400001")
    assert [record["group"] for record in records("report --csv --groups 1")] == ["named", "others"]
    assert records("report --csv stops") == [
        {"group": "named", "task_class": "research", "stop_reason": "completed", "runs": "3"}
    ]
    assert records("report --csv CARDS --by profile")[0]["median_answer_ms"] == "90000"


def test_a_tag_cannot_become_a_formula_or_an_escape_sequence(agent, shell):
    for tag in [*HOSTILE, "plain-name, too"]:
        finished(agent, "1", tenant=tag)
    for table in ("summary", "spend", "stops"):
        text = shell.out("report --by tenant --csv", table)
        assert len(rows_of(text)) == len(HOSTILE) + 2
        assert "plain-name, too" in [row[1] for row in rows_of(text)]
        for delimiter in ",;\t":
            cells = [cell.lstrip(' "') for row in rows_of(text, delimiter) for cell in row]
            assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@", "\uff1d", "\u200b"))]
    assert "\x1b" not in shell.out("report --by tenant")


def test_nothing_to_report_and_bad_options_are_said_in_one_line(shell):
    assert shell.run("report").stderr.startswith("No such runs were created from ")
    assert len(rows_of(shell.out("report --csv"))) == 1
    assert "since must be a date" in shell.error("report --since soon")
    assert "either --json or --csv" in shell.error("report --json --csv")
    assert "other is not in the policy" in shell.error("policy suggest --profile other")


def test_the_manuals_commands_run_and_write_the_figures(server, agent, shell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    finished(agent, "1.25", team="care")
    finished(agent, "2", team="care")
    today = to_datetime(server.service.clock.now_ms())
    server.advance((monthrange(today.year, today.month)[1] - today.day + 1) * 24 * 3600)
    finished(agent, "4", team="care")
    for line in "".join(blocks("docs/insights.md", "sh")).splitlines():
        command, _, target = line.partition("#")[0].removeprefix("approvals ").partition(">")
        (tmp_path / (target.strip() or "out")).write_text(shell.out(command))
    [team], runs = (csv.DictReader((tmp_path / name).read_text().splitlines()) for name in ("teams.csv", "runs.csv"))
    assert (team["group"], team["team"], team["total_usd"]) == ("named", "care", "3.25")
    assert sorted(run["total_usd"] for run in runs) == ["1.25", "2.00"]
