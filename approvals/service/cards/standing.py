"""Approvals that outlast their card: a recipient or tool that is remembered, and actions allowed for a while."""

from sqlmodel import col, select

from approvals.enforcer.codes import ABOUT_THE_RUN
from approvals.enforcer.standing import amount_of
from approvals.enforcer.verdicts import COVERED, Deny
from approvals.errors import Conflict
from approvals.service.cards.standing_uses import end_standing, has_room, is_for_run
from approvals.service.context import Db, Tx
from approvals.service.events import record_admin, recording_refusal
from approvals.service.permissions.access import as_user, not_found
from approvals.service.permissions.approvers import answers_only_as_owner, edit_refusal, revoke_refusal
from approvals.service.permissions.callers import Caller
from approvals.service.runs.deadline import enforce_deadline
from approvals.service.runs.holds import release_hold
from approvals.service.runs.tree import root_of
from approvals.service.views.standing import StandingView, standing_view, why_ended
from approvals.store import ids
from approvals.store.tables.cards import Card, StandingApproval
from approvals.store.tables.people import User
from approvals.store.tables.runs import Run

# At most this many of a key's waiting cards are looked at when a standing approval is given.
_MOST_WAITING = 200


def _remembered_id(db: Db, run: Run, kind: str, value: str, for_key: bool) -> str:
    return f"mem_{db.context.keyring.digest(run.profile, kind, value, *[run.key_id] * for_key)}"


def is_remembered(db: Db, run: Run, kind: str, value: str) -> bool:
    # Only a key that has an owner can have entries of its own.
    choices = (False, True) if run.owner else (False,)
    entries = (db.get(StandingApproval, _remembered_id(db, run, kind, value, for_key)) for for_key in choices)
    return any(entry and entry.ends_ms is None for entry in entries)


def remember(tx: Tx, run: Run, card: Card, by: str) -> None:
    """For the whole profile, unless one of the approvals was that of the key's owner alone."""
    for_key = any(answers_only_as_owner(tx, tx.require(User, vote.user_id), card) for vote in card.votes)
    card.remembered_for_key = for_key
    entries = [("recipient", recipient) for recipient in card.concerns.new_recipients]
    if card.concerns.is_about_the_tool:
        entries.append(("tool", card.question.action.name))
    for kind, value in entries:
        row_id = _remembered_id(tx, run, kind, value, for_key)
        if (entry := tx.get_for_update(StandingApproval, row_id)) and entry.ends_ms is None:
            continue
        entry = entry or _add(tx, row_id, card, kind, value, by)
        entry.given_by, entry.given_ms, entry.card_id = by, tx.now_ms, card.id
        entry.ends_ms, entry.ended_because, entry.escalated = None, None, card.escalated
        entry.key_id, entry.owner = (run.key_id, run.owner) if for_key else (None, None)
        record_admin(tx, "remembered.added", id=row_id, profile=card.profile, key=entry.key_id, card=card.id, by=by)


def give_standing(tx: Tx, run: Run, card: Card) -> None:
    """Gives one if each of the profile's approvers who voted asked for it, on the narrowest of their terms."""
    votes = [vote for vote in card.votes if not edit_refusal(tx, tx.require(User, vote.user_id), card)]
    terms = [vote.standing for vote in votes if vote.standing]
    if not (card.scope and terms and len(terms) == len(votes)):
        return
    root, by = root_of(tx, run), ", ".join(vote.email for vote in votes)
    given = _add(tx, ids.standing_id_of(card.id), card, "action", card.scope.tool, by)
    given.scope, given.givers, given.escalated = card.scope, [vote.user_id for vote in votes], card.escalated
    given.key_id, given.owner = run.key_id, run.owner
    given.run_id = root.id if any(one.for_ms is None for one in terms) else None
    given.ends_ms = min(root.deadline_ms if one.for_ms is None else tx.now_ms + one.for_ms for one in terms)
    given.max_uses = min((one.max_uses for one in terms if one.max_uses is not None), default=None)
    given.max_amount = min((one.max_amount for one in terms if one.max_amount is not None), default=None)
    card.standing_id = given.id
    limits = {"run": given.run_id, "ends_ms": given.ends_ms, "max_uses": given.max_uses, "max_amount": given.max_amount}
    known_by = {"id": given.id, "profile": card.profile, "key": run.key_id, "card": card.id}
    record_admin(tx, "standing.given", **known_by, by=by, reasons=card.scope.reasons, **limits)
    _end_covered_cards(tx, given)


def _add(tx: Tx, row_id: str, card: Card, kind: str, value: str, by: str) -> StandingApproval:
    return tx.add(
        StandingApproval,
        id=row_id,
        profile=card.profile,
        kind=kind,
        value=value,
        given_by=by,
        given_ms=tx.now_ms,
        card_id=card.id,
    )


def _end_covered_cards(tx: Tx, given: StandingApproval) -> None:
    """Ends the oldest cards that it covers and has room for. Their requests are judged afresh, and then use it."""
    of_the_key = select(Run.id).where(Run.id == Card.run_id, Run.key_id == given.key_id).exists()
    waiting = select(Card).where(Card.status == "pending", Card.profile == given.profile, of_the_key)
    denial = Deny("cancelled", COVERED, f"A standing approval from {given.given_by} now covers it.", counts=False)
    uses, total = 0, 0
    for card in tx.all(waiting.order_by(col(Card.created_ms), col(Card.id)).limit(_MOST_WAITING)):
        if not (given.scope and card.scope and given.scope.covers(card.scope)):
            continue
        run = enforce_deadline(tx, tx.require_for_update(Run, card.run_id))
        card, action_id = tx.require_for_update(Card, card.id), ids.action_id_of(card.id)
        if card.status != "pending" or card.edited_by or not ABOUT_THE_RUN.isdisjoint(card.concerns.sources):
            continue
        amount = amount_of(run.ledger.holds[action_id].need)
        fits = has_room(given, None if amount is None else total + amount, uses + 1)
        if fits and is_for_run(given, root_of(tx, run)):
            uses, total = uses + 1, total + (amount or 0)
            release_hold(tx, run, action_id, denial)


def revoke_standing(tx: Tx, caller: Caller, standing_id: str) -> StandingView:
    with recording_refusal(tx, caller, "revoke_standing", standing_id):
        user = as_user(tx, caller)
        entry = tx.get_for_update(StandingApproval, standing_id)
        if entry is None:
            raise not_found("standing approval")
        if refusal := revoke_refusal(tx, user, entry):
            raise refusal
    if entry.ended_because or (entry.ends_ms is not None and entry.ends_ms <= tx.now_ms):
        raise Conflict("already_ended", f"That had already ended. {why_ended(tx, entry)}")
    end_standing(tx, entry, f"{user.email} revoked it.", by=user.email)
    return standing_view(tx, user, entry)
