"""A standing approval, or something remembered, as a document and in words."""

from datetime import datetime

from msgspec import Struct
from sqlmodel import col, select

from approvals.clock import to_datetime
from approvals.enforcer.codes import CARD_REASONS
from approvals.enforcer.standing import Scope
from approvals.service.context import Db
from approvals.service.permissions.approvers import revoke_refusal
from approvals.service.permissions.quorum import why_standing_lapsed
from approvals.service.views.common import optional_time, optional_usd
from approvals.store import ids
from approvals.store.tables.cards import Card, StandingApproval, Terms
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.people import User
from approvals.store.tables.runs import Action, Run
from approvals.values.durations import show_duration
from approvals.values.money import format_usd, parse_usd, show_usd
from approvals.values.text import counted, shorten, visible_line

_USES_SHOWN = 10

# What forms offer. The API takes any duration up to a day.
LENGTHS = {"run": "The rest of this run", "15m": "15 minutes", "1h": "1 hour", "8h": "8 hours", "1d": "1 day"}


class Use(Struct):
    action_id: str
    run_id: str
    at: datetime


class StandingView(Struct):
    """`kind` is `action` for a standing approval, and `recipient` or `tool` for something remembered.

    `value` is the tool or the recipient. `key` is null if it holds for the whole profile, and `ended_because` while
    it is in force.
    """

    id: str
    kind: str
    value: str
    profile: str
    key: str | None
    run_id: str | None
    scope: Scope | None
    given_by: str
    given_at: datetime
    card_id: str | None
    ends_at: datetime | None
    ended_because: str | None
    max_uses: int | None
    max_usd: str | None
    uses: int
    used_usd: str
    recent_uses: list[Use]
    can_revoke: bool


def standing_view(db: Db, user: User | None, entry: StandingApproval) -> StandingView:
    used = select(Action).where(Action.standing_id == entry.id).order_by(col(Action.created_ms).desc())
    actions, ended = db.all(used.limit(_USES_SHOWN)) if entry.uses else [], why_ended(db, entry)
    return StandingView(
        id=entry.id,
        kind=entry.kind,
        value=entry.value,
        profile=entry.profile,
        key=db.require(AgentKey, entry.key_id).name if entry.key_id else None,
        run_id=entry.run_id,
        scope=entry.scope,
        given_by=entry.given_by,
        given_at=to_datetime(entry.given_ms),
        card_id=entry.card_id if db.get(Card, entry.card_id) else None,
        ends_at=optional_time(entry.ends_ms),
        ended_because=ended,
        max_uses=entry.max_uses,
        max_usd=optional_usd(entry.max_amount),
        uses=entry.uses,
        used_usd=format_usd(entry.used_amount),
        recent_uses=[Use(one.id, ids.run_id_of(one.id), to_datetime(one.created_ms)) for one in actions],
        can_revoke=user is not None and not ended and revoke_refusal(db, user, entry) is None,
    )


def why_ended(db: Db, entry: StandingApproval) -> str | None:
    if entry.ended_because or entry.ends_ms is None:
        return entry.ended_because
    if entry.run_id and not ((run := db.get(Run, entry.run_id)) and run.status != "stopped"):
        return "Its run has stopped."
    return "Its time is up." if entry.ends_ms <= db.now_ms else why_standing_lapsed(db, entry)


def scope_facts(scope: Scope, key: str | None, profile: str) -> dict[str, str]:
    """All that it covers. Any argument that is not named here may be anything."""
    reasons = [CARD_REASONS[reason][0] for reason in scope.reasons if reason != "policy_rule" or not scope.rules]
    facts = {
        "Tool": scope.tool,
        "Commands": ", ".join(scope.programs),
        "Destinations": ", ".join(scope.destinations),
        "Recipients": ", ".join(scope.recipients),
        "Environments": ", ".join(scope.environments),
        "Method": scope.method,
        "Credential": scope.credential,
        "Model": scope.model,
        "Other arguments": "Any",
        "Despite": "; ".join([*reasons, *scope.rules]),
        "Asked by": f"The key {key}, in the profile {profile}",
    }
    return {label: visible_line(value) for label, value in facts.items() if value}


def terms_words(terms: Terms) -> str:
    length = "the rest of this run" if terms.for_ms is None else show_duration(terms.for_ms)
    limits = [counted(terms.max_uses, "more use")] if terms.max_uses else []
    limits += [] if terms.max_amount is None else [show_usd(terms.max_amount)]
    return f"for {length}" + (f", up to {' and '.join(limits)}" if limits else "")


def use_words(view: StandingView) -> str:
    """Such as `2 of 5 uses, $20.00 of $100.00`."""
    uses = counted(view.uses, "use") if view.max_uses is None else f"{view.uses:,} of {counted(view.max_uses, 'use')}"
    return uses + (
        f", {show_usd(parse_usd(view.used_usd))} of {show_usd(parse_usd(view.max_usd))}" if view.max_usd else ""
    )


def revoked_line(view: StandingView) -> str:
    whose = f"the key {view.key}" if view.key else f"the profile {view.profile}"
    return visible_line(f"Revoked. Runs of {whose} will ask about {shorten(view.value, 100)} again.")


def until_words(view: StandingView) -> str:
    if view.ends_at is None:
        return "until it is revoked"
    return "for the rest of its run" if view.run_id else f"until {utc_words(view.ends_at)}"


def utc_words(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M} UTC"
