"""Counting a vote, and what an approval does once a card has all that it needs."""

from msgspec.structs import replace

from approvals.enforcer.card_reasons import apply_approval
from approvals.enforcer.codes import Door
from approvals.service.cards.standing import give_standing, remember
from approvals.service.context import Tx
from approvals.service.events import record
from approvals.service.notifications.announce import announce, refresh
from approvals.service.permissions.quorum import (
    agreed_additions,
    counted_votes,
    meter_to_add_to,
    profile_quorum,
    votes_missing,
)
from approvals.service.runs.holds import end_card, refresh_other_cards
from approvals.service.runs.state import run_state
from approvals.service.runs.tree import with_runs_above
from approvals.service.views.cost_impact import present_impact
from approvals.store import ids
from approvals.store.tables.cards import Card, Vote
from approvals.store.tables.runs import Action, Run


def count_vote(tx: Tx, run: Run, card: Card, vote: Vote, via: Door, *, topped_up: bool = False) -> None:
    """A top-up answers only for its account. It is no vote on anything else that the card asks."""
    card.votes, card.quorum = counted_votes(tx, card), profile_quorum(tx, card)
    if not topped_up:
        card.votes.append(vote)
    if not votes_missing(tx, card):
        card.votes = card.votes or [vote]
        _approve(tx, run, card, via)
    elif topped_up:
        refresh(tx, run, card.id)
    else:
        record(tx, run, "card.voted", card=card.id, by=vote.email, via=via)
        announce(tx, run, "card.voted", card.id)


def _approve(tx: Tx, run: Run, card: Card, via: Door) -> None:
    action = tx.require_for_update(Action, ids.action_id_of(card.id))
    action.status, card.quorum = "approved", max(card.quorum, len(card.votes))
    card.decided_by, card.decided_via = ", ".join(vote.email for vote in card.votes), via
    card.comment = "\n".join(vote.comment for vote in card.votes if vote.comment) or None
    added = agreed_additions(card)
    for level in with_runs_above(tx, run):
        level.ledger.holds[action.id].approved = True
        for meter, amount in added.items():
            level.ledger.meter(meter).extra += amount
        tx.wake(level.id)
    # From now on the card shows the figures on which it was approved.
    card.question = replace(card.question, cost_impact=present_impact(tx, card))
    if money := added[meter_to_add_to(card)]:
        refresh_other_cards(tx, run, action, added=money)
    apply_approval(run_state(tx, run), card.concerns, action.effect)
    end_card(tx, run, card, "approved", **{f"added_{meter}": amount for meter, amount in added.items()})
    if all(vote.remember for vote in card.votes):
        remember(tx, run, card, card.decided_by)
    give_standing(tx, run, card)
