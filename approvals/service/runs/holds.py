"""Ending a card, and freeing what its action holds. A denial, a withdrawal and an expiry all come this way."""

from approvals.enforcer.codes import CardStatus, RefusalReason
from approvals.enforcer.ledger import Need
from approvals.enforcer.verdicts import Deny
from approvals.service.budgets.booking import release_accounts
from approvals.service.context import Tx
from approvals.service.events import record
from approvals.service.notifications.announce import announce, refresh
from approvals.service.runs.tree import root_of, with_runs_above
from approvals.service.runs.unheld import announce_unheld
from approvals.store import ids
from approvals.store.tables.accounts import Account
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Action, Run

_CARD_ENDINGS: dict[RefusalReason, CardStatus] = {"denied": "denied", "expired": "expired"}


def card_of(tx: Tx, action_id: str) -> Card:
    return tx.require_for_update(Card, ids.card_id_of(action_id))


def end_card(tx: Tx, run: Run, card: Card, status: CardStatus, **details: object) -> None:
    card.status, card.ended_ms, card.escalates_ms = status, tx.now_ms, None
    stop_asking_accounts(tx, card)
    comment_digest = card.comment and tx.context.keyring.digest(card.comment)
    by, via = card.decided_by, card.decided_via
    record(tx, run, f"card.{status}", card=card.id, by=by, via=via, comment_digest=comment_digest, **details)
    announce(tx, run, f"card.{status}", card.id)
    tx.wake(run.id)


def stop_asking_accounts(tx: Tx, card: Card) -> None:
    """The actions that were waiting on this card can now file their own, or be denied."""
    for account_id in card.concerns.accounts:
        tx.require_for_update(Account, account_id).card_id = None
        tx.wake(account_id)


def refresh_other_cards(tx: Tx, run: Run, action: Action, *, added: int = 0) -> None:
    """A card's figures take in the run's other cards, so posted messages are drawn again when one of those changes."""
    moves_money = action.need and (action.need.cost.amount or action.need.payout.amount)
    root = root_of(tx, run)
    if root.status == "running" and (moves_money or added):
        for action_id in root.ledger.pending:
            if action_id != action.id:
                refresh(tx, tx.require(Run, ids.run_id_of(action_id)), ids.card_id_of(action_id))


def end_hold(tx: Tx, run: Run, action: Action) -> Need:
    """Frees what the action holds in its run, the runs above and their accounts, and returns what it needs."""
    levels, need = with_runs_above(tx, run), run.ledger.holds[action.id].need
    for level in levels:
        del level.ledger.holds[action.id]
        tx.wake(level.id)
    release_accounts(tx, levels[0], action, need)
    announce_unheld(tx, levels[0])
    return need


def release_hold(tx: Tx, run: Run, action_id: str, denial: Deny, *, counts: bool = False) -> None:
    """Denies an action that was waiting for a person, or whose approval has not been claimed."""
    action, card = tx.require_for_update(Action, action_id), card_of(tx, action_id)
    action.status, action.denial = "denied", denial
    end_hold(tx, run, action)
    refresh_other_cards(tx, run, action)
    if card.status == "pending":
        end_card(tx, run, card, _CARD_ENDINGS.get(denial.code, "cancelled"), reason=denial.code, counts=counts)
    else:
        card.approval = "void"
        record(tx, run, "card.voided", card=card.id, reason=denial.code, counts=counts)
        announce(tx, run, "card.voided", card.id)
        tx.wake(run.id)
