"""Tasks, their runs, and the actions of each."""

from typing import Any

from msgspec import Struct
from sqlalchemy import ForeignKeyConstraint, Index
from sqlmodel import AutoString, Field

from approvals.enforcer.codes import ActionStatus, Effect, Kind, Reason, RepeatCheck, RunStatus, StopReason
from approvals.enforcer.digests import DIGEST_VERSION
from approvals.enforcer.history import RunScope, Summary
from approvals.enforcer.ledger import Charge, Ledger, Limits, Need
from approvals.enforcer.verdicts import Deny
from approvals.store import ids
from approvals.store.tables.columns import (
    CLUSTERED,
    Id,
    Int,
    JsonText,
    OptionalInt,
    OptionalRef,
    Ref,
    Table,
    partial_index,
)


class Task(Table, table=True):
    """Its id is a digest of the agent key and the caller's `task_id`."""

    __tablename__ = "tasks"
    __table_args__ = CLUSTERED

    id: Id
    latest_run_id: Ref


class Share(Struct):
    """What a run, with those below it, has used of one account."""

    account_id: str
    cost: int
    payout: int
    actions: int


class EditedCall(Struct, frozen=True):
    """A request that a person has edited: its digest, its tool, and the action that stands for it now."""

    digest: str
    name: str
    action_id: str


class Run(Table, table=True):
    __tablename__ = "runs"
    __table_args__ = (
        ForeignKeyConstraint(["key_id"], ["agent_keys.id"]),
        Index("runs_by_deadline", "status", "deadline_ms"),
        Index("runs_by_age", "created_ms", "id"),
        Index("runs_by_task", "task_id"),
        Index("runs_needing_grant", "needs_grant", "created_ms"),
        partial_index("runs_held", "held_by", where="held_by IS NOT NULL"),
    )

    id: Id
    key_id: Ref
    task_id: str
    profile: str
    status: RunStatus = Field(sa_type=AutoString)
    created_ms: Int
    # While the run waits to be picked up: when the grant lapses.
    deadline_ms: Int
    limits: Limits = Field(sa_type=JsonText)
    ledger: Ledger = Field(default_factory=Ledger, sa_type=JsonText)
    scope: RunScope = Field(default_factory=RunScope, sa_type=JsonText)
    shares: list[Share] = Field(default_factory=list, sa_type=JsonText)
    shadow: bool = False
    purpose: str | None = None
    process: str | None = None
    tags: dict[str, str] = Field(default_factory=dict, sa_type=JsonText)
    # The email of its key's owner, when its task began.
    owner: str | None = None
    started_ms: OptionalInt = None
    # Of the first request that opened it with one.
    trace_id: str | None = None
    # For the topmost run, while a card holds one of its actions: the account's id, or its own for a card of its task.
    held_by: OptionalRef = None
    held_action_id: OptionalRef = None

    stopped_ms: OptionalInt = None
    stop_reason: StopReason | None = Field(default=None, sa_type=AutoString)
    stopped_by: str | None = None
    note: str | None = None
    # The actions that it was still asking for when it stopped.
    unanswered: list[str] | None = Field(default=None, sa_type=JsonText)
    # The writes that earlier runs were still asking for, and that this one did not do either.
    left_undone: list[str] | None = Field(default=None, sa_type=JsonText)
    needs_grant: bool = False
    declined_by: str | None = None
    decline_reason: str | None = None
    # How many requests have been stored since it stopped.
    late_requests: OptionalInt = None

    # For a child run: the runs that it is within, the topmost first.
    above: list[str] | None = Field(default=None, sa_type=JsonText)
    live_children: list[str] | None = Field(default=None, sa_type=JsonText)
    # For the topmost run: how many have been opened below it.
    runs_below: int = 0
    # For the topmost run: the edits that people have made in its task, oldest first.
    edits: list[EditedCall] | None = Field(default=None, sa_type=JsonText)

    # The stopped run whose grant made this one.
    parent_id: OptionalRef = None
    successor_id: OptionalRef = None
    granted_by: str | None = None
    grant_reason: str | None = None

    # The version of the digests under which its task began.
    digest_version: int = DIGEST_VERSION
    token_serial: Int = 0
    action_serial: Int = 0
    event_count: Int = 0
    last_event_ms: Int = 0
    last_event_hash: bytes = b""

    @property
    def last_number(self) -> int:
        """The number, among its task's runs, of the latest run below it or else of itself."""
        return ids.run_number(self.id) + self.runs_below

    def inherited(self) -> dict[str, Any]:
        """What a child run and a granted run take over unchanged."""
        return {"tags": self.tags, "owner": self.owner}


