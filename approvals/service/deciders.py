"""Whom to tell about a card, and which cards to tell someone about."""

from sqlmodel import and_, col, false, or_, select

from approvals.service.access import approver_refusal, as_user
from approvals.service.callers import Caller
from approvals.service.context import Db
from approvals.service.present import card_view
from approvals.service.views import CardView
from approvals.store.tables.cards import Card
from approvals.store.tables.people import User


def deciders(db: Db, profile: str, *, escalated: bool = False) -> list[User]:
    users = db.all(select(User).where(col(User.removed_ms).is_(None)).order_by(col(User.email)))
    return [user for user in users if approver_refusal(db, user, profile, escalated=escalated) is None]


def added_by_escalation(db: Db, profile: str) -> list[User]:
    return [user for user in deciders(db, profile, escalated=True) if approver_refusal(db, user, profile)]


def cards_waiting_for(db: Db, caller: Caller, most: int) -> list[CardView]:
    """The pending cards that the caller may answer and has not yet approved, soonest to expire first."""
    user, pending = as_user(db, caller), col(Card.status) == "pending"
    theirs = [
        and_(Card.profile == profile, Card.escalated == escalated)
        for profile, escalated in db.execute(select(Card.profile, Card.escalated).where(pending).distinct())
        if approver_refusal(db, user, profile, escalated=escalated) is None
    ]
    unanswered = ~col(Card.votes).contains(f'"user_id":"{user.id}"', autoescape=True)
    cards = select(Card).where(pending, or_(false(), *theirs), unanswered).order_by(col(Card.expires_ms), col(Card.id))
    return [card_view(db, card, with_arguments=False) for card in db.all(cards.limit(most))]
