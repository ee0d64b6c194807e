import re
import subprocess
import sys

import pytest

from approvals.testing import TestServer
from tests.commands import clean_environment
from tests.docs_examples import ROOT, blocks


@pytest.mark.parametrize(("answer", "last_line"), [(True, "Approved: deploying."), ("Not today", "Denied: Not today")])
def test_the_readmes_agent_is_held_once_under_the_shipped_policy(tmp_path, answer, last_line):
    with TestServer() as server, server.approver.answering(lambda card: answer) as cards:
        environment = clean_environment(tmp_path, APPROVALS_URL=server.url, APPROVALS_TOKEN=server.key)
        printed = subprocess.check_output([sys.executable, "-c", *blocks("README.md", "python")], env=environment)
    assert printed.decode().splitlines() == ["Routine work needs nobody.", last_line]
    assert [card["reasons"] for card in cards] == [["production_write", "new_destination"]]


def test_every_link_in_the_manual_leads_somewhere_and_every_page_is_listed():
    linked = {}
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]:
        for path, _, anchor in re.findall(r'(?:\]\(|src=")(?!https?:)([\w./-]*)(#([\w-]+))?[)"]', page.read_text()):
            target = (page.parent / path).resolve() if path else page
            linked.setdefault(page.name, set()).add(target)
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], page
    assert set(ROOT.resolve().glob("docs/*.md")) <= linked["README.md"]


def test_every_page_that_the_source_templates_and_config_name_exists():
    patterns = ("approvals/**/*.py", "approvals/**/*.toml", "notifiers/**/*.py", "templates/**/*.html", "config/*")
    text = "\n".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))
    named = set(re.findall(r"\b[a-z][a-z-]*\.md\b", text))
    assert {"commands.md", "operations.md", "slack.md"} <= named
    assert named <= {page.name for page in ROOT.glob("docs/*.md")}
