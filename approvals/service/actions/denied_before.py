"""A person's denial stands: in the run, in the runs below it, and after a grant that only renews the budget."""

from approvals.enforcer.codes import CardReason
from approvals.enforcer.history import Asked, History
from approvals.service.actions import summaries
from approvals.service.context import Tx
from approvals.service.runs.holds import card_of
from approvals.store import ids
from approvals.store.tables.runs import Action, Run

# A grant, or a word on what happened, can remove these.
_PASSING: frozenset[CardReason] = frozenset(("over_budget", "over_shared_budget", "overrun", "ambiguous_retry"))


def asked_in_tree_id(root_id: str, asked_id: str) -> str:
    """The summary of a request's latest card in that run or any below it."""
    return ids.same_summary_in(root_id, asked_id) + "t"


def still_denied(tx: Tx, action: Action | None, history: History) -> bool:
    """A card that asked only about shared budgets was denied for as long as one of them is."""
    if not (action and action.denial and action.denial.code == "denied"):
        return False
    concerns = card_of(tx, action.id).concerns
    denied_accounts = {key.id for key, account in history.accounts if account.denied}
    return concerns.is_for_the_profile or not denied_accounts.isdisjoint(concerns.accounts)


def denied_before_a_grant(tx: Tx, root: Run, asked_id: str, history: History) -> Action | None:
    for run_id in root.scope.denied_in:
        if action_id := summaries.read_summary(tx, asked_in_tree_id(run_id, asked_id), Asked).action_id:
            action, reasons = tx.require_for_update(Action, action_id), card_of(tx, action_id).concerns.sources
            # By default every payout is over budget, so denying one says nothing about the budget.
            is_about_a_payout = "over_budget" in reasons and action.need is not None and action.need.payout.amount != 0
            stands = is_about_a_payout or not _PASSING.issuperset(reasons)
            return action if stands and still_denied(tx, action, history) else None
    return None
