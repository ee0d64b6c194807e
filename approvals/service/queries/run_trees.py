"""A run and its children in queries. Its ledger already holds what they use, so only the topmost is ever added up."""

from typing import Any

from sqlalchemy import ColumnElement, Select, Text, and_, func
from sqlalchemy.orm import aliased
from sqlmodel import col

from approvals.service.json_columns import inside
from approvals.store import ids
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Run

# A run's children are numbered on from it, and the run that is granted after it from the last of them.
TREE_END: Any = func.coalesce(Run.successor_id, func.substr(Run.id, 1, ids.TASK_PREFIX_LENGTH, type_=Text) + "g")


def in_tree(run_id: Any) -> ColumnElement[bool]:
    """Whether `run_id` is a topmost `Run` or one of the runs below it."""
    return and_(run_id >= Run.id, run_id < TREE_END)


def anywhere_below(run_id: str) -> ColumnElement[bool]:
    same_task = and_(col(Run.id) > run_id, col(Run.id) < run_id[: ids.TASK_PREFIX_LENGTH] + "g")
    return and_(same_task, col(Run.above).contains(f'"{run_id}"', autoescape=True))


def directly_within(run_id: str) -> ColumnElement[bool]:
    return and_(anywhere_below(run_id), col(Run.above).endswith(f'"{run_id}"]', autoescape=True))


def of_cards(statement: Select[*tuple[Any, ...]]) -> Select[*tuple[Any, ...]]:
    """Joins each `Card` to the topmost `Run` above it."""
    asker = aliased(Run)
    topmost: Any = func.coalesce(inside(asker.above, 0).as_string(), asker.id)
    return statement.join_from(Card, asker, col(Card.run_id) == asker.id).join(Run, Run.id == topmost)
