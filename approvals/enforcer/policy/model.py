"""The policy file: profiles, their tool rules, and model prices. `make docs` copies each key's docstring."""

import hashlib
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from approvals.enforcer.codes import CARD_REASONS, CardReason, Effect
from approvals.enforcer.ledger import Limits
from approvals.enforcer.policy.budgets import (
    DAILY_PREFIX,
    EVERYONE,
    MAX_BUDGETS,
    AccountKey,
    Budget,
    BudgetName,
    DailyBudget,
    GlobsField,
    Groups,
    Labels,
    account_key,
)
from approvals.enforcer.requests import DestinationField
from approvals.enforcer.shell.lookup import Table
from approvals.enforcer.shell.rules import Rules
from approvals.values.destinations import Destination, DestinationPatterns
from approvals.values.durations import HOUR_MS, MINUTE_MS, SECOND_MS
from approvals.values.fields import (
    AnyCase,
    Count,
    DurationMs,
    Input,
    LowerName,
    Name,
    OneOrMany,
    Usd,
    built_from_texts,
)
from approvals.values.globs import Globs
from approvals.values.production import is_production_environment, is_production_name
from approvals.values.recipients import RecipientPatterns


def _card_reason(value: object) -> object:
    """Checked here for the sake of the message, which names the reasons plainly."""
    reason = value.strip().lower() if isinstance(value, str) else None
    if reason not in CARD_REASONS:
        raise ValueError(f"must be one of {', '.join(CARD_REASONS)}")
    return reason


def _waivable(reason: str) -> str:
    if reason in ("over_budget", "over_shared_budget", "overrun"):
        raise ValueError(f"cannot be {reason}: a rule never lifts the budget")
    return reason


def _with_a_unit(value: object) -> object:
    """Whoever writes 7 hardly means seconds."""
    if not (isinstance(value, str) and value.strip()[-1:].isalpha()):
        raise ValueError('must be a time with a unit, such as "7d"')
    return value


def _off_or_with_a_unit(value: object) -> object:
    return 0 if str(value).strip().lower() in ("off", "false", "0") else _with_a_unit(value)


def _same_for_both(value: object) -> object:
    return value if isinstance(value, dict) else {"read": value, "write": value}


def _same_for_every_reason(value: object) -> object:
    return value if isinstance(value, dict) else dict.fromkeys(CARD_REASONS, value)


CardReasonField = Annotated[CardReason, BeforeValidator(_card_reason)]
Destinations = Annotated[DestinationPatterns, built_from_texts(DestinationPatterns)]
Recipients = Annotated[RecipientPatterns, built_from_texts(RecipientPatterns)]
ForBothEffects = BeforeValidator(_same_for_both)
Access = Annotated[Literal["read", "write"], AnyCase]


class ToolRule(Input):
    match: GlobsField
    """Patterns for the action's name."""
    where: dict[Name, GlobsField] = Field(default_factory=dict)
    """Patterns that arguments must all fit: `{ command = "*kubectl*" }`."""
    effect: Annotated[Effect, AnyCase] | None = None
    """`read`, `write` or `message`."""
    environment: LowerName | None = None
    """Where the tool always acts, such as `"production"` and `"api.example.com"`."""
    destination: DestinationField | None = None
    """Where the tool always acts, such as `"production"` and `"api.example.com"`."""
    destination_from: Name | None = None
    """The argument that holds its destination. A call without it is outside every scope but `"*"`."""
    recipients_from: Annotated[list[Name], OneOrMany] = Field(default_factory=list)
    """The arguments that hold its recipients."""
    shell_from: Name | None = None
    """The argument that holds a shell command."""
    cost_usd: Usd | None = None
    """What one call may cost."""
    cost_from: Name | None = None
    """The argument that holds its cost, or its payout. If that is missing or unreadable, it asks."""
    payout_from: Name | None = None
    """The argument that holds its cost, or its payout. If that is missing or unreadable, it asks."""
    reference_from: Name | None = None
    """The field of a connection's reply to keep as `reference`."""
    unit: Annotated[Literal["dollars", "cents"], AnyCase] = "dollars"
    """How `cost_from` and `payout_from` are read: as `dollars` or `cents`."""
    timeout: Annotated[DurationMs, Field(gt=0)] | None = None
    """Replaces the profile's timeout."""
    max_calls: Count | None = None
    """Calls in a run, of all matching tools together."""
    optional: bool = False
    """Denied once 70% of the time, actions, money or tokens is used."""
    repeatable: bool = False
    """An identical write is never taken for a repeat."""
    ask: bool = False
    """Always asks."""
    ask_above_usd: Usd | None = None
    """Asks when the cost or payout is above this, or unknown."""
    why: Name | None = None
    """What the card says when this rule asks."""
    blocked: bool = False
    """Always denied."""
    waive: Annotated[list[Annotated[CardReasonField, AfterValidator(_waivable)]], OneOrMany] = Field(
        default_factory=list
    )
    """Card reasons to skip, except `over_budget`, `over_shared_budget` and `overrun`."""

    @cached_property
    def counter(self) -> str:
        """Names this rule's call count in a run, whatever is added to the file around it."""
        matched = (self.match.patterns, sorted((name, globs.patterns) for name, globs in self.where.items()))
        return hashlib.sha256(repr(matched).encode()).hexdigest()[:12]


