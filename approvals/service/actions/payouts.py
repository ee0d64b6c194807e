"""Keeping up with the identical payouts of a key's tasks.

One task never changes another's card, which would need that run's lock. It wakes the request that waits on the card.
"""

from msgspec.structs import replace

from approvals.enforcer.history import Payout, Payouts
from approvals.enforcer.ledger import Charge
from approvals.enforcer.repeats import MAYBE_PAID, OTHER_TASKS, PAID, PAID_MEANWHILE, PAYOUTS_CHANGED, paid_words
from approvals.enforcer.verdicts import Deny
from approvals.service.actions import summaries
from approvals.service.context import Tx
from approvals.service.notifications.announce import show_changed_reasons
from approvals.store import ids
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Action, Run

_OVERTAKEN = Deny("cancelled", PAYOUTS_CHANGED, PAID_MEANWHILE)
_NEEDLESS = Deny("cancelled", PAYOUTS_CHANGED, "The other task's payout did not happen, so there is nothing to ask.")


def note_payout(tx: Tx, action: Action, charge: Charge | None) -> None:
    """For a payout that has just been allowed, or settled with `charge`."""
    due_ms = (action.allowed_ms or 0) + (action.timeout_ms or 0)
    for summary_id in action.summary_ids or ():
        if ids.summary_kind(summary_id) == ids.PAYOUTS:
            payouts = summaries.read_summary(tx, summary_id, Payouts)
            payouts.note(action.id, min(due_ms, tx.now_ms) if charge else due_ms, charge)
            summaries.write_summary(tx, summary_id, payouts)
            tx.wake(summary_id)


def why_outdated(tx: Tx, card: Card, paid: dict[str, Payout]) -> Deny | None:
    """Why a card must end, now that other tasks have `paid`.

    A new payout is never added to an open card, since someone may be about to approve that as they last saw it.
    """
    shown = card.earlier_payouts or []
    if not paid.keys() <= set(shown):
        return _OVERTAKEN
    if paid or card.status != "pending" or card.concerns.sources != {"repeated_side_effect": OTHER_TASKS}:
        return None
    # A payout that has only grown old was still made, so waiting never gets round the card.
    earlier = [tx.get(Action, action_id) for action_id in shown]
    return _NEEDLESS if all(one and one.charge and one.charge.paid_nothing for one in earlier) else None


def confirm_payout(tx: Tx, run: Run, card: Card, paid: dict[str, Payout]) -> None:
    """Redraws a pending card once the payout that it shows as doubtful is known to have happened."""
    if paid_words(paid) == PAID and any(why.text == MAYBE_PAID for why in card.concerns.why):
        card.concerns.why = [replace(why, text=PAID) if why.text == MAYBE_PAID else why for why in card.concerns.why]
        show_changed_reasons(tx, run, card.id)
