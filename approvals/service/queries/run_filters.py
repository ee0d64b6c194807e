"""Choosing runs. A report and the list of runs share these, so that a figure's link finds exactly its runs."""

import operator
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator
from pydantic.json_schema import SkipJsonSchema
from sqlalchemy import ColumnElement
from sqlmodel import col, func, select

from approvals.service.inputs import invalid
from approvals.service.json_columns import json_of
from approvals.service.queries.run_figures import Columns
from approvals.service.runs.tallies import tallies_from
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.tallies import PurgedTotal, Tally
from approvals.values.fields import AnyCase, Count, DurationMs, Input, LowerName, Name, Usd
from approvals.values.moments import EndMs, MomentMs
from approvals.values.periods import NamedPeriod, named_period
from approvals.values.tags import BUILT_IN_TAGS, COMMON_TAGS, MAX_TAGS, TagName

TAG_PREFIX = "tag."


def _comma_separated(value: object) -> object:
    return value.split(",") if isinstance(value, str) else value


def as_code(value: object) -> object:
    """`last_month` from `Last month` or `last-month`."""
    return "_".join(value.lower().replace("-", " ").split()) if isinstance(value, str) else value


Flag = Annotated[bool, BeforeValidator(TypeAdapter(bool).validate_python), AnyCase]
TagNames = Annotated[
    list[TagName], Field(max_length=MAX_TAGS), BeforeValidator(_comma_separated, json_schema_input_type=str)
]


class RunFilter(Input):
    """`since` and `until` bound when a run was created. `until` takes in the whole of a date, and excludes a time."""

    profile: LowerName | None = None
    key: Name | None = None
    owner: Name | None = None
    task_class: Name | None = None
    tenant: Name | None = None
    entry_point: Name | None = None
    # Each is written `tag.NAME=VALUE`.
    tag: SkipJsonSchema[Annotated[dict[TagName, Name], Field(max_length=MAX_TAGS)] | None] = None
    untagged: TagNames | None = None
    shadow: Flag | None = None
    period: Annotated[NamedPeriod, BeforeValidator(as_code)] | None = None
    since: MomentMs | None = None
    until: EndMs | None = None

    @model_validator(mode="before")
    @classmethod
    def _gather_tags(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not (named := [name for name in values if name.startswith(TAG_PREFIX)]):
            return values
        tags = {name.removeprefix(TAG_PREFIX): values[name] for name in named}
        return {name: value for name, value in values.items() if name not in named} | {"tag": tags}

    @property
    def labels(self) -> list[tuple[str, str]]:
        """Every tag that a run must have, however it was written."""
        bare = [(name, value) for name in (*BUILT_IN_TAGS, *COMMON_TAGS) if (value := getattr(self, name))]
        return [*bare, *(self.tag or {}).items()]

    def dated(self, now_ms: int) -> Self:
        """With its `period` turned into `since` and `until`."""
        if self.period is None:
            return self
        if clashing := [name for name in ("since", "until", "days") if vars(self).get(name) is not None]:
            raise invalid({"period": f"cannot be given together with {clashing[0]}"})
        _, since, until = named_period(self.period, now_ms)
        return self.model_copy(update={"period": None, "since": since, "until": until})


class RunFigures(Input):
    """Each `min_` and `max_` includes its own value, and takes only runs that started and have stopped."""

    degraded: Flag | None = None
    has_cost: Annotated[Literal["confirmed", "estimated", "unpriced"], AnyCase] | None = None
    has_payout: Flag | None = None
    min_cost_usd: Usd | None = None
    max_cost_usd: Usd | None = None
    min_actions: Count | None = None
    max_actions: Count | None = None
    min_duration: DurationMs | None = None
    max_duration: DurationMs | None = None


def label_of(table: Any, name: str) -> Any:
    """A run's value of any tag, or null. `table` is the runs or their tallies."""
    if name == "key":
        return select(AgentKey.name).where(AgentKey.id == table.key_id).scalar_subquery()
    return getattr(table, name) if name in BUILT_IN_TAGS else json_of(table.tags)[name].as_string()


def in_scope(table: Any, scope: RunFilter) -> Iterator[ColumnElement[bool]]:
    for name, value in scope.labels:
        yield _has_label(table, name, value)
    for name in set(scope.untagged or ()):
        yield label_of(table, name).is_(None)
    if scope.shadow is not None:
        yield table.shadow == scope.shadow
    by_id = table is Tally or table is PurgedTotal
    for moment_ms, compare in ((scope.since, operator.ge), (scope.until, operator.lt)):
        if moment_ms is not None:
            yield compare(table.id, tallies_from(moment_ms)) if by_id else compare(table.created_ms, moment_ms)


def _has_label(table: Any, name: str, value: str) -> Any:
    """A tag's value is matched exactly, and the service's own names in any case."""
    if name == "key":
        return col(table.key_id).in_(select(AgentKey.id).where(func.lower(AgentKey.name) == func.lower(value)))
    return label_of(table, name) == (value.lower() if name in BUILT_IN_TAGS else value)


def with_figures(run: Columns, figures: RunFigures) -> Iterator[ColumnElement[bool]]:
    if figures.degraded is not None:
        yield operator.eq(run["degraded"], figures.degraded)
    if figures.has_cost == "confirmed":
        yield run["cost"] > run["estimated_cost"]
    elif figures.has_cost:
        yield run["estimated_cost" if figures.has_cost == "estimated" else "unpriced_actions"] > 0
    if figures.has_payout is not None:
        yield run["payout"] > 0 if figures.has_payout else run["payout"] == 0
    for name, column in {"cost_usd": "cost", "actions": "actions", "duration": "duration_ms"}.items():
        for end, compare in (("min", operator.ge), ("max", operator.le)):
            if (bound := getattr(figures, f"{end}_{name}")) is not None:
                yield compare(run[column], bound) & run["duration_ms"].is_not(None)
