import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from approvals.api.endpoints import ENDPOINTS
from approvals.resources import DEFAULT_POLICY
from tests.commands import clean_environment
from tests.docs_examples import blocks, code_in, table_rows

PAGE = "docs/api.md"
DECISIONS = ("`decision`", "`allow`", "`pending`", "`deny`")


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="curl or jq is not installed")
def test_the_walk_through_prints_what_the_page_says(serve, tmp_path):
    server, script = serve(DEFAULT_POLICY), "\n".join(blocks(PAGE, "sh"))
    environment = clean_environment(tmp_path, APPROVALS_URL=server.url, **server.environ)
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    printed = subprocess.check_output(["bash", "-euo", "pipefail", "-c", script], env=environment, text=True)

    assert printed.splitlines() == re.findall(r"^# (?!post )(.*)", script, re.MULTILINE)


def test_the_problem_document_on_the_page_is_a_real_one(agent):
    problem = agent.refused(f"/v1/runs/{agent.open()['id']}/actions", name="x", max_cost_usd=-1)

    # Python renamed this status in 3.13.
    assert problem | {"title": "Unprocessable Content"} == json.loads(blocks(PAGE, "json")[0])


def test_the_table_of_routes_has_the_served_routes_and_each_row_has_its_own_fields():
    rows = {row[0].strip("`"): row[2] for row in table_rows(PAGE, "Routes") if "/v1/" in row[0]}
    assert rows.keys() == {f"{each.method} {each.path}" for each in ENDPOINTS}
    for each in ENDPOINTS:
        cell = rows[f"{each.method} {each.path}"]
        if section := re.search(r"^\[.*?\]\(#(\w+)\)", cell):
            listed = code_in(row[0] for row in table_rows(PAGE, section[1].title()) if row[0] not in DECISIONS)
            assert listed == set(each.body.model_json_schema()["properties"]), each.path
        else:
            assert code_in([cell]) >= set(each.body.model_fields), each.path
