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
from approvals.values.fields import (
    AnyCase,
    Count,
    DescribedInput,
    DurationMs,
    Input,
    Line,
    LowerName,
    Name,
    OneOrMany,
    Prose,
    Usd,
)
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


class ActionRequest(DescribedInput):
    # It comes first, since the name's limit depends on it.
    connection: SkipJsonSchema[ConnectionUse | None] = None
    name: Annotated[Name, WrapValidator(_long_for_a_connection)]
    """The tool's name, which the policy's rules match."""
    kind: Annotated[Kind, AnyCase] = "tool"
    """A tool's call, a model call, or a poll of an operation that is under way."""
    effect: Annotated[Effect, AnyCase] | None = None
    """By default a tool is a write, and a model call or a poll is a read."""
    destination: DestinationField | None = None
    """A host, a URL or an absolute path."""
    method: Method | None = None
    """Checked against the profile's scope."""
    credential: Name | None = None
    """The name of a credential, never the secret. Checked against the profile's scope."""
    body_bytes: Count | None = None
    """Checked against the profile's scope."""
    environment: LowerName | None = None
    """Checked against the profile's scope."""
    recipients: RecipientsField | None = None
    """Addresses, phone numbers or other names."""
    arguments: Any = None
    """Any JSON. Tool rules read it, and a card shows it."""
    shell: ShellContext | None = None
    """Says that the argument `command` is a shell command."""
    links: Annotated[dict[str, str], AfterValidator(_checked_links)] | None = None
    """The symbolic links on the way to its paths and to the key's `folders`, as `{"/src/cfg": ".claude"}`. At most
    16,384 characters."""
    max_cost_usd: MaxCost | None = None
    """The most that it can cost, or `"unbounded"`."""
    payout_usd: Usd | None = None
    """Money that it pays out, such as a refund."""
    max_tokens: Count | None = None
    """The most tokens that it can use, input and output together."""
    model: Name | None = None
    """With `usage`, it lets the server price the call."""
    usage: Usage | None = None
    """The most tokens and hosted tools that a model call can use."""
    operation: Name | None = None
    """A name shared by all attempts and polls of one piece of work."""
    idempotency_token: Name | None = None
    """The token with which the destination recognises a repeat."""
    reflection: bool = False
    """Marks the call as optional thinking, which is denied as `degraded` when the budget is nearly used."""
    repeat: bool = False
    """Asks a person to allow a write that is already done."""
    repeatable: bool = False
    """Says that making this write again does no harm, so an identical one is no repeat."""
    justification: Prose | None = None
    """Shown on a card, as the agent's own claim."""
    justification_follows: bool = False
    """For a justification that is slow to get. An action that needs a card is then refused with 409
    `needs_justification`, and nothing is recorded: ask again without this."""


class Settlement(DescribedInput):
    outcome: Annotated[Outcome, AnyCase]
    """`unknown` if it may have taken effect, and `not_executed` if it never began."""
    cost_usd: Usd | None = None
    """What it used. If this is left out and `usage` does not say, the reservation is charged."""
    estimated: bool = False
    """The cost is not confirmed, so a later settlement may correct it."""
    payout_usd: Usd | None = None
    """What it paid out, if that is not what it asked for."""
    tokens: Count | None = None
    """What it used. If this is left out and `usage` does not say, the reservation is charged."""
    model: Name | None = None
    """The model that answered."""
    usage: Usage | None = None
    """The counts to price."""
    reference: Line | None = None
    """What the destination calls it, such as an order number. It goes into the handoff."""
    remote_state: LowerName | None = None
    """The state that the destination reported, for the handoff. `finished` or `failed` says that a job is over."""
    status_code: Annotated[Count, Field(le=999)] | None = None
    """The destination's HTTP status."""
    retry_after: DurationMs | None = None
    """How long the operation must wait before its next attempt."""
    result_digest: Name | None = None
    """A hash of the result. A new one shows that a repeated call is making progress."""

    @model_validator(mode="after")
    def _nothing_done_costs_nothing(self) -> Self:
        if self.outcome == "not_executed" and (self.cost_usd or self.tokens or (self.usage and self.usage.total)):
            raise ValueError("outcome cannot be not_executed when cost_usd, tokens or usage were spent")
        if self.outcome == "not_executed" and self.payout_usd:
            raise ValueError("outcome cannot be not_executed when payout_usd was paid")
        return self
