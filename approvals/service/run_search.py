"""Finding runs for the list of runs."""

from datetime import UTC, date, datetime
from functools import partial
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, TypeAdapter
from sqlalchemy import ColumnElement
from sqlmodel import col, func, select

from approvals.enforcer.codes import STOP_REASONS
from approvals.enforcer.durations import DAY_MS
from approvals.enforcer.fields import AnyCase, Count, LowerName, Name
from approvals.service.access import as_user
from approvals.service.callers import Caller
from approvals.service.card_search import MAX_PAGE_SIZE
from approvals.service.context import Db
from approvals.service.inputs import PageQuery
from approvals.service.matching import SearchText, has_words, inside
from approvals.service.paging import page_of, shown
from approvals.service.present import run_view
from approvals.service.views import Page, RunView
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.runs import Run

_EXACT = ("stop_reason", "profile", "task_id", "task_class", "tenant", "entry_point", "shadow")


def _moment_ms(value: object, *, into_day_ms: int) -> int:
    """A bare date stands for a moment that far into its day. Without a zone, it is UTC."""
    text = str(value).strip().upper()
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("must be a date or a time, such as 2026-03-01 or 2026-03-01T09:30Z") from None
    is_date = len(text) <= len(date.min.isoformat())
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000) + (into_day_ms if is_date else 0)


def _stop_reason(code: str) -> str:
    if code not in STOP_REASONS:
        raise ValueError(f"must be one of {', '.join(STOP_REASONS)}")
    return code


Flag = Annotated[bool, BeforeValidator(TypeAdapter(bool).validate_python), AnyCase]


class RunSearch(PageQuery):
    """`since` and `until` bound when a run was created. `until` takes in the whole of a date, and excludes a time."""

    limit: Annotated[Count, Field(ge=1, le=MAX_PAGE_SIZE)] = 50
    q: SearchText | None = None
    status: Annotated[Literal["granted", "running", "stopped", "needs_grant"], AnyCase] | None = None
    stop_reason: Annotated[LowerName, AfterValidator(_stop_reason)] | None = None
    profile: LowerName | None = None
    key: Name | None = None
    task_id: Name | None = None
    task_class: Name | None = None
    tenant: Name | None = None
    entry_point: Name | None = None
    untagged: Annotated[Literal["task_class", "tenant", "entry_point"], AnyCase] | None = None
    degraded: Flag | None = None
    shadow: Flag | None = None
    since: Annotated[int, PlainValidator(partial(_moment_ms, into_day_ms=0))] | None = None
    until: Annotated[int, PlainValidator(partial(_moment_ms, into_day_ms=DAY_MS))] | None = None


def search_runs(db: Db, caller: Caller, search: RunSearch) -> Page[RunView]:
    """Newest first."""
    as_user(db, caller)
    exact = {name: value for name in _EXACT if (value := getattr(search, name)) is not None}
    runs = select(Run).filter_by(**exact).where(*_conditions(search))
    return shown(page_of(db, runs, search, Run.created_ms, newest_first=True), lambda run: run_view(db, run))


def count_needing_grant(db: Db, caller: Caller) -> int:
    as_user(db, caller)
    return db.execute(select(func.count()).where(_has_status("needs_grant"))).scalar() or 0


def _conditions(search: RunSearch) -> list[ColumnElement[bool]]:
    conditions = [has_words(search.q, Run.id, Run.task_id, Run.purpose, Run.process)]
    if search.status:
        conditions.append(_has_status(search.status))
    if search.key:
        conditions.append(
            col(Run.key_id).in_(select(AgentKey.id).where(func.lower(AgentKey.name) == search.key.lower()))
        )
    if search.untagged:
        conditions.append(getattr(Run, search.untagged).is_(None))
    if search.degraded is not None:
        conditions.append(func.coalesce(inside(Run.ledger, "degraded").as_boolean(), False) == search.degraded)
    if search.since is not None:
        conditions.append(col(Run.created_ms) >= search.since)
    if search.until is not None:
        conditions.append(col(Run.created_ms) < search.until)
    return conditions


def _has_status(status: str) -> ColumnElement[bool]:
    if status == "needs_grant":
        return col(Run.needs_grant) == True  # noqa: E712 - an index serves `=`, and not `IS`.
    # Nearly every run is stopped: through the index on status, they would all be sorted.
    return col(Run.stopped_ms).is_not(None) if status == "stopped" else col(Run.status) == status
