"""The generated types, and the manual's examples. `.ci/check-package` installs the packed client."""

import json
import re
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
"""
THE_READERS_TOOL = """
import { tool } from "ai";
import { z } from "zod";
const refund = tool({
  inputSchema: z.object({ order: z.string(), amount: z.string() }),
  execute: async ({ amount }) => console.log("Refunded", amount),
});
"""


def claims(types):
    """Each schema's fields, with each type or value that they may have."""
    schemas = re.findall(r"^ {8}(\w+): \{$(.*?)^ {8}\};", types, re.MULTILINE | re.DOTALL)
    return {
        (schema, field, word)
        for schema, body in schemas
        for field, kind in re.findall(r"^ {12}(\w+\??): (.*(?:\n {13}.*|\n {12}\W.*)*)", body, re.MULTILINE)
        for word in re.findall(r"\w+|\[\]", kind)
    }


def test_the_types_claim_nothing_that_the_openapi_document_does_not():
    """A new field or code breaks no client, so it may wait for the next `make types`."""
    require_node()
    written = claims(schemas.GENERATED.read_text())
    assert ("Decision", "decision", "allow") in written
    assert not written - claims(schemas.generate()), "The API has changed. Run: make types"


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


def test_leaving_the_fields_out_is_named_before_anything_is_asked(compiled_typescript, server, person):
    script = """
    import { Client } from "agent-budget-approvals-client";
    const [client, work, show] = [new Client(), () => {}, (error) => console.log(error.message.split("(")[0])];
    await client.run(work).catch(show);
    await client.run({}, async (run) => {
      await run.action("build", work).catch(show);
      await run.child("aide", work).catch(show);
    });
    """
    with start(script, compiled_typescript, server) as agent:
        assert re.findall(r"Call it as (.*)", agent.stdout.read()) == ["client.run", "run.action", "run.child"]
    (run,) = person.get("/v1/runs")["items"]
    assert person.get(f"/v1/runs/{run['id']}/actions")["items"] == []


def test_the_manuals_agent_refunds_once_and_goes_on_after_a_grant(project, serve):
    server = serve(policy(max_model_calls=1, max_payout_usd=50))
    person = Api(server.url, server.approver.token)
    with FakeModels(ToolCall("refund", {"order": "7", "amount": "12.50"})) as models:
        provider = {"OPENAI_BASE_URL": models.openai_url, "OPENAI_API_KEY": models.api_key}
        agent = start(THE_READERS_TOOL + WITH_AI_SDK, project, server, **provider)
        try:
            (stopped,) = eventually(lambda: [run for run in person.get("/v1/runs")["items"] if run["needs_grant"]])
            server.approver.grant(stopped["id"])
            assert (agent.communicate(timeout=60)[0], agent.returncode) == ("Refunded 12.50\n", 0)
        finally:
            agent.kill()
        assert "pay.example.com" in str(models.requests[-1].body["input"])
