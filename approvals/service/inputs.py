"""What callers send to the verbs, whichever door it comes through."""

from collections.abc import Mapping
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, Field, PlainValidator, ValidationError

from approvals.enforcer.codes import CardStatus
from approvals.enforcer.policy.model import LimitsInput
from approvals.enforcer.requests import RecipientsField
from approvals.errors import Invalid
from approvals.values.durations import DAY_MS, parse_duration
from approvals.values.fields import (
    AnyCase,
    Count,
    Input,
    Line,
    LowerName,
    Name,
    Prose,
    Usd,
    describe_faults,
    field_faults,
)
from approvals.values.masking import mask_tokens
from approvals.values.tags import Tags

M = TypeVar("M", bound=Input)

MAX_SCREEN_ROWS = 200

# What a person writes is kept as it is, apart from a token of a known shape.
PersonsWords = AfterValidator(mask_tokens)


def parse(model: type[M], values: object) -> M:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise invalid(field_faults(error)) from None


def parse_form(model: type[M], values: Mapping[str, object]) -> M:
    """For what people type: a field left blank is a field left out."""
    filled = {
        name: value for name, value in values.items() if not isinstance(value, str | None) or (value or "").strip()
    }
    if unstorable := [name for name, value in filled.items() if isinstance(value, str) and "\0" in value]:
        raise invalid(dict.fromkeys(unstorable, "must not contain a NUL character"))
    return parse(model, filled)


def invalid(faults: dict[str, str]) -> Invalid:
    return Invalid("invalid_request", describe_faults(faults), fields=faults)


class NoInput(Input):
    pass


class Opening(Input):
    """`within` is a live run's id, and makes this a child of it."""

    within: Name | None = None
    profile: LowerName | None = None
    task_id: Name | None = None
    purpose: Line | None = None
    process: Name | None = None
    input_digest: Name | None = None
    recipients: RecipientsField | None = None
    tags: Tags | None = None
    limits: LimitsInput | None = None


class Finishing(Input):
    reason: Annotated[Literal["completed", "needs_help", "unhandled_error", "cancelled"], AnyCase] = "completed"
    note: Prose | None = None


class Denial(Input):
    comment: Annotated[Prose, Field(max_length=2000), PersonsWords] | None = None


def _length(value: object) -> int | Literal["run"]:
    if isinstance(value, str) and value.strip().lower() == "run":
        return "run"
    try:
        length_ms = parse_duration(value)
    except ValueError:
        raise ValueError('must be "run", or a duration such as "30m" or "1h"') from None
    if not 0 < length_ms <= DAY_MS:
        raise ValueError("must be more than zero, and at most a day")
    return length_ms


class Standing(Input):
    """`max_uses` and `max_usd` are beyond the card's own action. `max_usd` counts costs and payouts together."""

    length: Annotated[int | Literal["run"], PlainValidator(_length, json_schema_input_type=str | float)] = Field(
        alias="for"
    )
    max_uses: Annotated[Count, Field(ge=1)] | None = None
    max_usd: Usd | None = None


class Approval(Denial):
    add_usd: Usd | None = None
    add_tokens: Count | None = None
    remember: bool = False
    standing: Standing | None = None


class Grant(Input):
    """A limit that is left out takes the handoff's recommendation."""

    limits: LimitsInput | None = None
    reason: Annotated[Line, PersonsWords] | None = None


class Decline(Input):
    reason: Annotated[Line, PersonsWords] | None = None


class PageQuery(Input):
    cursor: Name | None = None
    limit: Annotated[Count, Field(ge=1, le=1000)] = 100


class ScreenQuery(PageQuery):
    """For a list on one of the pages."""

    limit: Annotated[Count, Field(ge=1, le=MAX_SCREEN_ROWS)] = 50


class CardQuery(PageQuery):
    """`ended` stands for every status but `pending`, and `all` is the same as none."""

    status: Annotated[Literal[CardStatus, "ended", "all"], AnyCase] | None = None
    run_id: Name | None = None
