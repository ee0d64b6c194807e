"""Looking up cards."""

from contextlib import suppress

from sqlmodel import col, func, select

from approvals.errors import Unavailable
from approvals.service.context import Db
from approvals.service.inputs import CardQuery
from approvals.service.permissions.callers import Caller
from approvals.service.permissions.visibility import visibility_of, visible_card
from approvals.service.queries.paging import page_of, shown
from approvals.service.service import Service
from approvals.service.views.cards import CardView, card_view
from approvals.service.views.common import Page
from approvals.service.views.earlier_writes import REPEATS, EarlierWrite, earlier_writes
from approvals.store.tables.cards import Card, CardArguments

_ARGUMENTS_SIZE = select(func.length(CardArguments.arguments)).where(CardArguments.id == Card.id).scalar_subquery()

_CARD_SIZE = func.length(Card.question) + func.length(Card.concerns) + func.coalesce(_ARGUMENTS_SIZE, 0)


def get_card(db: Db, caller: Caller, card_id: str) -> CardView:
    return card_view(db, visible_card(db, caller, card_id), reader=caller)


async def add_earlier_writes(service: Service, caller: Caller, view: CardView) -> CardView:
    """Completes a view that a verb has made."""

    def found(db: Db) -> list[EarlierWrite]:
        return earlier_writes(db, db.require(Card, view.id), caller)

    if REPEATS.intersection(view.reasons):
        # The verb's answer stands, whether or not the database can still be read.
        with suppress(Unavailable):
            view.earlier_writes = await service.shares.of(caller).on_thread(lambda: service.read(found))
    return view


def list_cards(db: Db, caller: Caller, query: CardQuery, *, with_arguments: bool = True) -> Page[CardView]:
    """Pending cards come soonest to expire first, and any other list newest first."""
    cards = select(Card).where(visibility_of(db, caller).cards())
    if query.run_id:
        cards = cards.where(Card.run_id == query.run_id)
    if query.status == "ended":
        cards = cards.where(col(Card.ended_ms).is_not(None))
    elif query.status not in (None, "all"):
        cards = cards.where(Card.status == query.status)
    by = {"ended": Card.ended_ms, "pending": Card.expires_ms}.get(query.status or "", Card.created_ms)
    size = _CARD_SIZE if with_arguments else None
    page = page_of(db, cards, query, by, newest_first=query.status != "pending", size=size)
    if with_arguments:
        db.load(CardArguments, [card.id for card in page.items])
    return shown(page, lambda card: card_view(db, card, with_arguments=with_arguments, reader=caller))