class LimitsInput(Input):
    max_actions: Count | None = None
    max_time: DurationMs | None = None
    max_cost_usd: Usd | None = None
    max_model_calls: Count | None = None
    max_tool_calls: Count | None = None
    max_side_effects: Count | None = None
    max_tokens: Count | None = None
    max_payout_usd: Usd | None = None

    @property
    def stated(self) -> dict[str, int]:
        return {name: value for name, value in vars(self).items() if value is not None}


class Profile(Input):
    max_actions: Count
    """Allowed actions, including those that fail."""
    max_time: DurationMs
    """Time until the deadline, including waits for people."""
    max_cost_usd: Usd
    """Settled and reserved cost together."""
    max_model_calls: Count | None = None
    """Optional limits. Polls count as tool calls, and writes and messages as side effects."""
    max_tool_calls: Count | None = None
    """Optional limits. Polls count as tool calls, and writes and messages as side effects."""
    max_side_effects: Count | None = None
    """Optional limits. Polls count as tool calls, and writes and messages as side effects."""
    max_tokens: Count | None = None
    """Optional limits. Polls count as tool calls, and writes and messages as side effects."""
    max_payout_usd: Usd = 0
    """Money paid out, such as refunds."""
    repeated_payout_window: Annotated[DurationMs, BeforeValidator(_off_or_with_a_unit)] = 20 * HOUR_MS
    """For how long a payout asks after another task of its key has made an identical one, or `"off"`."""
    on_over_budget: Annotated[Literal["ask", "deny", "stop"], AnyCase] = "ask"
    """When money or tokens do not fit: `ask` a person, `deny` the action or `stop` the run."""
    daily_runs: Count = 1000
    """Runs that one key may open in a UTC day."""
    daily_cost_usd: Usd | None = None
    """What one key may spend in a day. Past it, actions are denied."""
    daily_payout_usd: Usd | None = None
    """What one key may pay out in a day. Past it, each payout is over budget."""
    tool_timeout: Annotated[DurationMs, Field(gt=0)] = MINUTE_MS
    """The time that a tool is given."""
    model_timeout: Annotated[DurationMs, Field(gt=0)] = 10 * MINUTE_MS
    """The same for a model call."""
    max_pending_cards: Count = 5
    """Cards open at once. Further exceptions wait their turn. With 0, whatever would ask is denied."""
    max_denials: Count = 100
    """Denials and withdrawn cards before the run stops."""
    max_repeats: Annotated[Count, Field(ge=1)] = 3
    """How often one call may give the same result."""
    max_polls: Count = 6
    """Polls that find one operation still under way."""
    poll_interval: DurationMs = 2 * SECOND_MS
    """The least time between them."""
    sub_agents: dict[LowerName, LimitsInput] = Field(default_factory=dict)
    """Smaller `max_` limits for child runs, by their name."""
    shadow: bool = False
    """Only records what it would have refused or asked about. The deadline and cancelling still apply."""
    keep_requests: Annotated[DurationMs, BeforeValidator(_with_a_unit)] | None = None
    """How long to keep requests, masked and encrypted, for replay, such as `"7d"`."""

    read: Destinations = Field(default_factory=lambda: DestinationPatterns(["*"]))
    """Destinations to read without a card."""
    write: Destinations = Field(default_factory=lambda: DestinationPatterns([]))
    """Destinations to write to without a card."""
    blocked: Destinations = Field(default_factory=lambda: DestinationPatterns([]))
    """Destinations that are denied, whatever anyone approves."""
    methods: Annotated[dict[Access, GlobsField], ForBothEffects] = Field(default_factory=dict)
    """The only HTTP methods and credential ids allowed, and the largest body. Each may be `{ read = ..., write = ...
    }`."""
    credentials: Annotated[dict[Access, GlobsField], ForBothEffects] = Field(default_factory=dict)
    """The only HTTP methods and credential ids allowed, and the largest body. Each may be `{ read = ..., write = ...
    }`."""
    max_body_bytes: Annotated[dict[Access, Count], ForBothEffects] = Field(default_factory=dict)
    """The only HTTP methods and credential ids allowed, and the largest body. Each may be `{ read = ..., write = ...
    }`."""
    connections: Annotated[list[LowerName], OneOrMany] = Field(default_factory=list)
    """The connections that it may use. Their addresses are in its scope."""
    known_recipients: Recipients = Field(default_factory=lambda: RecipientPatterns([]))
    """Recipients that are not new."""
    internal_recipients: Recipients = Field(default_factory=lambda: RecipientPatterns([]))
    """Recipients that are not external. List your own domain in both."""
    task_recipients: bool = False
    """Lets whoever opens a run name whom it is for. They count as known and internal for that task."""
    unknown_tools: Annotated[Literal["ask", "deny", "allow"], AnyCase] = "ask"
    """`ask` about or `allow` a tool that nothing describes. `deny` refuses every tool without a rule."""
    tools: list[ToolRule] = Field(default_factory=list)
    """The tool rules."""

    approvers: Groups | None = None
    """The groups that decide; `owner` is the key's owner. By default, every approver and admin."""
    viewers: Groups | None = None
    """More groups that see its runs, or `"*"` for everyone."""
    quorum: Annotated[
        dict[CardReasonField, Annotated[Count, Field(ge=1, le=20)]], BeforeValidator(_same_for_every_reason)
    ] = Field(default_factory=dict)
    """How many people must approve, always or by reason: `{ production_write = 2 }`."""
    max_grant_usd: Usd | None = None
    """The most that a non-admin may add at once. By default, ten times `max_cost_usd` and `max_payout_usd` together."""
    escalate_to: Groups | None = None
    """Groups that may also answer, and after how long."""
    escalate_after: DurationMs | None = None
    """Groups that may also answer, and after how long."""
    slack_channel: Name | None = None
    """The Slack channel id for its cards."""

    @model_validator(mode="after")
    def _escalation_is_whole(self) -> Self:
        if (self.escalate_to is None) != (self.escalate_after is None):
            raise ValueError("needs both escalate_to and escalate_after, or neither")
        return self

    @cached_property
    def rules_named(self) -> Callable[[str], list[tuple[str, ToolRule]]]:
        """The rules that match a tool's name, each with its place. Cached, so a long policy costs no more."""
        rules = [(f"tools[{index}]", rule) for index, rule in enumerate(self.tools)]
        return lru_cache(maxsize=4096)(lambda name: [(place, rule) for place, rule in rules if rule.match.match(name)])

    @cached_property
    def limits(self) -> Limits:
        return Limits(**{name: getattr(self, name) for name in Limits.__struct_fields__})

    def daily_budget(self, name: str) -> Budget:
        own = {"max_runs": self.daily_runs, "max_unasked_payout_usd": self.daily_payout_usd, "profile": name}
        common = {"per": ["key"], "period": "day", "warn_at": [], "on_over_budget": "deny"}
        return DailyBudget.model_construct(None, max_cost_usd=self.daily_cost_usd, **own, **common)

    def place_in(self, channel: str) -> str | None:
        """Where in a notification channel this profile's cards go, if not to the channel's default."""
        return {"slack": self.slack_channel}.get(channel)

    def groups_asked(self, *, escalated: bool) -> list[str]:
        return [*(self.approvers or ()), *((self.escalate_to or ()) if escalated else ())]

    @property
    def shown_to(self) -> list[str]:
        return [*self.groups_asked(escalated=True), *(self.viewers or ())] if self.approvers else [EVERYONE]

    def quorum_for(self, reasons: Iterable[CardReason]) -> int:
        """How many of its approvers must agree. A shared budget's own approvers answer for that."""
        return max((self.quorum.get(reason, 1) for reason in reasons if reason != "over_shared_budget"), default=0)

    @property
    def grant_ceiling(self) -> int:
        """The most that anyone but an admin may add at once."""
        return 10 * (self.max_cost_usd + self.max_payout_usd) if self.max_grant_usd is None else self.max_grant_usd


