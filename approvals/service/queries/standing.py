"""Finding standing approvals, and what is remembered."""

from typing import Annotated, Literal

from sqlmodel import col, or_, select

from approvals.service.context import Db
from approvals.service.inputs import PageQuery
from approvals.service.live import RUN_IS_LIVE
from approvals.service.masking import stored_filters
from approvals.service.permissions.access import as_user
from approvals.service.permissions.callers import Caller
from approvals.service.permissions.visibility import Visibility
from approvals.service.queries.matching import SearchText, has_words
from approvals.service.queries.paging import page_of, shown
from approvals.service.views.common import Page
from approvals.service.views.standing import StandingView, standing_view
from approvals.store.tables.cards import StandingApproval
from approvals.store.tables.runs import Run
from approvals.values.fields import AnyCase


class StandingQuery(PageQuery):
    q: SearchText | None = None
    status: Annotated[Literal["active", "all"], AnyCase] = "active"


def list_standing(db: Db, caller: Caller, query: StandingQuery) -> Page[StandingView]:
    """Newest first."""
    user, query, table = as_user(db, caller), stored_filters(db.context.keyring, query), StandingApproval
    found = select(table).where(
        has_words(query.q, table.value, table.profile, table.given_by),
        Visibility(db, user).standing(),
    )
    if query.status == "active":
        is_live = select(Run.id).where(Run.id == table.run_id, RUN_IS_LIVE).exists()
        found = found.where(
            or_(col(table.ends_ms).is_(None), col(table.ends_ms) > db.now_ms), or_(col(table.run_id).is_(None), is_live)
        )
    return shown(page_of(db, found, query, table.given_ms, newest_first=True), lambda one: standing_view(db, user, one))


def get_standing(db: Db, caller: Caller, standing_id: str) -> StandingView:
    """For a repeat of the request that revoked it."""
    return standing_view(db, as_user(db, caller), db.require(StandingApproval, standing_id))