BEING_RELAYED = "relayed AND status = 'allowed'"


class Action(Table, table=True):
    """`pending` and `approved` while it has a hold; then `allowed` and `settled`, or `denied`."""

    __tablename__ = "actions"
    __table_args__ = (
        partial_index("actions_by_standing", "standing_id", "created_ms", where="standing_id IS NOT NULL"),
        partial_index("actions_being_relayed", "id", where=BEING_RELAYED),
        CLUSTERED,
    )

    id: Id
    status: ActionStatus = Field(sa_type=AutoString)
    name: str
    kind: Kind = Field(sa_type=AutoString)
    effect: Effect = Field(sa_type=AutoString)
    created_ms: Int
    destination: str | None = None
    operation: str | None = None
    model: str | None = None
    card_id: OptionalRef = None
    # The standing approval under which it was allowed.
    standing_id: OptionalRef = None
    need: Need | None = Field(default=None, sa_type=JsonText)
    denial: Deny | None = Field(default=None, sa_type=JsonText)
    would_have: list[Reason] | None = Field(default=None, sa_type=JsonText)
    # The run's committed cost, and what had been added to its budget, when this was asked for.
    spent_before: tuple[int, int] = Field(default=(0, 0), sa_type=JsonText)

    # When it began to count in accounts, and their places in the topmost run's `shares`.
    reserved_ms: OptionalInt = None
    shares: list[int] | None = Field(default=None, sa_type=JsonText)
    # The accounts, and the runs above its own, on top of which an approval pays for it.
    shares_on_top: list[int] | None = Field(default=None, sa_type=JsonText)
    on_top_above: list[str] | None = Field(default=None, sa_type=JsonText)
    allowed_ms: OptionalInt = None
    timeout_ms: OptionalInt = None
    # The summaries that bear on it, and that its settlement updates.
    summary_ids: list[str] | None = Field(default=None, sa_type=JsonText)
    repeat_check: RepeatCheck | None = Field(default=None, sa_type=AutoString)

    settled_ms: OptionalInt = None
    charge: Charge | None = Field(default=None, sa_type=JsonText)
    # It was settled after its run had stopped.
    late: bool = False
    # Of the agent's latest settlement. A person's leaves it as it is.
    settlement_digest: str | None = None
    # The person whose word its charge rests on.
    resolved_by: str | None = None
    reference: str | None = None
    remote_state: str | None = None
    status_code: int | None = None
    # The server carries it out itself, through the gateway or a connection, and settles it from what it sees.
    relayed: bool = False

    @property
    def write_summary_ids(self) -> list[str]:
        """Those that identify its piece of work: its operation's, and that of identical writes if they count."""
        kinds = {"content": (ids.OPERATION, ids.WRITES)}.get(self.repeat_check or "", (ids.OPERATION,))
        return [summary_id for summary_id in self.summary_ids or () if ids.summary_kind(summary_id) in kinds]


class HistorySummary(Table, table=True):
    """One of the enforcer's summaries of a task's history, or of a key's identical payouts."""

    __tablename__ = "history_summaries"
    __table_args__ = CLUSTERED

    id: Id
    summary: Summary = Field(sa_type=JsonText)


class IdempotencyRecord(Table, table=True):
    """What became of the request that an `Idempotency-Key` names."""

    __tablename__ = "idempotency_records"
    __table_args__ = CLUSTERED

    id: Id
    body_digest: str
    target_id: Ref
    # This request, and no other that joined it, was the one allowed.
    allowed: bool = False
    # When it was told `held`, if that is its latest answer.
    held_ms: OptionalInt = None


class ToolCost(Table, table=True):
    """The most that one call of a tool cost, on the latest day on which it reported a cost and on the one before."""

    __tablename__ = "tool_costs"
    __table_args__ = CLUSTERED

    id: Id
    day: Int
    most: Int = 0
    most_before: Int = 0