class Price(Input):
    input_usd_per_million: Usd
    """The price of ordinary tokens."""
    output_usd_per_million: Usd
    """The price of ordinary tokens."""
    cache_read_usd_per_million: Usd | None = None
    """By default, the input price."""
    cache_write_usd_per_million: Usd | None = None
    """By default, the input price."""
    cache_write_1h_usd_per_million: Usd | None = None
    """By default, the cache write price."""
    cache_write_12h_usd_per_million: Usd | None = None
    """By default, an estimate of 2.5 times the input price."""
    input_audio_usd_per_million: Usd | None = None
    """By default, the input price."""
    output_audio_usd_per_million: Usd | None = None
    """Without it, audio output is unbounded."""
    web_searches_usd_per_thousand: Usd | None = None
    """By default, the table's fees, or estimates of $25, $3 and $50."""
    file_searches_usd_per_thousand: Usd | None = None
    """By default, the table's fees, or estimates of $25, $3 and $50."""
    containers_usd_per_thousand: Usd | None = None
    """By default, the table's fees, or estimates of $25, $3 and $50."""
    tier_factors: dict[LowerName, Annotated[float, Field(gt=0, le=1000)]] = Field(default_factory=dict)
    """What a service tier multiplies token prices by: `{ priority = 2 }`."""

    @cached_property
    def rates(self) -> dict[str, int]:
        """Billionths of a dollar for a million of each of `Usage`'s counts."""
        stated = [(*key.partition("_usd_per_"), getattr(self, key)) for key in type(self).model_fields]
        rates = {f"{name}_tokens": rate for name, _, per, rate in stated if per == "million" and rate is not None}
        return rates | {name: rate * 1000 for name, _, per, rate in stated if per == "thousand" and rate is not None}


