"""A run's spend against its limit over time, from the same few rows however long the run is."""

from dataclasses import dataclass

import msgspec
from sqlalchemy import select
from sqlmodel import col

from approvals.service.context import Db
from approvals.service.permissions.callers import Caller
from approvals.service.permissions.visibility import visible_run
from approvals.service.views.runs import elapsed_ms
from approvals.store import ids
from approvals.store.tables.runs import Action, Run

MOST_STEPS = 100

_decode = msgspec.json.Decoder(tuple[int, int]).decode


@dataclass(frozen=True, slots=True)
class Step:
    """From `at_ms` into the run, so much was settled or reserved, under this limit."""

    at_ms: int
    spent: int
    limit: int


@dataclass(frozen=True, slots=True)
class SpendCurve:
    steps: list[Step]
    elapsed_ms: int
    # The run has more actions than there are steps.
    sampled: bool


def spend_curve(db: Db, caller: Caller, run_id: str) -> SpendCurve:
    """An action stores only what was spent before it, so the spend after each is read from the next action."""
    run = visible_run(db, caller, run_id)
    count, budget, elapsed = run.action_serial, run.limits.max_cost_usd, max(0, elapsed_ms(run, db.now_ms))
    serials = sorted({-(-count * step // MOST_STEPS) for step in range(1, MOST_STEPS + 1)} - {0})
    found = _actions(db, run, {*serials, *(serial + 1 for serial in serials)})
    now = (run.deadline_ms, None, run.ledger.committed_cost, run.ledger.cost.extra)
    steps = [Step(0, 0, budget)]
    for serial in filter(found.__contains__, serials):
        (asked_ms, allowed_ms, _, _), (next_ms, _, spent, extra) = found[serial], found.get(serial + 1, now)
        at_ms = min(allowed_ms or asked_ms, next_ms) - (run.started_ms or 0)
        steps.append(Step(max(steps[-1].at_ms, min(at_ms, elapsed)), spent, budget + extra))
    return SpendCurve(steps, elapsed, sampled=count > MOST_STEPS)


def _actions(db: Db, run: Run, serials: set[int]) -> dict[int, tuple[int, int | None, int, int]]:
    by_id = {ids.action_id(run.id, serial): serial for serial in serials}
    columns = select(col(Action.id), col(Action.created_ms), col(Action.allowed_ms), col(Action.spent_before))
    rows = db.execute(columns.where(col(Action.id).in_(by_id))).all()
    return {by_id[row_id]: (asked_ms, allowed_ms, *_decode(before)) for row_id, asked_ms, allowed_ms, before in rows}
