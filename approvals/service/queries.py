"""Looking at runs, actions and cards. A door reads through `look`, so that nothing overdue is shown as live."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from sqlmodel import col, func, select

from approvals.service.access import as_agent, as_user, existing_card, live_key, live_user, visible_run
from approvals.service.callers import Agent, Caller
from approvals.service.context import Db
from approvals.service.expire import expire_overdue
from approvals.service.inputs import CardQuery, PageQuery, RunQuery
from approvals.service.paging import bad_cursor, page_of, page_of_actions, shown
from approvals.service.present import action_view, card_view, run_view
from approvals.service.service import Service
from approvals.service.views import ActionView, CardView, OwnKey, Page, RunView
from approvals.store import ids
from approvals.store.tables.cards import Card, CardArguments
from approvals.store.tables.runs import Action, Run

P = ParamSpec("P")
T = TypeVar("T")

_ARGUMENTS_SIZE = select(func.length(CardArguments.arguments)).where(CardArguments.id == Card.id).scalar_subquery()
_CARD_SIZE = func.length(Card.question) + func.length(Card.concerns) + func.coalesce(_ARGUMENTS_SIZE, 0)


def look(service: Service, query: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
    expire_overdue(service)
    return service.read(query, *args, **kwargs)


def own_key(db: Db, caller: Caller) -> OwnKey:
    key = live_key(db, as_agent(caller))
    return OwnKey(key.name, [name for name in key.profiles if name in db.context.policy.profiles])


def get_run(db: Db, caller: Caller, run_id: str) -> RunView:
    return run_view(db, visible_run(db, caller, run_id))


def list_runs(db: Db, caller: Caller, query: RunQuery) -> Page[RunView]:
    """Newest first. A key sees only its own runs, and a run token only its one."""
    runs = select(Run)
    if not isinstance(caller, Agent):
        live_user(db, caller)
    elif caller.run_id:
        runs = runs.where(Run.id == visible_run(db, caller, caller.run_id).id)
    else:
        runs = runs.where(Run.key_id == live_key(db, caller).id)
    filters = {"status": query.status, "task_id": query.task_id, "profile": query.profile}
    runs = runs.filter_by(**{name: value for name, value in filters.items() if value})
    return shown(page_of(db, runs, query, Run.created_ms, newest_first=True), lambda run: run_view(db, run))


def list_actions(db: Db, caller: Caller, run_id: str, query: PageQuery) -> Page[ActionView]:
    """In the order in which they were asked for."""
    run = visible_run(db, caller, run_id)
    first, last = ids.action_range(run.id)
    if query.cursor and not query.cursor.startswith(first):
        raise bad_cursor()
    later = select(Action).where(col(Action.id) > (query.cursor or first), col(Action.id) < last)
    page = page_of_actions(db, later.order_by(col(Action.id)), query.limit)
    return shown(page, lambda action: action_view(action, run))


def get_card(db: Db, caller: Caller, card_id: str) -> CardView:
    as_user(db, caller)
    return card_view(db, existing_card(db, card_id))


def list_cards(db: Db, caller: Caller, query: CardQuery, *, with_arguments: bool = True) -> Page[CardView]:
    """Pending cards come soonest to expire first, and any other list newest first."""
    as_user(db, caller)
    cards = select(Card).where(Card.run_id == query.run_id) if query.run_id else select(Card)
    if query.status == "ended":
        cards = cards.where(col(Card.ended_ms).is_not(None))
    elif query.status:
        cards = cards.where(Card.status == query.status)
    by = {"ended": Card.ended_ms, "pending": Card.expires_ms}.get(query.status or "", Card.created_ms)
    size = _CARD_SIZE if with_arguments else None
    page = page_of(db, cards, query, by, newest_first=query.status != "pending", size=size)
    if with_arguments:
        db.load(CardArguments, [card.id for card in page.items])
    return shown(page, lambda card: card_view(db, card, with_arguments=with_arguments))
