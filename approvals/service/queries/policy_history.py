"""Every policy that has been in force: when, from which server's file, and its text."""

from dataclasses import dataclass

from sqlmodel import col, select

from approvals.errors import NotFound
from approvals.service.context import Db
from approvals.service.permissions.access import require_admin
from approvals.service.permissions.callers import Manager
from approvals.store.tables.installation import PolicyChange
from approvals.store.tables.replays import PolicyVersion

_CAUSES = {
    "started": "A server started with it",
    "edited": "Its file was edited",
    "outlasted": "No running server had a newer file",
}


@dataclass(frozen=True, slots=True)
class PolicyChangeView:
    version: str
    at_ms: int
    server: str
    path: str
    why: str


def policy_history(db: Db, manager: Manager, most: int | None = None) -> list[PolicyChangeView]:
    """Newest first, so the first is in force."""
    require_admin(db, manager)
    changes = db.all(select(PolicyChange).order_by(col(PolicyChange.number).desc()).limit(most))
    return [PolicyChangeView(one.version, one.at_ms, one.server, one.path, _CAUSES[one.cause]) for one in changes]


def policy_text(db: Db, manager: Manager, version: str) -> str:
    require_admin(db, manager)
    if stored := db.get(PolicyVersion, version.strip().lower()):
        return stored.text
    raise NotFound("not_found", "No policy of that version has been in force.")
