"""Showing at once that a person's votes count differently, now that their rights have changed."""

from sqlalchemy import ColumnElement
from sqlmodel import col, select

from approvals.service.cards.standing_uses import end_lapsed_standing
from approvals.service.context import Tx
from approvals.service.notifications.announce import INBOX_TOPIC, refresh
from approvals.store.tables.cards import Card
from approvals.store.tables.people import User
from approvals.store.tables.runs import Run


def voted_on_by(user: User) -> ColumnElement[bool]:
    return col(Card.votes).contains(f'"user_id":"{user.id}"', autoescape=True)


def recount_votes(tx: Tx, user: User) -> None:
    """Redraws open pages and posted messages. Nothing has happened to the cards, so no event is announced."""
    end_lapsed_standing(tx, user)
    voted = select(Card.id, Card.run_id).where(Card.status == "pending", voted_on_by(user))
    for card_id, run_id in tx.execute(voted).all():
        tx.wake(INBOX_TOPIC)
        if run := tx.get(Run, run_id):
            refresh(tx, run, card_id)
