"""Announcing that a `held` action may be asked for again. It has no card whose end would tell a parked job so."""

from sqlmodel import col, select

from approvals.enforcer.accounts import is_held
from approvals.enforcer.policy.budgets import budget_of
from approvals.service.context import Db, Tx
from approvals.service.notifications.announce import announce_unrecorded
from approvals.service.service import SWEEP_BATCH, Service
from approvals.store.tables.accounts import Account
from approvals.store.tables.runs import Action, Run


def note_held(root: Run, action: Action, account_id: str | None) -> None:
    """`account_id` is None where the action is held by cards of its own task."""
    root.held_by, root.held_action_id = account_id or root.id, action.id


def announce_unheld(tx: Tx, root: Run) -> None:
    """For when the run stops, or one of its cards frees what it held."""
    if root.held_by:
        root.held_by = root.held_action_id = None
        announce_unrecorded(tx, root, "run.unheld")


def announce_lifted_holds(service: Service) -> None:
    """A sweep, because other tasks' cards, a top-up, a new period and a new policy can each end an account's hold."""
    run_ids = service.read(_no_longer_held)
    for start in range(0, len(run_ids), SWEEP_BATCH):
        service.write(_announce, run_ids[start : start + SWEEP_BATCH])


def _no_longer_held(db: Db) -> list[str]:
    in_accounts = select(Run.id, Run.held_by, Run.held_action_id).where(col(Run.held_by).is_not(None))
    held = db.execute(in_accounts.where(Run.held_by != Run.id)).all()
    db.load(Action, (action_id for _, _, action_id in held))
    return [run_id for run_id, account_id, action_id in held if not _holds(db, account_id, action_id)]


def _holds(db: Db, account_id: str, action_id: str) -> bool:
    account, need = db.get(Account, account_id), db.require(Action, action_id).need
    budget = db.context.policy.all_budgets.get(budget_of(account_id))
    return bool(account and budget and need and db.now_ms < account.ends_ms and is_held(budget, account, need))


def _announce(tx: Tx, run_ids: list[str]) -> None:
    tx.lock(Run, run_ids)
    for run_id in run_ids:
        announce_unheld(tx, tx.require_for_update(Run, run_id))
