"""An action that is `held`: saying what holds it, and voiding an approval that would hold it for good."""

from msgspec.structs import replace

from approvals.enforcer.reason_words import listed
from approvals.enforcer.verdicts import Deny
from approvals.service.context import Tx
from approvals.service.runs.holds import release_hold
from approvals.store import ids
from approvals.store.tables.runs import Run

_ABANDONED = Deny(
    "cancelled",
    detail="The restarted agent went on without asking for it, and other work needed what it held.",
    counts=False,
)


def void_abandoned_approval(tx: Tx, root: Run, holders: list[str]) -> bool:
    """Voids one approval that the agent has not asked about since it was restarted. Returns whether there was one."""
    for action_id in holders:
        if action_id in root.scope.carried_over and root.ledger.holds[action_id].approved:
            release_hold(tx, tx.require_for_update(Run, ids.run_id_of(action_id)), action_id, _ABANDONED)
            return True
    return False


def with_holders(denial: Deny, root: Run, holders: list[str]) -> Deny:
    states = {False: "which waits for a person", True: "which is approved and not yet used"}
    names = [f"{ids.card_id_of(one)} ({states[root.ledger.holds[one].approved]})" for one in holders]
    if not names and denial.source:
        names = [f"a card that counts in the budget {denial.source.removeprefix('budgets.')}"]
    return replace(denial, detail=f"It is held by {listed(names) or 'other model calls of this task'}.")
