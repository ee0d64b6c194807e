"""Attempts that share an idempotency token are one payout at their destination."""

from sqlmodel import col

from approvals.enforcer.ledger import Charge
from approvals.service.actions import summaries
from approvals.service.attempts import IS_IN_DOUBT, other_attempts
from approvals.service.context import Tx
from approvals.store.tables.runs import Action
from approvals.values.durations import DAY_MS

# A destination forgets a token in the end, commonly after a day.
_TOKEN_LASTS_MS = DAY_MS


def attempts_that_paid_no_more(tx: Tx, action: Action, charge: Charge) -> list[Action]:
    """The other attempts in doubt whose payout is this very one. Call it before `charge` is booked."""
    was_in_doubt = action.charge is None or action.charge.outcome == "unknown"
    if charge.outcome != "succeeded" or charge.payout == 0 or not was_in_doubt:
        return []
    if not (protected := [one for one in action.write_summary_ids if _has_several_with_one_token(tx, one)]):
        return []
    allowed_ms = action.allowed_ms or 0
    is_near = col(Action.allowed_ms).between(allowed_ms - _TOKEN_LASTS_MS, allowed_ms + _TOKEN_LASTS_MS)
    # What a person has said of an attempt stands.
    found = tx.all(other_attempts(action, protected).where(IS_IN_DOUBT, is_near, col(Action.resolved_by).is_(None)))
    return [attempt for attempt in found if not (attempt.charge and attempt.charge.payout == 0)]


def _has_several_with_one_token(tx: Tx, summary_id: str) -> bool:
    [writes] = summaries.read_history(tx, [summary_id]).all_writes()
    return bool(writes.protected_digest) and writes.unsettled + writes.unknown > 1
