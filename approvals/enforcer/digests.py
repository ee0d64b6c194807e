"""What an approval is bound to: every field of a request, but for those that are named here as unbound.

Digests are stored and cannot be worked out again, so a request's digest must never change. The fields of the first
format have fixed places. Any later field follows by name, and only where a request states it.
"""

import json
from collections.abc import Collection
from typing import Any

import msgspec
from pydantic import BaseModel

from approvals.enforcer.requests import ActionRequest, Settlement
from approvals.values.destinations import Destination
from approvals.values.money import format_usd, parse_usd

# Each run keeps the version under which its task began, which says how that task's history is found.
# Under version 1, two writes were identical only if their whole digests were. Version 2 has `identity_of`.
DIGEST_VERSION = 2

# They say which attempt this is and why, and not what would be done.
UNBOUND = ("operation", "justification", "justification_follows")

_CALL = ("name", "destination", "recipients", "arguments")
_TERMS = (
    *("kind", "effect", "method", "credential", "body_bytes", "environment", "max_cost_usd", "max_tokens", "model"),
    *("usage", "idempotency_token", "reflection"),
)
_PLACED = frozenset((*UNBOUND, *_CALL, *_TERMS, "repeat"))
_USAGE = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens")
_SETTLEMENT = (
    *("outcome", "cost_usd", "estimated", "tokens", "model", "usage", "reference", "remote_state", "status_code"),
    *("retry_after", "result_digest"),
)


def call_of(request: ActionRequest) -> list[Any]:
    """The part that stays the same when an agent repeats itself."""
    place = request.destination and request.destination.text
    return [request.name, place, sorted(request.recipients or ()), request.arguments]


def identity_of(request: ActionRequest, amount_names: Collection[str]) -> list[Any]:
    """What makes two writes the same piece of work. Bounds and tokens change between attempts.

    A model that repeats itself may write 4 and then 4.0, or "$4.00" in an argument that a rule reads as a payout.
    """
    *place, arguments = call_of(request)
    keys = {name.rpartition(".")[2].lower() for name in amount_names}

    def with_amounts(fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {key: _amount(value) for key, value in fields.items() if key.lower() in keys}

    plain = json.loads(msgspec.json.encode(arguments), parse_float=_number, object_hook=with_amounts if keys else None)
    return [*place, plain, request.method, request.environment, request.payout_usd]


def _number(written: str) -> float:
    number = float(written)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _amount(value: Any) -> Any:
    try:
        return _number(format_usd(parse_usd(value)))
    except ValueError:
        return value


def terms_of(request: ActionRequest) -> list[Any]:
    """Every other bound field, but for `repeat`, which `question_suffix` binds."""
    fields = vars(request) | {"usage": request.usage and _fields(request.usage, _USAGE)}
    terms = [fields[name] for name in _TERMS]
    later = stated_fields(request, _PLACED)
    return [*terms, later] if later else terms


def question_suffix(request: ActionRequest) -> str:
    """`repeat` makes it another question for a person, about the same write."""
    return "r" * request.repeat


def settlement_terms(settlement: Settlement) -> dict[str, Any]:
    return _fields(settlement, _SETTLEMENT) | {"usage": settlement.usage and _fields(settlement.usage, _USAGE)}


def _fields(model: BaseModel, first_format: Collection[str]) -> dict[str, Any]:
    values = vars(model)
    return {name: values[name] for name in first_format} | stated_fields(model, first_format)


def stated_fields(model: BaseModel, apart_from: Collection[str] = ()) -> dict[str, Any]:
    """The fields that differ from their defaults, as JSON values."""
    if not (names := model.__pydantic_fields_set__.difference(apart_from)):
        return {}
    values, declared = vars(model), type(model).__pydantic_fields__
    return {
        name: _plain(values[name])
        for name in names
        if values[name] != declared[name].get_default(call_default_factory=True)
    }


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return stated_fields(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return value.text if isinstance(value, Destination) else value
