"""The keyword arguments that pass straight to the HTTP API. The service validates them; None means left out."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any, TypedDict

Json = dict[str, Any]
Money = str | Decimal | int | float


class RunFields(TypedDict, total=False):
    task_id: str | None
    purpose: str | None
    process: str | None
    input_digest: str | None
    recipients: Collection[str] | None
    tags: Mapping[str, str] | None
    limits: Mapping[str, Any] | None


class ActionFields(TypedDict, total=False):
    kind: str | None
    effect: str | None
    destination: str | None
    method: str | None
    credential: str | None
    body_bytes: int | None
    environment: str | None
    recipients: Collection[str] | None
    arguments: Mapping[str, Any] | None
    links: Mapping[str, str] | None
    shell: Mapping[str, str] | None
    max_cost_usd: Money | None
    payout_usd: Money | None
    max_tokens: int | None
    model: str | None
    usage: Mapping[str, Any] | None
    operation: str | None
    idempotency_token: str | None
    reflection: bool | None
    repeat: bool | None
    repeatable: bool | None
    justification: str | None
    justification_follows: bool | None


class SettleFields(TypedDict, total=False):
    cost_usd: Money | None
    payout_usd: Money | None
    tokens: int | None
    model: str | None
    usage: Mapping[str, Any] | None
    reference: str | int | None
    remote_state: str | None
    status_code: int | None
    retry_after: float | None
    estimated: bool
    result_digest: str | None


def stated(fields: Mapping[str, Any]) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
