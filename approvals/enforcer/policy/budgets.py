"""Budgets above the run: which runs each one covers, and the account that a run falls into."""

import hashlib
import json
import re
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from approvals.values.fields import AnyCase, Count, Input, LowerName, Name, OneOrMany, Usd, built_from_texts
from approvals.values.globs import Globs
from approvals.values.periods import Period, PeriodLength, parse_zone, period_at
from approvals.values.tags import TagName

MAX_BUDGETS = 100
DAILY_PREFIX = "daily:"
# Among groups: the person who owns the run's key, and, among viewers, everybody.
OWNER, EVERYONE = "owner", "*"


def _budget_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,63}", name, re.ASCII):
        raise ValueError("must be named with up to 64 letters, digits, dots, dashes and underscores")
    return name


def _percent(value: object) -> int:
    """A bare 0.8 or 80 could be meant either way, or as dollars."""
    found = re.fullmatch(r"(\d{1,3}) ?%", value.strip(), re.ASCII) if isinstance(value, str) else None
    if found is None or not 1 <= int(found[1]) <= 100:
        raise ValueError('must be a whole percentage from "1%" to "100%", such as "80%"')
    return int(found[1])


BudgetName = Annotated[LowerName, AfterValidator(_budget_name)]
GlobsField = Annotated[Globs, built_from_texts(Globs)]
Groups = Annotated[list[LowerName], Field(min_length=1), OneOrMany]
Percent = Annotated[int, PlainValidator(_percent, json_schema_input_type=str)]
# A run's tags with its key, owner and profile, sorted by name.
Labels = tuple[tuple[str, str], ...]


class Budget(Input):
    per: Annotated[list[TagName], Field(max_length=5), OneOrMany] = Field(default_factory=list)
    """One account for each `key`, `owner`, `profile` or value of a tag. By default, a single account."""
    where: dict[TagName, GlobsField] = Field(default_factory=dict)
    """Patterns that a run must fit: `{ profile = "support" }`."""
    period: Annotated[PeriodLength, AnyCase]
    """`day`, `week` (from Monday) or `month`."""
    timezone: Annotated[str, AfterValidator(parse_zone)] = "UTC"
    """Where a period begins at midnight."""
    max_cost_usd: Usd | None = None
    """Each account's limits. Give at least one."""
    max_payout_usd: Usd | None = None
    """Each account's limits. Give at least one."""
    max_actions: Count | None = None
    """Each account's limits. Give at least one."""
    warn_at: Annotated[list[Percent], OneOrMany] = Field(default_factory=lambda: [80])
    """When its approvers are warned."""
    approvers: Groups | None = None
    """The groups that answer and top up. By default, admins."""
    viewers: Groups | None = None
    """More groups that see it, or `"*"` for everyone."""
    on_over_budget: Annotated[Literal["ask", "deny"], AnyCase] = "ask"
    """`ask` its approvers, or `deny` the action."""
    slack_channel: Name | None = None
    """The Slack channel id for its cards and notices."""

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.limits == (None, None, None):
            raise ValueError("needs max_cost_usd, max_payout_usd or max_actions")
        return self

    @cached_property
    def limits(self) -> tuple[int | None, int | None, int | None]:
        """In the order of `Use`."""
        return self.max_cost_usd, self.max_payout_usd, self.max_actions

    @property
    def can_add(self) -> tuple[bool, ...]:
        """Which of those a top-up can add to."""
        return tuple(limit is not None for limit in self.limits)

    def place_in(self, channel: str) -> str | None:
        """Where in a notification channel its cards and notices go, if not to the channel's default."""
        return {"slack": self.slack_channel}.get(channel)

    def covers(self, labels: dict[str, str]) -> bool:
        return all(name in labels and globs.match(labels[name]) for name, globs in self.where.items())

    def covers_profile(self, name: str) -> bool:
        return "profile" not in self.where or bool(self.where["profile"].match(name))


class DailyBudget(Budget):
    """A profile's daily limits: a budget for each key, which no card lifts."""

    profile: str
    max_runs: int
    max_unasked_payout_usd: int | None

    @property
    def can_add(self) -> tuple[bool, ...]:
        return self.max_cost_usd is not None, self.max_unasked_payout_usd is not None, False

    def covers(self, labels: dict[str, str]) -> bool:
        return self.covers_profile(labels["profile"])

    def covers_profile(self, name: str) -> bool:
        return name == self.profile


class AccountKey(NamedTuple):
    """One account of a budget in one period. `labels` has None for a tag that its runs lack."""

    id: str
    name: str
    budget: Budget
    labels: dict[str, str | None]
    period: Period


def account_key(name: str, budget: Budget, labels: dict[str, str] | dict[str, str | None], now_ms: int) -> AccountKey:
    """Its id begins with the budget and the period, so that those accounts lie together."""
    own = {tag: labels.get(tag) for tag in sorted(budget.per)}
    period = period_at(now_ms, budget.period, budget.timezone)
    # A key and a person are the same in any letter case. A tag's value is the caller's own identifier.
    folded = {tag: value and value.casefold() if tag in ("key", "owner") else value for tag, value in own.items()}
    digest = hashlib.sha256(json.dumps(folded).encode()).hexdigest()[:24]
    return AccountKey(f"{name}/{period.name}/{digest}", name, budget, own, period)


def budget_of(account_id: str) -> str:
    return account_id.rsplit("/", 2)[0]
