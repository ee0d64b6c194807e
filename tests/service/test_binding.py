"""An approval is bound to every field of its request. A new field fails here until it has two values, and is shown."""

import json

import pytest

from approvals.enforcer.requests import ActionRequest, Usage

UNBOUND = {"operation": ("first", "second"), "justification": ("Because", "Since")}
# For each field, the value that is approved and one that is not.
BOUND = {
    "name": ("deploy", "destroy"),
    "kind": ("tool", "poll"),
    "effect": ("write", "message"),
    "destination": ("a.example.com", "b.example.com"),
    "method": ("POST", "PUT"),
    "credential": ("deployer", "root"),
    "body_bytes": (1234, 4321),
    "environment": ("staging", "test"),
    "recipients": (["ann@example.com"], ["bob@example.com"]),
    "arguments": ({"size": 1, "token": "real-1"}, {"size": 1, "token": "real-2"}),
    "shell": ({"directory": "/src", "home": "/home/ann"}, {"directory": "/etc", "home": "/home/ann"}),
    "links": ({"/src/a": "b"}, {"/src/a": "c"}),
    "max_cost_usd": ("1.25", "2.50"),
    "payout_usd": ("3.25", "4.50"),
    "max_tokens": (777, 888),
    "model": ("gpt-4o", "gpt-4o-mini"),
    "usage": ({"input_tokens": 50}, {"input_tokens": 60}),
    "idempotency_token": ("one", "two"),
    "reflection": (True, False),
    "repeat": (True, False),
    "repeatable": (True, False),
}
APPROVED = {name: values[0] for name, values in (BOUND | UNBOUND).items()}
ASKS_ALWAYS = [{"match": "*", "ask": True}]


def test_every_field_of_a_request_is_listed_here():
    # Only the server states a connection, and a request whose justification follows files no card.
    assert set(ActionRequest.model_fields) == {*APPROVED, "connection", "justification_follows"}


@pytest.mark.parametrize("field", BOUND)
def test_an_approval_is_not_claimed_with_another_value_of(start, field):
    job = start(tools=ASKS_ALWAYS)
    job.approve(job.ask(**APPROVED))

    assert job.ask(**APPROVED | {field: BOUND[field][1]})["decision"] == "pending"
    assert job.gets(**APPROVED) == "allow"


def test_an_approval_is_bound_to_every_count_of_a_usage(start):
    job = start(tools=ASKS_ALWAYS, max_pending_cards=50, max_cost_usd=1000)
    counts = [name for name, field in Usage.model_fields.items() if field.annotation is int]
    usage = dict.fromkeys(counts, 10) | {"input_tokens": 1000, "output_tokens": 1000, "cache_write_tokens": 100}
    job.approve(job.ask(usage=usage))

    assert {job.ask(usage=usage | {name: usage[name] + 1})["decision"] for name in counts} == {"pending"}
    assert job.gets(usage=usage) == "allow"


def test_an_approval_is_claimed_under_another_spelling_and_reason(start):
    job = start(tools=ASKS_ALWAYS)
    job.approve(job.ask(**APPROVED))
    respelled = {"arguments": {"token": "real-1", "size": 1}, "destination": " A.example.com.", "max_cost_usd": "$1.25"}

    assert job.gets(**APPROVED | respelled | {"justification": "Since"}) == "allow"


def test_a_card_holds_every_bound_field(start):
    card = start(tools=ASKS_ALWAYS).ask(**APPROVED)["card"]
    shown = card["action"] | {"max_cost_usd": card["cost_impact"]["needs_usd"]}
    expected = {name: APPROVED[name] for name in BOUND} | {"arguments": {"size": 1, "token": "[masked]"}}

    assert json.dumps({name: shown.get(name) for name in BOUND}) == json.dumps(expected)
