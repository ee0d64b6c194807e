import json
import subprocess
import sys
from xml.etree import ElementTree

from tests.bench.figures import Figure, at_least, under
from tests.bench.servers import ROOT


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


def test_a_figure_is_judged_by_its_median():
    assert (
        Figure("Calls", [1, 9, 2], "times", at_least(3))
        .row()
        .endswith("(1.00 to 9.00) | at least 3 times | **missed** |")
    )
    assert Figure("Wake", [1, 9, 2], "ms", under(3)).verdict == "met"
