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
    DescribedInput,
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


class Opening(DescribedInput):
    within: Name | None = None
    """A live run's id, which makes this a child of it. A child takes only `process`, `purpose` and `limits`."""
    profile: LowerName | None = None
    """By default, `default`."""
    task_id: Name | None = None
    """Names the work, so that starting again meets the same budget."""
    purpose: Line | None = None
    """What approvers are told that the run is for."""
    process: Name | None = None
    """Names the program that asks, or the child run."""
    input_digest: Name | None = None
    """A hash of the task's input. Reopening with another asks a person, as `input_changed`."""
    recipients: RecipientsField | None = None
    """Whom the task is for, if the profile has `task_recipients`."""
    tags: Tags | None = None
    limits: LimitsInput | None = None
    """They may only lower the profile's."""


class Finishing(DescribedInput):
    reason: Annotated[Literal["completed", "needs_help", "unhandled_error", "cancelled"], AnyCase] = "completed"
    note: Prose | None = None
    unless_waiting: bool = False
    """Leaves the run as it is while it has `waiting_actions`, whose cards finishing would cancel, or held ones."""


class Denial(DescribedInput):
    comment: Annotated[Prose, Field(max_length=2000), PersonsWords] | None = None
    """It reaches the agent."""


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


class Standing(DescribedInput):
    """`max_uses` and `max_usd` are beyond the card's own action. `max_usd` counts costs and payouts together."""

    length: Annotated[int | Literal["run"], PlainValidator(_length, json_schema_input_type=str | float)] = Field(
        alias="for"
    )
    """`"run"`, or a duration of at most a day."""
    max_uses: Annotated[Count, Field(ge=1)] | None = None
    max_usd: Usd | None = None


class Approval(Denial):
    add_usd: Usd | None = None
    """Also raises the limit that the card's `adds_to` names. On a card about a shared budget that is not `over_budget`
    too, it is a top-up, and needs a `comment`."""
    add_tokens: Count | None = None
    """Also raises the run's limit on tokens."""
    remember: bool = False
    """Stops asking about this recipient or tool."""
    standing: Standing | None = None
    """Also allows actions like it for a while. It cannot be sent with `arguments`. A covered action gets `allow`, and
    its `standing_id` names the approval."""


class Grant(Input):
    """A limit that is left out takes the handoff's recommendation."""

    limits: LimitsInput | None = None
    reason: Annotated[Line, PersonsWords] | None = None


class Decline(Input):
    reason: Annotated[Line, PersonsWords] | None = None


class PageQuery(Input):
    cursor: Name | None = Field(default=None, description="The last page's `next_cursor`. Go on until that is null.")
    limit: Annotated[Count, Field(ge=1, le=1000)] = 100


class ScreenQuery(PageQuery):
    """For a list on one of the pages."""

    limit: Annotated[Count, Field(ge=1, le=MAX_SCREEN_ROWS)] = 50


class CardQuery(PageQuery):
    """`ended` stands for every status but `pending`, and `all` is the same as none."""

    status: Annotated[Literal[CardStatus, "ended", "all"], AnyCase] | None = None
    run_id: Name | None = None
