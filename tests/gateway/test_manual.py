import pytest

from tests.cli.runner import Shell
from tests.docs_examples import blocks
from tests.fakes.models import FakeModels
from tests.gateway.gateway_setup import MESSAGES, RESPONSES, SDK_ERRORS, GatewaySetup
from tests.policies import policy

PAGE = "docs/gateway.md"


def test_the_example_runs_under_a_budget(setup, monkeypatch, capsys):
    monkeypatch.setenv("APPROVALS_URL", setup.server.url)
    monkeypatch.setenv("APPROVALS_TOKEN", setup.server.key)
    (example,) = blocks(PAGE, "python")
    exec(example, {})
    assert capsys.readouterr().out == "Done.\n"
    assert setup.agent.open(task_id="summary-1042")["spend"]["settled_usd"] == "0.0035"


def test_the_providers_are_added_and_the_local_one_is_free(serve):
    with FakeModels() as local:
        local.api_key, host = "", local.url.removeprefix("http://")
        server = serve(policy(blocks(PAGE, "toml")[0].replace("127.0.0.1:8080", host), connections=["local"]))
        for line in blocks(PAGE, "sh")[0].replace("127.0.0.1:8080", host).splitlines():
            Shell.beside(server).out(line.removeprefix("approvals ").partition(" <")[0], stdin="a-key\n")
        setup = GatewaySetup(server, local)
        assert setup.send("local/v1/chat/completions", {"model": "qwen3", "messages": []}).status == 200
        assert (setup.settled()["cost_usd"], setup.settled()["cost_basis"]) == ("0.00", "confirmed")


def test_the_rules_do_what_they_say(own_rig):
    setup = own_rig(blocks(PAGE, "toml")[1], settings={"APPROVALS_GATEWAY_WAIT": "0"})
    drawing = {"type": "image_generation"}
    assert setup.say(RESPONSES, tools=[drawing]) == "Done."
    with pytest.raises(SDK_ERRORS, match="unbounded_cost"):
        setup.say(RESPONSES, tools=[drawing], reasoning={"mode": "pro"})
    with pytest.raises(SDK_ERRORS, match="blocked"):
        setup.say(MESSAGES, model="test-opus")
