import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from approvals.api.openapi import openapi_document
from approvals.resources import DEFAULT_POLICY
from tests.commands import clean_environment
from tests.docs_examples import blocks

PAGE = "docs/api.md"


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


@pytest.mark.parametrize("name", ["ActionRequest", "Settlement"])
def test_the_openapi_document_describes_every_field_that_the_page_leaves_to_it(name):
    fields = openapi_document()["components"]["schemas"][name]["properties"]

    assert [field for field, schema in fields.items() if not schema.get("description")] == []


def test_the_openapi_document_gives_each_fields_own_bounds_in_standard_keywords():
    document = openapi_document()
    uses = document["components"]["schemas"]["Standing"]["properties"]["max_uses"]["anyOf"][0]
    query = {each["name"]: each["schema"] for each in document["paths"]["/v1/cards"]["get"]["parameters"]}

    assert (uses["minimum"], uses["maximum"]) == (1, 10**12)
    assert (query["limit"]["minimum"], query["limit"]["maximum"]) == (1, 1000)
    assert re.findall(r'"(?:[gl][et]|m(?:in|ax)_length|multiple_of)":', json.dumps(document)) == []
