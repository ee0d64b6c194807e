"""Questions to people, and what their answers leave behind."""

from typing import Any

from msgspec import Struct
from sqlalchemy import ForeignKeyConstraint, Index
from sqlmodel import AutoString, Field

from approvals.enforcer.codes import ApprovalUse, CardStatus, Door
from approvals.enforcer.standing import Scope
from approvals.enforcer.verdicts import Concerns
from approvals.store.tables.columns import Id, Int, JsonText, OptionalInt, OptionalRef, PackedJsonText, Ref, Table
from approvals.store.tables.question import Question


class Terms(Struct, frozen=True):
    """Of a standing approval. With no `for_ms` it lasts for the run."""

    for_ms: int | None
    max_uses: int | None
    max_amount: int | None


class Vote(Struct, frozen=True):
    user_id: str
    email: str
    at_ms: int
    comment: str | None
    # For the run's costs, or for its payouts if those are what ran out.
    add_cost: int
    add_tokens: int
    remember: bool
    standing: Terms | None = None


class Card(Table, table=True):
    __tablename__ = "cards"
    __table_args__ = (
        ForeignKeyConstraint(["run_id"], ["runs.id"]),
        Index("cards_by_expiry", "status", "expires_ms", "id"),
        Index("cards_by_age", "created_ms", "id"),
        Index("cards_by_ending", "ended_ms", "id"),
        Index("cards_by_profile", "profile", "ended_ms", "id"),
        Index("cards_by_run", "run_id"),
        Index("cards_by_escalation", "escalates_ms"),
    )

    id: Id
    run_id: Ref
    profile: str
    status: CardStatus = Field(sa_type=AutoString)
    created_ms: Int
    expires_ms: Int
    concerns: Concerns = Field(sa_type=JsonText)
    # What the card shows, as it stood when it was filed.
    question: Question = Field(sa_type=JsonText)
    # The actions of other tasks whose payout it repeats. An approval is given in the knowledge of these alone.
    earlier_payouts: list[str] | None = Field(default=None, sa_type=JsonText)
    quorum: int = 1
    votes: list[Vote] = Field(default_factory=list, sa_type=JsonText)
    # Set until the card is escalated or ends.
    escalates_ms: OptionalInt = None
    escalated: bool = False
    # Of the request that filed it.
    trace_id: str | None = None

    ended_ms: OptionalInt = None
    decided_by: str | None = None
    decided_via: Door | None = Field(default=None, sa_type=AutoString)
    comment: str | None = None
    approval: ApprovalUse | None = Field(default=None, sa_type=AutoString)
    editable: bool = False
    # Who changed the arguments that it shows, and the card to which they moved if they needed more approvals.
    edited_by: str | None = None
    replaced_by: OptionalRef = None
    # What a standing approval would cover, if one can be given, and the one that was.
    scope: Scope | None = Field(default=None, sa_type=JsonText)
    standing_id: OptionalRef = None
    # What it had remembered holds for its key alone, and not for the whole profile.
    remembered_for_key: bool = False


class SentRequest(Struct, frozen=True):
    """What the agent asked for: its digest, and its fields apart from the arguments, masked."""

    digest: str
    fields: dict[str, Any]


class Edit(Struct, frozen=True):
    """The changed arguments, the values that they replace, and the declared fields that change with them."""

    arguments: dict[str, Any]
    before: dict[str, Any]
    followed: dict[str, Any]


class CardArguments(Table, table=True):
    """Masked, and apart from the card: they can be large, and can be purged."""

    __tablename__ = "card_arguments"

    id: Id
    arguments: Any = Field(default=None, nullable=True, sa_type=PackedJsonText)
    request: SentRequest | None = Field(default=None, sa_type=JsonText)
    edit: Edit | None = Field(default=None, sa_type=JsonText)


class StandingApproval(Table, table=True):
    """An approval that outlasts its card: of a `recipient`, a `tool`, or an `action`'s scope.

    It needs neither its card nor its run, which may since have been deleted.
    """

    __tablename__ = "standing_approvals"
    __table_args__ = (Index("standing_by_key", "key_id", "ends_ms"),)

    id: Id
    profile: str
    kind: str
    # The recipient, or the tool.
    value: str
    given_by: str
    given_ms: Int
    card_id: Ref
    # Neither is set if it holds for the whole profile.
    key_id: OptionalRef = None
    owner: str | None = None
    # Its card had escalated, so the people to whom cards escalate may give and revoke it.
    escalated: bool = False

    # For the kind `action` alone. `givers` are users' ids, and `run_id` is the topmost run if it lasts for one.
    scope: Scope | None = Field(default=None, sa_type=JsonText)
    givers: list[str] | None = Field(default=None, sa_type=JsonText)
    run_id: OptionalRef = None
    max_uses: OptionalInt = None
    max_amount: OptionalInt = None
    uses: Int = 0
    used_amount: Int = 0

    ends_ms: OptionalInt = None
    # Set if it ended before its time.
    ended_because: str | None = None
