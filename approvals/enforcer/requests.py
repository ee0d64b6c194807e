"""What an agent says about an action, before and after it."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    StringConstraints,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from approvals.enforcer.arguments.people import recipient_texts
from approvals.enforcer.codes import Effect, Kind, Outcome
from approvals.enforcer.usage import Usage
from approvals.values.destinations import MAX_DESTINATION_LENGTH, Destination, parse_destination
from approvals.values.fields import AnyCase, Count, DurationMs, Input, Line, LowerName, Name, OneOrMany, Prose, Usd
from approvals.values.links import MAX_LINKS_LENGTH, MAX_PATH_LENGTH, tidy_path
from approvals.values.money import parse_usd
from approvals.values.recipients import MAX_RECIPIENTS, parse_recipients


def read_destination(value: object) -> Destination:
    if not isinstance(value, str) or len(value) > MAX_DESTINATION_LENGTH:
        raise ValueError(f"must be a text of at most {MAX_DESTINATION_LENGTH:,} characters")
    return parse_destination(value)


def _checked_links(links: dict[str, str]) -> dict[str, str]:
    if sum(len(link) + len(target) for link, target in links.items()) > MAX_LINKS_LENGTH:
        raise ValueError(f"must have at most {MAX_LINKS_LENGTH:,} characters in all")
    if not all(link.startswith("/") and target for link, target in links.items()):
        raise ValueError("must give each link's absolute path, with its target")
    return {tidy_path(link): target for link, target in links.items()}


def _max_cost(value: object) -> int | Literal["unbounded"]:
    return "unbounded" if isinstance(value, str) and value.strip().lower() == "unbounded" else parse_usd(value)


def _object_as_text(value: object) -> object:
    """A mail API's own {"email": ..., "name": ...} may be passed on as it is."""
    return ", ".join(recipient_texts(value)) or value if isinstance(value, dict) else value


_Recipient = Annotated[Line, BeforeValidator(_object_as_text, json_schema_input_type=str | dict[str, Any])]
DestinationField = Annotated[Destination, PlainValidator(read_destination, json_schema_input_type=str)]
RecipientsField = Annotated[
    list[_Recipient], Field(max_length=MAX_RECIPIENTS), OneOrMany, AfterValidator(parse_recipients)
]
MaxCost = Annotated[int | Literal["unbounded"], PlainValidator(_max_cost, json_schema_input_type=str | float)]
FolderPath = Annotated[str, StringConstraints(min_length=1, max_length=MAX_PATH_LENGTH)]
Method = Annotated[str, StringConstraints(strip_whitespace=True, to_upper=True, min_length=1, max_length=32)]


class ShellContext(Input):
    """Where the action's `command` argument runs, so that its paths can be resolved."""

    directory: FolderPath | None = None
    home: FolderPath | None = None


class ConnectionUse(Input):
    """What the server says of an action that it will carry out with a connection. No agent may state it."""

    name: LowerName
    # Of exactly what will be sent, where the arguments are only a reading of that.
    digest: Name | None = None
    # Why the arguments may not be all that the request says, in words that follow "The request".
    unreadable: Line | None = None


def _long_for_a_connection(value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    """A connection's call is named by its path, and rules must see the end of that."""
    return value if info.data.get("connection") and isinstance(value, str) else validate(value)


class ActionRequest(Input):
    # It comes first, since the name's limit depends on it.
    connection: SkipJsonSchema[ConnectionUse | None] = None
    name: Annotated[Name, WrapValidator(_long_for_a_connection)]
    kind: Annotated[Kind, AnyCase] = "tool"
    effect: Annotated[Effect, AnyCase] | None = None
    destination: DestinationField | None = None
    method: Method | None = None
    credential: Name | None = None
    body_bytes: Count | None = None
    environment: LowerName | None = None
    recipients: RecipientsField | None = None
    arguments: Any = None
    shell: ShellContext | None = None
    links: Annotated[dict[str, str], AfterValidator(_checked_links)] | None = None
    max_cost_usd: MaxCost | None = None
    payout_usd: Usd | None = None
    max_tokens: Count | None = None
    model: Name | None = None
    usage: Usage | None = None
    operation: Name | None = None
    idempotency_token: Name | None = None
    reflection: bool = False
    repeat: bool = False
    repeatable: bool = False
    justification: Prose | None = None
    justification_follows: bool = False


class Settlement(Input):
    outcome: Annotated[Outcome, AnyCase]
    cost_usd: Usd | None = None
    estimated: bool = False
    payout_usd: Usd | None = None
    tokens: Count | None = None
    model: Name | None = None
    usage: Usage | None = None
    reference: Line | None = None
    remote_state: LowerName | None = None
    status_code: Annotated[Count, Field(le=999)] | None = None
    retry_after: DurationMs | None = None
    result_digest: Name | None = None

    @model_validator(mode="after")
    def _nothing_done_costs_nothing(self) -> Self:
        if self.outcome == "not_executed" and (self.cost_usd or self.tokens or (self.usage and self.usage.total)):
            raise ValueError("outcome cannot be not_executed when cost_usd, tokens or usage were spent")
        if self.outcome == "not_executed" and self.payout_usd:
            raise ValueError("outcome cannot be not_executed when payout_usd was paid")
        return self
