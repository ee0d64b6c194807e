"""A run's figures in queries: from its ledger, or more quickly from its tally once it has stopped."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import BigInteger, Numeric, Text, case, cast, func
from sqlmodel import col

from approvals.service.json_columns import inside
from approvals.service.runs.tallies import tallies_from
from approvals.store.tables.runs import Run
from approvals.store.tables.tallies import Tally
from approvals.values.money import MOST_STORED, NANOS_PER_USD

Columns = Mapping[str, Any]


def number_inside(column: Any, *path: str) -> Any:
    """A number in a JSON column, or zero for a null or a count that has not begun."""
    return func.coalesce(cast(inside(column, *path).as_string(), Numeric(asdecimal=False)), 0)


def _in_ledger(*paths: str) -> Any:
    """Their sum, capped as a tally's is."""
    first, *others = (number_inside(Run.ledger, *path.split(".")) for path in paths)
    total = sum(others, first)
    return cast(case((total > MOST_STORED, MOST_STORED), else_=total), BigInteger)


FROM_LEDGER: Columns = {
    "run_id": Run.id,
    "created_ms": Run.created_ms,
    "stop_reason": Run.stop_reason,
    "shadow": Run.shadow,
    "degraded": func.coalesce(inside(Run.ledger, "degraded").as_boolean(), False),
    "cost": _in_ledger("cost.settled", "cost.reserved"),
    "estimated_cost": _in_ledger("estimated_cost", "cost.reserved"),
    "payout": _in_ledger("payout.settled", "payout.reserved"),
    "unpriced_actions": _in_ledger("unpriced_actions"),
    "actions": _in_ledger("counts.actions"),
    # Null until it has both started and stopped.
    "duration_ms": col(Run.stopped_ms) - Run.started_ms,
}
FROM_TALLY: Columns = {
    "run_id": func.substr(Tally.id, len(tallies_from(0)) + 1, type_=Text),
    **{name: getattr(Tally, name) for name in FROM_LEDGER if name != "run_id"},
}


def exact_sum(nanos: Any, name: str) -> tuple[Any, Any]:
    """In two parts, since SQLite refuses a sum past 64 bits."""
    dollars, rest = nanos // NANOS_PER_USD, nanos % NANOS_PER_USD
    return func.sum(dollars).label(f"{name}_dollars"), func.sum(rest).label(f"{name}_nanos")
