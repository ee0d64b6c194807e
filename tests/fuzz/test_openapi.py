"""Schemathesis, on the document that the server publishes: no 5xx, and every reply as the document describes it."""

from collections import Counter
from contextlib import suppress
from random import Random

import pytest

from approvals.values.durations import parse_duration
from tests.connections.ssh_server import add_unlisted_ssh
from tests.fuzz.mutations import SCALE, SEED, unless_it_hangs
from tests.http import Api
from tests.policies import budget, policy

pytestmark = unless_it_hangs

CHECKS = ("not_a_server_error", "status_code_conformance", "content_type_conformance", "response_schema_conformance")


class ValidInputs:
    """Gives most cases the right kind of token and the id of something in the right state."""

    def __init__(self, server):
        self._server, self._agent, self._dice = server, Api(server.url, server.key), Random(SEED)
        self._ids = {}

    def prepare(self, case):
        tokens = [self._server.key, self._server.approver.token]
        # Each description begins with whom the operation is for.
        audience = case.operation.definition.raw["description"].partition(":")[0]
        is_open = audience == "Anyone" or self._dice.random() < 0.1
        token = self._dice.choice(tokens) if is_open else tokens[not audience.startswith("Agent")]
        case.headers = {**(case.headers or {}), "Authorization": f"Bearer {token}"}
        if "{id}" in case.path and self._dice.random() < 0.9:
            self._ids[case.path] = self._ids.get(case.path) or self._new_id(case.path)
            case.path_parameters = {"id": self._ids[case.path]}
        # Chance seldom makes a top-up that fits its budget.
        if case.path.endswith("/top-up") and isinstance(case.body, dict) and self._dice.random() < 0.5:
            case.body = {"add_usd": 1, "reason": case.body.get("reason")}
        if case.path.endswith("/replays") and isinstance(case.body, dict) and self._dice.random() < 0.5:
            case.body = {"policy": policy(), "task_class": "none"}
        if case.path.endswith("/ssh") and isinstance(case.body, dict):
            case.body["connection"] = "web1"
        # To wait for a minute when asked to is no hang.
        with suppress(ValueError, TypeError, KeyError):
            if 0 < parse_duration(case.query["wait"]) <= 60_000:
                case.query["wait"] = "1ms"

    def use_up(self, path):
        self._ids.pop(path, None)

    def _new_id(self, path):
        if path.startswith("/v1/policy/replays"):
            return Api(self._server.url, self._server.approver.token).post("/v1/policy/replays", policy=policy())["id"]
        run = self._agent.open()
        allowed = self._agent.ask(run, max_cost_usd="1")
        pending = self._agent.ask(run, "deploy", effect="write", environment="production")
        if path.endswith(("/handoff", "/grant", "/decline")):
            self._agent.post(f"/v1/runs/{run['id']}/finish", reason="needs_help")
        if path.startswith("/v1/standing"):
            return self._server.approver.approve(pending["card"], standing={"for": "run"})["standing"]["id"]
        if path.startswith("/v1/budgets"):
            return "everyone"
        if path.startswith("/v1/actions"):
            return (allowed if path.endswith("/settle") else pending)["action_id"]
        return (pending["card"] if path.startswith("/v1/cards") else run)["id"]


def configuration():
    # Boundary values are the same on every run, and too many for the short form.
    phases = {"examples": False, "coverage": SCALE > 1, "fuzzing": True, "stateful": False}
    return {
        "seed": SEED,
        "request-timeout": 60,
        "generation": {"mode": "all", "max-examples": 15 * SCALE, "database": "none"},
        "phases": {name: {"enabled": enabled} for name, enabled in phases.items()},
        "checks": {"enabled": False} | {name: {"enabled": True} for name in CHECKS},
        "suppress-health-check": ["all"],
    }


@pytest.mark.parametrize("database", ["sqlite", "postgresql"] if SCALE > 1 else ["sqlite"], indirect=True)
def test_every_operation_answers_generated_requests_as_its_document_says(serve, tmp_path, monkeypatch, request):
    # Slow to load, so not while the other tests are collected.
    import schemathesis
    from schemathesis.engine import events, from_schema

    monkeypatch.chdir(tmp_path)
    server = serve(
        policy(
            budget("everyone", per=None, max_cost_usd=10**8), daily_runs=10**9, max_tokens=10**6, task_recipients=True
        )
    )
    add_unlisted_ssh(server)
    valid_inputs, sent, succeeded = ValidInputs(server), Counter(), Counter()
    config = schemathesis.Config.from_dict(configuration())
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json", config=config)

    def before_call(context, case, kwargs):
        valid_inputs.prepare(case)

    def after_call(context, case, response):
        sent[case.operation.label] += 1
        if response.status_code < 300:
            succeeded[case.operation.label] += 1
            if case.method == "POST" and "{id}" in case.path:
                valid_inputs.use_up(case.path)

    request.addfinalizer(schemathesis.hooks.unregister_all)
    schemathesis.hook(before_call), schemathesis.hook(after_call)
    faults = []
    for event in from_schema(schema).execute():
        if isinstance(event, events.NonFatalError | events.FatalError):
            faults.append(repr(getattr(event, "value", None) or event.exception))
        elif isinstance(event, events.ScenarioFinished):
            checks = (check for checks in event.recorder.checks.values() for check in checks)
            faults += [f"{info.failure}\n{info.code_sample}" for check in checks if (info := check.failure_info)]
    print(f"{sent.total():,} requests, of which {succeeded.total():,} succeeded")
    assert faults == []
    assert succeeded.keys() == {result.ok().label for result in schema.get_all_operations()}