class Policy(Input):
    production: Destinations = Field(default_factory=lambda: DestinationPatterns([]))
    """Destinations that are production, whatever their names."""
    not_production: Destinations = Field(default_factory=lambda: DestinationPatterns([]))
    """Destinations and environments that only sound like production."""
    production_credentials: GlobsField = Field(default_factory=lambda: Globs([]))
    """Credential ids that make any write a production write."""
    profiles: Annotated[dict[LowerName, Profile], Field(min_length=1)]
    """The profiles. A run that names none gets `default`."""
    prices: dict[LowerName, Price] = Field(default_factory=dict)
    """Your own model prices."""
    budgets: Annotated[dict[BudgetName, Budget], Field(max_length=MAX_BUDGETS)] = Field(default_factory=dict)
    """Shared budgets."""
    shell: Rules | None = None
    """Your own rules for shell commands."""

    @cached_property
    def all_budgets(self) -> dict[str, Budget]:
        """With each profile's daily limits."""
        return {
            DAILY_PREFIX + name: profile.daily_budget(name) for name, profile in self.profiles.items()
        } | self.budgets

    def accounts_for(self, labels: Labels, now_ms: int) -> tuple[AccountKey, ...]:
        """The daily one first. In every time zone a period begins on a quarter of an hour."""
        return self._accounts_from(labels, now_ms - now_ms % (15 * MINUTE_MS))

    @cached_property
    def _accounts_from(self) -> Callable[[Labels, int], tuple[AccountKey, ...]]:
        @lru_cache(maxsize=20_000)
        def find(labels: Labels, moment_ms: int) -> tuple[AccountKey, ...]:
            named, budgets = dict(labels), self.all_budgets.items()
            return tuple(account_key(name, one, named, moment_ms) for name, one in budgets if one.covers(named))

        return find

    @cached_property
    def keeps_requests(self) -> bool:
        return any(profile.keep_requests for profile in self.profiles.values())

    @cached_property
    def longest_payout_window(self) -> int:
        return max(profile.repeated_payout_window for profile in self.profiles.values())

    @cached_property
    def shell_table(self) -> Table:
        return Table(self.shell)

    def is_production(self, place: Destination) -> bool:
        """`not_production` excuses only a name. What `production` lists is production whatever else is said."""
        return self.production.touch(place) or (is_production_name(place.host) and not self.not_production.admit(place))

    def is_production_environment(self, name: str) -> bool:
        """For an environment, a cluster context or a cloud profile."""
        return is_production_environment(name) and not self.not_production.name(name)
