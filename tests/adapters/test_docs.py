import asyncio

import pytest
from agents import set_tracing_disabled
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from tests.adapters.agent_setup import Desk, desk_policy
from tests.adapters.test_claude_agent import ThroughGateway, clean_environment  # noqa: F401
from tests.docs_examples import blocks
from tests.fakes.models import FakeModels, ToolCall
from tests.http import Api

set_tracing_disabled(True)  # The SDK reads its variable only once, perhaps in some other test.
*EXAMPLES, OPTIONS = blocks("docs/frameworks.md", "python")


@pytest.fixture
def own_event_loop():
    """The frameworks' `run_sync` would otherwise leave theirs to the next test."""
    with asyncio.Runner() as runner:
        runner.get_loop()
        yield


@pytest.mark.usefixtures("own_event_loop")
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.split("adapters.")[1].split()[0])
def test_each_example_puts_its_calls_under_a_run(example, serve, monkeypatch, tmp_path):
    steps = [ToolCall("refund", {"order": 7, "amount": "1"})] if "look_up" in example else []
    steps += [ToolCall("Bash", {"command": "date"})] if "Bash" in example else []
    with FakeModels(*steps) as models:
        server = serve(desk_policy(), settings=ThroughGateway().settings(models))
        monkeypatch.chdir(tmp_path)
        for name, value in {
            "APPROVALS_URL": server.url,
            "APPROVALS_TOKEN": server.key,
            "OPENAI_BASE_URL": models.openai_url,
            "OPENAI_API_KEY": models.api_key,
        }.items():
            monkeypatch.setenv(name, value)
        exec(example, {tool.__name__: tool for tool in Desk().tools()})

    [run] = Api(server.url, server.key).get("/v1/runs")["items"]
    assert (run["used"]["tool_calls"], run["used"]["model_calls"]) == (len(steps), len(steps) + 1)
    assert (run["stop_reason"], run["used"]["tokens"]) == ("completed", 1100 * (len(steps) + 1))


def test_the_declarations_example_describes_a_tool_and_a_model_that_the_policy_does_not_know(server):
    exec(OPTIONS, names := {})
    client = server.client(on_pending=server.approver.approve)
    with FakeModels(ToolCall("refund", {"order": 7, "amount": "3"})) as models, client.run() as run:
        model = ChatOpenAI(model="my-local-model", base_url=models.openai_url, api_key=models.api_key)
        create_agent(model, Desk().tools(), middleware=[names["gate"]]).invoke({"messages": "Refund order 7"})
    assert (run.data["spend"]["settled_usd"], run.data["spend"]["payout_usd"]) == ("0.00", "3.00")
