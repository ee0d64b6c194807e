"""Looking up runs and their actions."""

from sqlmodel import col, select

from approvals.service.context import Db
from approvals.service.inputs import PageQuery
from approvals.service.permissions.access import as_agent, live_key
from approvals.service.permissions.callers import Caller
from approvals.service.permissions.visibility import visible_run
from approvals.service.queries.paging import bad_cursor, page_of_actions, shown
from approvals.service.views.actions import ActionView, action_view
from approvals.service.views.common import Page
from approvals.service.views.runs import OwnKey, RunView, run_view
from approvals.store import ids
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Action, Run


def own_key(db: Db, caller: Caller) -> OwnKey:
    key = live_key(db, as_agent(caller))
    profiles = {name: profile for name in key.profiles if (profile := db.context.policy.profiles.get(name))}
    folders = {folder for profile in profiles.values() for folder in (*profile.read.folders, *profile.write.folders)}
    return OwnKey(key.name, list(profiles), sorted(folders))


def get_run(db: Db, caller: Caller, run_id: str) -> RunView:
    return run_view(db, visible_run(db, caller, run_id))


def list_actions(db: Db, caller: Caller, run_id: str, query: PageQuery) -> Page[ActionView]:
    """In the order in which they were asked for."""
    run = visible_run(db, caller, run_id)
    first, last = ids.action_range(run.id)
    if query.cursor and not query.cursor.startswith(first):
        raise bad_cursor()
    later = select(Action).where(col(Action.id) > (query.cursor or first), col(Action.id) < last)
    page = page_of_actions(db, later.order_by(col(Action.id)), query.limit)
    return shown(page, lambda action: action_view(action, run))


def has_unused_approval(db: Db, action_id: str) -> bool:
    card_id = db.require(Action, action_id).card_id
    return card_id is not None and db.require(Card, card_id).approval is None


def is_cancelled(db: Db, run_id: str) -> bool:
    return db.require(Run, run_id).stop_reason == "cancelled"
