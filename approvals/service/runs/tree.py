"""A child run and the runs above it. What it uses counts in each of them."""

from approvals.enforcer.ledger import Need
from approvals.service.context import Db, Tx
from approvals.store import ids
from approvals.store.tables.runs import Action, Run


def with_runs_above(db: Db, run: Run) -> list[Run]:
    """The topmost first, and `run` last. In a write they are locked."""
    return [*(db.require_for_update(Run, run_id) for run_id in run.above), run] if run.above else [run]


def root_of(db: Db, run: Run) -> Run:
    """The task's own run, which has its scope and its accounts, and is the one that a grant renews."""
    return db.require_for_update(Run, run.above[0]) if run.above else run


def runs_below(tx: Tx, run: Run) -> list[Run]:
    """Every run below this one, live or stopped, locked."""
    numbers = range(ids.run_number(run.id) + 1, root_of(tx, run).last_number + 1)
    later_ids = [ids.numbered_run_id(run.id, number) for number in numbers]
    tx.lock(Run, later_ids)
    return [later for run_id in later_ids if run.id in ((later := tx.require_for_update(Run, run_id)).above or ())]


def need_in(level: Run, action: Action, need: Need) -> Need:
    """An approval pays on top of just those runs in which the action did not fit."""
    if level.id == ids.run_id_of(action.id):
        return need
    plain = need.within_budget()
    return plain.on_top_of_budget(level.limits) if level.id in (action.on_top_above or ()) else plain
