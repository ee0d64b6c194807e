"""Spans go to memory only."""

import subprocess
import sys

import pytest
import urllib3
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from approvals import Denied, Unavailable
from tests.cli.runner import Shell
from tests.fakes.models import FakeModels
from tests.web.visitor import signed_in

TRACE, OTHER = "4bf92f3577b34da6a3ce929d0e0e4736", "0af7651916cd43dd8448eb211c80319c"


@pytest.fixture
def spans(monkeypatch):
    """A process can set its provider only once, and other tests must not meet this one."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


def post(server, path, body, traceparent, **more):
    headers = {"Authorization": f"Bearer {server.key}", "traceparent": traceparent, **more}
    return urllib3.request("POST", server.url + path, json=body, headers=headers, retries=False).json()


def test_asks_and_waits_are_spans_of_the_trace_that_the_card_and_the_run_show(server, spans):
    client = server.client(retry_for=0, on_pending=lambda card: server.approver.deny(card, "Not for Pat"))
    with trace.get_tracer("job").start_as_current_span("job") as job, client.run() as run:
        run.ask("look_up", effect="read", arguments={"customer": "Pat"})
        with pytest.raises(Denied):
            run.ask("deploy", destination="ci.example.com", arguments={"customer": "Pat"})

    allowed, wait, denied, _ = (one for one in spans() if one.context.trace_id == job.get_span_context().trace_id)
    [card] = (card for card in server.approver.cards(None) if card["run_id"] == run.id)
    trace_id = f"{job.get_span_context().trace_id:032x}"
    assert [one.name for one in (allowed, wait, denied)] == ["approvals.ask", "approvals.wait", "approvals.ask"]
    assert (allowed.attributes["approvals.decision"], wait.parent.span_id) == ("allow", denied.context.span_id)
    outcome = {
        "approvals.run.id": run.id,
        "approvals.action.id": card["action_id"],
        "approvals.decision": "deny",
        "approvals.reason": "denied",
        "approvals.card.id": card["id"],
        "approvals.card.reasons": ("policy_rule",),
    }
    assert (dict(wait.attributes), dict(denied.attributes)) == (outcome, outcome | {"approvals.action.name": "deploy"})
    assert denied.status.is_ok
    assert "Pat" not in "".join(one.to_json() for one in spans())
    assert (card["trace_id"], run.data["trace_id"]) == (trace_id, trace_id)
    visitor = signed_in(server)
    assert all(trace_id in visitor.get(path).text for path in (f"/cards/{card['id']}", f"/runs/{run.id}"))
    shell = Shell.beside(server)
    assert all(trace_id in shell.out(line) for line in (f"cards show {card['id']}", f"runs show {run.id}"))


def test_an_outage_is_an_error_of_the_span(serve, spans):
    server = serve()
    run = server.client(retry_for=0).run()
    server.stop()
    with pytest.raises(Unavailable):
        run.ask("look_up")
    assert [(one.status.is_ok, one.attributes["error.type"]) for one in spans()] == [(False, "Unavailable")]


def test_a_request_in_another_trace_is_the_same_request(server):
    run = post(server, "/v1/runs", {}, f"00-{TRACE}-00f067aa0ba902b7-01")
    path, body = f"/v1/runs/{run['id']}/actions", {"name": "deploy"}
    cards = [
        post(server, path, body, f"00-{trace_id}-00f067aa0ba902b7-00", **{"Idempotency-Key": key})["card"]
        for trace_id, key in ((OTHER, "1"), (TRACE, "1"), (TRACE, "2"))
    ]
    assert (run["trace_id"], {(card["id"], card["trace_id"]) for card in cards}) == (TRACE, {(cards[0]["id"], OTHER)})
    server.approver.approve(cards[0])
    assert post(server, path, body, "")["decision"] == "allow"


def test_a_malformed_header_is_ignored(server):
    for header in ("<b>", f"00-{'0' * 32}-00f067aa0ba902b7-01", f"ff-{TRACE}-00f067aa0ba902b7-01", f"00-{TRACE}"):
        assert post(server, "/v1/runs", {}, header)["trace_id"] is None


def test_the_gateway_takes_the_trace_too(serve):
    with FakeModels() as models:
        settings = {"APPROVALS_GATEWAY_OPENAI_URL": models.openai_url, "APPROVALS_GATEWAY_OPENAI_KEY": models.api_key}
        server = serve(settings=settings)
        run = server.client().run(task_id="chat", limits={"max_cost_usd": "0.000001"})
        call = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}
        task = {"X-Approvals-Task": "chat", "X-Approvals-Wait": "0"}
        post(server, "/gateway/openai/v1/chat/completions", call, f"00-{TRACE}-00f067aa0ba902b7-01", **task)
    assert (run.refresh().data["trace_id"], server.approver.next_card()["trace_id"]) == (TRACE, TRACE)


def test_a_program_that_does_not_trace_loads_nothing_of_opentelemetry(server):
    job = f"""
import sys, approvals.cli.hook
approvals.Client({server.url!r}, {server.key!r}).run().ask("look_up", effect="read")
sys.exit("opentelemetry" in sys.modules)"""
    subprocess.run([sys.executable, "-c", job], check=True)
