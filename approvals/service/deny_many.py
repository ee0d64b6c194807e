"""Denying several cards at once. There is no such way to approve: each approval is a deliberate act of its own."""

from approvals.errors import Conflict, Forbidden, NotFound
from approvals.service.callers import Caller
from approvals.service.context import Tx
from approvals.service.decide import deny_card
from approvals.service.inputs import MAX_SCREEN_ROWS, Denial, invalid
from approvals.store import ids
from approvals.store.tables.runs import Run


def deny_cards(tx: Tx, caller: Caller, card_ids: list[str], denial: Denial) -> tuple[int, list[str]]:
    """Returns how many were denied, and for each of the others why it was not."""
    card_ids = list(dict.fromkeys(card_ids))
    if not 0 < len(card_ids) <= MAX_SCREEN_ROWS:
        raise invalid({"cards": f"must be chosen first, from 1 to {MAX_SCREEN_ROWS} of them"})
    tx.lock(Run, map(ids.run_id_of, card_ids))
    refusals = []
    for card_id in card_ids:
        try:
            deny_card(tx, caller, card_id, denial)
        except (Conflict, Forbidden, NotFound) as refusal:
            refusals.append(refusal.message)
    return len(card_ids) - len(refusals), refusals
