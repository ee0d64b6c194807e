"""How cards like a pending one were answered lately: those of its profile, with its tool and its reasons."""

from collections import Counter
from itertools import islice

import msgspec
from sqlmodel import col, select

from approvals.enforcer.codes import ABOUT_THE_RUN, CardReason
from approvals.service.context import Db
from approvals.service.json_columns import OUTCOME, inside
from approvals.store.tables.cards import Card
from approvals.values.durations import DAY_MS

_DAYS = 30
# Only so many of the profile's cards are looked at, so the cost does not grow with the store.
_MOST_SEARCHED = 1000
_MOST_COUNTED = 20
# After so many approvals, with no denial or edit, the card says what would end the asking.
_HABIT = 3
_POLICY_CHANGES: dict[CardReason, str] = {
    "over_budget": "raise {source}",
    "new_destination": "add where it goes to {source}",
    "new_recipient": "add the recipient to {source}",
    "unknown_tool": "give the tool a rule",
    "policy_rule": "change {source}",
}
_ENDED_BY_A_WAIVER = ("production_write", "external_message", "destructive", "publishes")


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
        select(OUTCOME, inside(Card.concerns, "sources").as_string())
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
    answers = [f"{counts[status]} {status}" for status in ("approved", "edited", "denied", "expired") if counts[status]]
    is_a_habit = counts["approved"] >= _HABIT and not (counts["denied"] or counts["edited"])
    advice = f" {_how_to_stop_asking(card)}" if is_a_habit and card.status == "pending" else ""
    return f"Cards like this lately: {', '.join(answers)}.{advice}".strip() if answers else ""


def _how_to_stop_asking(card: Card) -> str:
    sources = card.concerns.sources
    changes = [change.format(source=sources[reason]) for reason, change in _POLICY_CHANGES.items() if reason in sources]
    waivers = [f'"{reason}"' for reason in sources if reason in _ENDED_BY_A_WAIVER]
    if len(changes) + len(waivers) < len(sources):
        return ""
    changes += [f"give it a rule with waive = [{', '.join(waivers)}]"] if waivers else []
    rule = f"an admin can {' and '.join(changes)} in the policy."
    if card.scope and ABOUT_THE_RUN.isdisjoint(sources):
        return f"To be asked less, allow it for a while, or {rule}"
    return f"To stop these cards, {rule}"
