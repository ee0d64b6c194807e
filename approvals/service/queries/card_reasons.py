"""Choosing cards by why they were filed. Reports tell a payout from a cost that is over budget."""

from typing import Annotated, Any

from pydantic import ValidatorFunctionWrapHandler, WrapValidator
from sqlalchemy import ColumnElement

from approvals.enforcer.codes import CARD_REASONS
from approvals.enforcer.policy.model import CardReasonField
from approvals.service.json_columns import inside
from approvals.store.tables.cards import Card

PAYOUT = "payout"
REPORTED_REASONS: dict[str, str] = {code: title for code, (title, _) in CARD_REASONS.items()} | {PAYOUT: "Payout"}

_PAYOUT_LIMITS = ("max_payout_usd", "daily_payout_usd")


def _or_payout(value: object, as_card_reason: ValidatorFunctionWrapHandler) -> Any:
    return PAYOUT if str(value).strip().lower() == PAYOUT else as_card_reason(value)


ReportedReason = Annotated[CardReasonField, WrapValidator(_or_payout, json_schema_input_type=str)]


def reported_reason(reason: str, source: str) -> str:
    return PAYOUT if reason == "over_budget" and source in _PAYOUT_LIMITS else reason


def has_reason(reason: str) -> ColumnElement[bool]:
    return _source(reason).is_not(None)


def has_reported_reason(reason: str) -> ColumnElement[bool]:
    is_payout = _source("over_budget").in_(_PAYOUT_LIMITS)
    return {PAYOUT: is_payout, "over_budget": ~is_payout}.get(reason, has_reason(reason))


def _source(reason: str) -> ColumnElement[str]:
    source: ColumnElement[str] = inside(Card.concerns, "sources", reason).as_string()
    return source
