import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import uvloop

from tests.bench.figures import Figure, at_least, under
from tests.bench.plan import Plan
from tests.bench.servers import ROOT
from tests.bench.wire import WrongAnswer


def test_a_quick_run_without_the_peers_reports_our_figures_and_no_ratio(tmp_path):
    options = ["--quick", "--peers", tmp_path, "--json", tmp_path / "out.json", "--chart", tmp_path / "out.svg"]
    command = [sys.executable, "-m", "tests.bench", "cycles", *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr
    assert (
        "| Our cycles against LangGraph's | the peer is not installed | at least 2 times | not measured |"
        in done.stdout
    )
    ours, *others = json.loads((tmp_path / "out.json").read_text())["scenarios"]["cycles"]
    assert ours["value"] > 0
    assert {figure["value"] for figure in others} == {None}
    assert len(ElementTree.parse(tmp_path / "out.svg").findall("{*}rect")) == 1


def test_totals_that_differ_by_a_billionth_of_a_dollar_fail_the_scenario(tmp_path):
    async def miscount():
        async with Plan(tmp_path, None, quick=True).server() as server:
            server.site.told.add(cost=1)

    with pytest.raises(WrongAnswer, match="the store's totals"):
        uvloop.run(miscount())


def test_a_figure_is_judged_by_its_median():
    assert (
        Figure("Calls", [1, 9, 2], "times", at_least(3))
        .row()
        .endswith("(1.00 to 9.00) | at least 3 times | **missed** |")
    )
    assert Figure("Wake", [1, 9, 2], "ms", under(3)).verdict == "met"
