"""How cards like a pending one were answered lately: those of its profile, with its tool and its reasons."""

from collections import Counter
from itertools import islice

import msgspec
from sqlmodel import col, select

from approvals.service.context import Db
from approvals.service.json_columns import inside
from approvals.store.tables.cards import Card
from approvals.values.durations import DAY_MS

_DAYS = 30
# Only so many of the profile's cards are looked at, so the cost does not grow with the store.
_MOST_SEARCHED = 1000
_MOST_COUNTED = 20


def like_cards_line(db: Db, card: Card) -> str:
    """Empty if there were none, or once the card has ended."""
    if card.status != "pending":
        return ""
    newest = (
        select(Card.id)
        .where(Card.profile == card.profile, col(Card.ended_ms) > db.now_ms - _DAYS * DAY_MS)
        .order_by(col(Card.ended_ms).desc())
        .limit(_MOST_SEARCHED)
        .subquery()
    )
    same_tool = (
        select(Card.status, inside(Card.concerns, "sources").as_string())
        .join_from(newest, Card, newest.c.id == Card.id)
        .where(col(Card.status) != "cancelled")
        .where(inside(Card.question, "action", "name").as_string() == card.question.action.name)
        .order_by(col(Card.ended_ms).desc())
    )
    reasons = card.concerns.sources.keys()
    alike = (
        status for status, sources in db.execute(same_tool).all() if msgspec.json.decode(sources).keys() == reasons
    )
    counts = Counter(islice(alike, _MOST_COUNTED))
    answers = [f"{counts[status]} {status}" for status in ("approved", "denied", "expired") if counts[status]]
    return f"Cards like this lately: {', '.join(answers)}." if answers else ""
