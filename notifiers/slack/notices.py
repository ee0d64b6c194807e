"""The short messages: a reminder, an escalation, a notice, a private explanation, and someone's list of cards."""

from collections.abc import Sequence

from approvals.service.permissions.approvers import groups_in_words
from approvals.service.views.cards import CardView
from approvals.service.views.wording import money_line
from approvals.values.text import inert_name, visible_line

from ..wording import card_line, reason_titles
from .blocks import Json, fit, footer, link, literal, local_time, mentions, notice, paragraph, rich

MOST_LISTED = 10
_MOST_MENTIONED = 30


def reminder(card: CardView) -> Json:
    return _about(card, "Reminder", "is still unanswered.", [])


def escalation(card: CardView, groups: Sequence[str], slack_ids: Sequence[str]) -> Json:
    called = [mentions(slack_ids[:_MOST_MENTIONED])] if slack_ids else []
    who = fit(groups_in_words([*map(inert_name, groups)]), 500)
    return _about(card, "Escalated", f"needs more people, so {who} can now decide too.", called)


def _about(card: CardView, title: str, news: str, more: list[Json]) -> Json:
    text = f"{title}: {card_line(card)} {news}"
    return {"text": text, "blocks": [notice(text), *more, _expiry(card)]}


def to_approvers(payload: Json) -> Json:
    title = rich(paragraph(literal(fit(visible_line(payload["title"]), 300), bold=True)))
    blocks = [title, notice(payload["message"]), footer(link(payload["url"], "See more"))]
    return {"text": inert_name(payload["title"], 150), "blocks": blocks}


def explanation(text: str, linking_url: str | None) -> Json:
    linking = [footer(link(linking_url, "Link your account"))] if linking_url else []
    return {"text": "About your answer", "blocks": [notice(visible_line(text)), *linking]}


def waiting_list(cards: Sequence[CardView], total: int, inbox_url: str) -> Json:
    title = "Waiting for you, soonest to expire first" if cards else "Nothing is waiting for you."
    listed = [block for card in cards for block in (_entry(card), _expiry(card))]
    more = [footer(f"{total - len(cards):,} more", link(inbox_url, "Open the inbox"))] if total > len(cards) else []
    return {"text": title, "blocks": [notice(title), *listed, *more]}


def _entry(card: CardView) -> Json:
    name = literal(fit(visible_line(card.action.name), 80), bold=True)
    details = f" for {inert_name(card.asker.key)}: {reason_titles(card)}. {money_line(card)}"
    return rich(paragraph(name, literal(fit(details, 220))))


def _expiry(card: CardView) -> Json:
    return footer(f"Expires {local_time(card.expires_at)}", link(card.url, "Open the card"))
