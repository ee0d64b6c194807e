"""Finding cards for the inbox and for the list of past decisions."""

import re
from typing import Annotated, Literal

from sqlalchemy import ColumnElement, and_, or_
from sqlmodel import col, func, select

from approvals.enforcer.policy.model import CardReasonField
from approvals.service.cards.recount import voted_on_by
from approvals.service.context import Db
from approvals.service.inputs import ScreenQuery
from approvals.service.json_columns import inside
from approvals.service.masking import stored_filters
from approvals.service.permissions.access import as_user
from approvals.service.permissions.approvers import approver_refusal, budget_refusal
from approvals.service.permissions.callers import Caller
from approvals.service.permissions.card_groups import card_groups, in_groups
from approvals.service.permissions.visibility import asks_about, visibility_of
from approvals.service.queries.card_reasons import has_reason
from approvals.service.queries.matching import SearchText, has_words
from approvals.service.queries.paging import page_of, shown
from approvals.service.views.cards import CardView, card_view
from approvals.service.views.common import Page
from approvals.store import ids
from approvals.store.tables.cards import Card
from approvals.store.tables.people import User
from approvals.store.tables.runs import Run
from approvals.values.fields import AnyCase, LowerName

_CARD_ID = re.compile(r"card_[0-9a-f]+")
_TASK_ID = inside(Card.question, "asker", "task_id").as_string()
# A task that the agent did not name is named after its run.
_GENERATED_TASK_ID = func.replace(func.substr(Card.run_id, 1, ids.TASK_PREFIX_LENGTH), "run_", "task_")
_SEARCHED = {
    "action": ("name", "destination", "other_destinations", "recipients"),
    "asker": ("key", "process", "purpose"),
}


class CardSearch(ScreenQuery):
    q: SearchText | None = None
    profile: LowerName | None = None
    reason: CardReasonField | None = None


class InboxSearch(CardSearch):
    show: Annotated[Literal["mine", "escalated"], AnyCase] | None = None


class DecisionSearch(CardSearch):
    status: Annotated[Literal["approved", "denied", "expired", "cancelled"], AnyCase] | None = None


def count_pending(db: Db, caller: Caller) -> int:
    return _count(db, Card.expires_ms > db.now_ms, visibility_of(db, caller).cards())


def search_inbox(db: Db, caller: Caller, search: InboxSearch) -> tuple[Page[CardView], int]:
    """A page of pending cards, soonest to expire first, and how many match in all."""
    user, conditions = as_user(db, caller), _conditions(db, caller, search)
    if search.show:
        conditions.append(_answerable_by(db, user) if search.show == "mine" else col(Card.escalated).is_(True))
    cards = select(Card).where(Card.status == "pending", *conditions)
    page = page_of(db, cards, search, Card.expires_ms, newest_first=False)
    db.load(Run, {card.run_id for card in page.items})
    return shown(page, lambda card: card_view(db, card, with_arguments=False)), _count(db, *conditions)


def next_to_answer(db: Db, user: User) -> str | None:
    """Of the cards that this person may answer, the one that expires soonest."""
    cards = select(Card.id).where(Card.status == "pending", _answerable_by(db, user))
    return db.execute(cards.order_by(col(Card.expires_ms), col(Card.id)).limit(1)).scalar()


def search_decisions(db: Db, caller: Caller, search: DecisionSearch) -> Page[CardView]:
    cards = select(Card).where(col(Card.ended_ms).is_not(None), *_conditions(db, caller, search))
    if search.status:
        # LIKE keeps the planner on the index that is already in order, where `=` would have it sort every match.
        cards = cards.where(col(Card.status).like(search.status))
    page = page_of(db, cards, search, Card.ended_ms, newest_first=True)
    return shown(page, lambda card: card_view(db, card, with_arguments=False))


def _count(db: Db, *conditions: ColumnElement[bool] | bool) -> int:
    return db.execute(select(func.count()).where(Card.status == "pending", *conditions)).scalar() or 0


def _conditions(db: Db, caller: Caller, search: CardSearch) -> list[ColumnElement[bool]]:
    conditions, search = [visibility_of(db, caller).cards()], stored_filters(db.context.keyring, search)
    if search.q:
        texts = [inside(Card.question, part, name).as_string() for part, names in _SEARCHED.items() for name in names]
        for word in search.q.split():
            # Any short number is somewhere in many random ids, so one is found only by its start, or by a card's link.
            card_id = _CARD_ID.search(word.lower())
            task = _TASK_ID if word.lower().startswith("task_") else func.nullif(_TASK_ID, _GENERATED_TASK_ID)
            in_texts = has_words(word, *texts, task, Card.decided_by, Card.comment)
            conditions.append(or_(in_texts, col(Card.id).startswith(card_id[0])) if card_id else in_texts)
    if search.profile:
        conditions.append(col(Card.profile) == search.profile)
    if search.reason:
        conditions.append(has_reason(search.reason))
    return conditions


def _answerable_by(db: Db, user: User) -> ColumnElement[bool]:
    waiting = card_groups(db, col(Card.status) == "pending")
    own, once_escalated = (
        in_groups(db, [group for group in waiting if not approver_refusal(db, user, *group, escalated=escalated)])
        for escalated in (False, True)
    )
    # A card that asks only about shared budgets needs none of its profile's approvers.
    for_profile = and_(col(Card.quorum) > 0, or_(own, and_(col(Card.escalated).is_(True), once_escalated)))
    for_budgets = [asks_about(name) for name in db.context.policy.budgets if not budget_refusal(db, user, name)]
    return and_(or_(for_profile, *for_budgets), ~voted_on_by(user))
