"""What a replay needs beyond the runs themselves, and the replays that admins have asked for."""

from typing import Any

from sqlalchemy import Index
from sqlmodel import Field

from approvals.store.tables.columns import Id, Int, JsonText, Table


class KeptRequest(Table, table=True):
    """A request or a settlement of a profile with `keep_requests`. Its id begins with its action's."""

    __tablename__ = "kept_requests"
    __table_args__ = (Index("kept_requests_by_age", "profile", "kept_ms"),)

    id: Id
    profile: str
    kept_ms: Int
    sealed: bytes


class PolicyVersion(Table, table=True):
    """A policy that has been in force. Its id is the version that audit events name."""

    __tablename__ = "policy_versions"

    id: Id
    text: str


class Replay(Table, table=True):
    """It is stored so that any server can show it. It has ended once it has a report or a fault."""

    __tablename__ = "replays"

    id: Id
    started_by: str
    policy: str
    # When its process was last heard from.
    heard_ms: Int
    done: Int = 0
    total: Int = 0
    report: Any = Field(default=None, nullable=True, sa_type=JsonText)
    fault: str | None = None
