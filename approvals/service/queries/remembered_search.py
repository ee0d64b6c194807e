"""Finding what is remembered, for the page that lists it."""

from sqlmodel import select

from approvals.service.context import Db
from approvals.service.inputs import PageQuery
from approvals.service.masking import stored_filters
from approvals.service.permissions.access import as_user
from approvals.service.permissions.approvers import cancel_refusal
from approvals.service.permissions.callers import Caller
from approvals.service.permissions.visibility import Visibility
from approvals.service.queries.matching import SearchText, has_words
from approvals.service.queries.paging import page_of
from approvals.service.views.common import Page
from approvals.store.tables.cards import Card, Remembered


class RememberedSearch(PageQuery):
    q: SearchText | None = None


def search_remembered(db: Db, caller: Caller, search: RememberedSearch) -> tuple[Page[Remembered], set[str]]:
    """A page, newest first, and the profiles on it for which the caller may revoke."""
    user = as_user(db, caller)
    search = stored_filters(db.context.keyring, search)
    found = select(Remembered).where(
        has_words(search.q, Remembered.value, Remembered.profile, Remembered.remembered_by),
        select(Card.id).where(Card.id == Remembered.card_id, Visibility(db, user).cards()).exists(),
    )
    page = page_of(db, found, search, Remembered.remembered_ms, newest_first=True)
    return page, {entry.profile for entry in page.items if cancel_refusal(db, user, entry.profile, None) is None}
