"""The generated types, and the manual's examples. `.ci/check-package` installs the packed client."""

import json
import subprocess
import tomllib

from tests.commands import clean_environment
from tests.docs_examples import ROOT, blocks
from tests.fakes.models import FakeModels, ToolCall
from tests.http import Api
from tests.policies import policy
from tests.typescript import schemas
from tests.typescript.node import PACKAGE, require_node
from tests.waiting import eventually

BY_HAND, WITH_AI_SDK = blocks("docs/typescript.md", "ts")
THE_READERS_OWN = """
const createBuild = async (signal) => ({ cost: "6.20", id: "b-1" });
const sendRefund = async (order, amount) => console.log("Refunded", amount);
"""


def test_the_types_are_those_of_the_openapi_document():
    require_node()
    assert schemas.GENERATED.read_text() == schemas.generate(), "The API has changed. Run: make types"


def test_it_has_the_products_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert json.loads((PACKAGE / "package.json").read_text())["version"] == version
    assert f"-{version}.tgz" in blocks("docs/typescript.md", "sh")[0]


def start(example, folder, server, **variables):
    environment = clean_environment(folder, APPROVALS_URL=server.url, APPROVALS_TOKEN=server.key, **variables)
    (folder / "example.js").write_text(THE_READERS_OWN + example)
    return subprocess.Popen(["node", "example.js"], cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)


def test_the_manuals_first_example_settles_its_build(compiled_typescript, server, person):
    with start(BY_HAND, compiled_typescript, server) as agent:
        assert agent.wait(60) == 0
    (run,) = person.get("/v1/runs")["items"]
    assert (run["stop_reason"], run["spend"]["settled_usd"]) == ("completed", "6.20")


def test_the_manuals_agent_refunds_once_and_goes_on_after_a_grant(project, serve):
    server = serve(policy(max_model_calls=1, max_payout_usd=50))
    person = Api(server.url, server.approver.token)
    with FakeModels(ToolCall("refund", {"order": "7", "amount": "12.50"})) as models:
        agent = start(WITH_AI_SDK, project, server, OPENAI_BASE_URL=models.openai_url, OPENAI_API_KEY=models.api_key)
        try:
            (stopped,) = eventually(lambda: [run for run in person.get("/v1/runs")["items"] if run["needs_grant"]])
            server.approver.grant(stopped["id"])
            assert (agent.communicate(timeout=60)[0], agent.returncode) == ("Refunded 12.50\n", 0)
        finally:
            agent.kill()
        assert "pay.example.com" in str(models.requests[-1].body["input"])
