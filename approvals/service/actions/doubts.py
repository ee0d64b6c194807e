"""What becomes of the cards about a write in doubt, once a settlement or a person says what happened."""

from msgspec.structs import replace
from sqlmodel import col, select

from approvals.enforcer.history import History
from approvals.enforcer.repeats import DOUBT_CLEARED
from approvals.enforcer.verdicts import Deny
from approvals.service.actions import summaries
from approvals.service.context import Tx
from approvals.service.notifications.announce import show_changed_reasons
from approvals.service.runs.deadline import enforce_deadline
from approvals.service.runs.holds import card_of, release_hold
from approvals.service.runs.state import run_state
from approvals.store import ids
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Action, Run

_DONE = Deny("already_done", DOUBT_CLEARED, "The earlier attempt succeeded, so this is already done.", counts=False)
_OUTDATED = Deny("cancelled", DOUBT_CLEARED, "The attempt that was in doubt succeeded.", counts=False)
_NEEDLESS = Deny(
    "cancelled", DOUBT_CLEARED, "The earlier attempt did not take effect, so there is nothing to ask.", counts=False
)


def clear_doubt(tx: Tx, root: Run, attempt: Action, retry_after_ms: int) -> None:
    """`attempt` is a write whose outcome has just become known. A request whose card ends here is judged afresh."""
    while root.successor_id:
        root = enforce_deadline(tx, tx.require_for_update(Run, root.successor_id))
    for action_id in [one for one, hold in root.ledger.holds.items() if hold.need.writes]:
        asked = tx.require_for_update(Action, action_id)
        if set(asked.write_summary_ids).isdisjoint(attempt.write_summary_ids):
            continue
        run, card = tx.require_for_update(Run, ids.run_id_of(action_id)), card_of(tx, action_id)
        if "ambiguous_retry" not in card.concerns.sources:
            continue
        history = summaries.read_history(tx, asked.write_summary_ids)
        if attempt.charge and attempt.charge.outcome == "succeeded":
            _after_success(tx, run, card, asked, attempt, history)
        elif not _is_still_in_doubt(tx, run, history):
            _after_failure(tx, run, card, history, retry_after_ms)


def _after_success(tx: Tx, run: Run, card: Card, asked: Action, attempt: Action, history: History) -> None:
    is_same_operation = asked.operation is not None and asked.operation == attempt.operation
    is_replay = not asked.operation and history.identical and history.identical.awaits_replay(run_state(tx, run))
    if not (is_same_operation or is_replay) and _is_still_in_doubt(tx, run, history):
        return
    if not card.question.action.repeat and (is_same_operation or is_replay or _follows_at_once(tx, asked, attempt)):
        if asked.operation is None and history.identical:
            state = run_state(tx, run)
            history.identical.await_replay(state)
            state.scope.note_write(asked.name, is_replay=True)
        release_hold(tx, run, asked.id, replace(_DONE, reference=attempt.reference))
    elif card.status == "approved":
        release_hold(tx, run, asked.id, _OUTDATED)
    else:
        # It may be other work that looks the same, which only a person can tell.
        card.concerns.add("repeated_side_effect", "", "An identical write, which was in doubt, has succeeded")
        _drop_doubt_from_card(tx, run, card)


def _follows_at_once(tx: Tx, asked: Action, attempt: Action) -> bool:
    """With no operation, an agent that went on to other writes of that tool may have come to a twin instead."""
    between = select(Action).where(Action.id > attempt.id, Action.id < asked.id, Action.name == asked.name)
    return not asked.operation and tx.first(between.where(col(Action.allowed_ms).is_not(None))) is None


def _is_still_in_doubt(tx: Tx, run: Run, history: History) -> bool:
    if history.operation and (history.operation.writes.unsettled or history.operation.writes.unknown):
        return True
    return bool(history.identical and history.identical.in_doubt(run_state(tx, run), tx.now_ms))


def _after_failure(tx: Tx, run: Run, card: Card, history: History, retry_after_ms: int) -> None:
    if list(card.concerns.sources) == ["ambiguous_retry"]:
        if history.operation:
            history.operation.allow_another_write(tx.now_ms + retry_after_ms)
        release_hold(tx, run, ids.action_id_of(card.id), _NEEDLESS)
    elif card.status == "pending":
        _drop_doubt_from_card(tx, run, card)


def _drop_doubt_from_card(tx: Tx, run: Run, card: Card) -> None:
    """The card stays open for its other reasons."""
    del card.concerns.sources["ambiguous_retry"]
    show_changed_reasons(tx, run, card.id)
