"""What a stopped run leaves behind, so that a person or the next run can go on safely."""

from collections import defaultdict
from collections.abc import Iterator
from typing import get_args

from sqlmodel import col, or_, select

from approvals.enforcer.codes import Outcome, RepeatCheck
from approvals.service.context import Db
from approvals.service.grants.handoff_text import as_prompt, repeat_advice
from approvals.service.grants.recommend import recommend, unanswered_actions
from approvals.service.permissions.callers import Caller
from approvals.service.permissions.visibility import visible_run
from approvals.service.views.common import optional_usd
from approvals.service.views.handoff import Handoff, Recommendation, Work, WorkState
from approvals.service.views.runs import limits_view, run_view
from approvals.service.views.wording import ending_line
from approvals.store import ids
from approvals.store.tables.runs import Action, Run
from approvals.values.remote_states import FAILURE_STATES, SUCCESS_STATES

MAX_LISTED = 200


def get_handoff(db: Db, caller: Caller, run_id: str) -> Handoff:
    return handoff_of(db, handing_over(db, caller, run_id))


def handing_over(db: Db, caller: Caller, run_id: str) -> Run:
    """A live successor has its parent's handoff. A live first run has one as things now stand."""
    run = visible_run(db, caller, run_id)
    return db.require(Run, run.parent_id) if run.parent_id and run.status != "stopped" else run


def handoff_of(db: Db, run: Run) -> Handoff:
    view, (limits, reasons) = run_view(db, run), recommend(db, run)
    work: dict[WorkState, list[Work]] = {state: [] for state in get_args(WorkState)}
    worker = _last_started(db, run)
    for state, item in task_work(db, run):
        work[state].append(item)
    handoff = Handoff(
        run_id=run.id,
        task_id=run.task_id,
        purpose=run.purpose,
        stop_reason=run.stop_reason,
        elapsed_ms=view.elapsed_ms,
        limits=view.limits,
        used=view.used,
        spend=view.spend,
        completed=work["completed"][-MAX_LISTED:],
        unfinished=work["unfinished"][-MAX_LISTED:],
        unknown=work["unknown"][-MAX_LISTED:],
        failed=work["failed"][-MAX_LISTED:],
        omitted=sum(max(0, len(items) - MAX_LISTED) for items in work.values()),
        totals={state: len(items) for state, items in work.items()},
        asking=[_work(action, _is_enforced(db, run)) for action in _still_asked(db, run, worker)],
        note=run.note or worker.note,
        recommended=Recommendation(limits_view(limits), " ".join(reasons)),
    )
    handoff.safe_to_repeat, handoff.not_safe_to_repeat = repeat_advice(handoff)
    handoff.text = as_prompt(handoff, ending_line(view))
    return handoff


def _last_started(db: Db, run: Run) -> Run:
    """A grant that no agent picked up passes on what it inherited."""
    while run.started_ms is None and run.parent_id:
        run = db.require(Run, run.parent_id)
    return run


def _still_asked(db: Db, run: Run, worker: Run) -> list[Action]:
    """What the run was asking for, and what the runs before it were and it did not do."""
    actions = [*(db.require(Action, action_id) for action_id in run.left_undone or ()), *unanswered_actions(db, worker)]
    pieces = {tuple((action.repeat_check and action.write_summary_ids) or [action.id]): action for action in actions}
    return list(pieces.values())


def task_work(db: Db, run: Run) -> Iterator[tuple[WorkState, Work]]:
    """Each write and remote job of this run and the runs before it, once, as its latest attempt or poll left it."""
    first, last = ids.action_range(ids.numbered_run_id(run.id, run.last_number), with_earlier_runs=not run.above)
    matters = or_(col(Action.effect) != "read", col(Action.remote_state).is_not(None))
    allowed = select(Action).where(Action.id > first, Action.id < last, col(Action.allowed_ms).is_not(None), matters)
    for actions in _pieces_of_work(db.all(allowed.order_by(col(Action.allowed_ms), col(Action.id)))):
        writes = [action for action in actions if action.effect != "read"]
        item = _work((writes or actions)[-1], _is_enforced(db, run))
        item.reference = _latest([action.reference for action in writes]) or _latest([one.reference for one in actions])
        # What a poll said of an earlier submission says nothing of the latest one.
        since = actions.index(writes[-1]) if writes else 0
        item.remote_state = _latest([action.remote_state for action in actions[since:]])
        if state := _state({_outcome(action) for action in writes}, item):
            item.state = state
            yield state, item


def _pieces_of_work(actions: list[Action]) -> list[list[Action]]:
    """Attempts belong together if they share an operation, or if one is identical to another that did not succeed."""
    pieces: list[list[Action]] = []
    by_operation: dict[str, list[Action]] = {}
    unsuccessful: dict[str, list[list[Action]]] = defaultdict(list)
    for action in actions:
        known_as = {ids.summary_kind(summary_id): summary_id for summary_id in action.write_summary_ids}
        operation, identical = known_as.get(ids.OPERATION), unsuccessful[known_as.get(ids.WRITES, action.id)]
        piece = by_operation.get(operation or "")
        retried = [each for each in identical if each is piece or (piece is None and _had_ended(each[-1], action))]
        if retried:
            piece = retried[-1]
            identical[:] = [each for each in identical if each is not piece]
        elif piece is None:
            pieces.append(piece := [])
        piece.append(action)
        if operation:
            by_operation[operation] = piece
        if action.effect != "read" and _outcome(action) != "succeeded":
            identical.append(piece)
    return pieces


def _had_ended(earlier: Action, later: Action) -> bool:
    """An identical write that began while the other was in flight is no retry of it, unless a person said so."""
    return later.card_id is not None or (earlier.settled_ms or later.created_ms + 1) <= later.created_ms


def _outcome(action: Action) -> Outcome:
    return action.charge.outcome if action.charge else "unknown"


def _state(outcomes: set[Outcome], item: Work) -> WorkState | None:
    if item.remote_state in FAILURE_STATES:
        return "failed"
    if item.remote_state and item.remote_state not in SUCCESS_STATES:
        return "unfinished"
    if "succeeded" in outcomes:
        return "completed"
    if "unknown" in outcomes:
        return "unknown"
    return "failed" if outcomes else None


def _latest(values: list[str | None]) -> str | None:
    return next(filter(None, reversed(values)), None)


def _is_enforced(db: Db, run: Run) -> bool:
    """Whether the task's next run would be enforced. In shadow mode even a finished write is allowed again."""
    profile = db.context.policy.profiles.get(run.profile)
    return not (profile and profile.shadow)


def _repeat_check(action: Action) -> RepeatCheck | None:
    """A repeatable write has no check by content, but its operation still succeeds only once."""
    return action.repeat_check or ("operation" if action.operation and action.effect != "read" else None)


def _work(action: Action, is_enforced: bool) -> Work:
    cost = action.charge.cost if action.charge else action.need.cost.amount if action.need else None
    payout = action.charge.payout if action.charge else action.need.payout.amount if action.need else None
    return Work(
        action.id,
        action.name,
        action.operation,
        action.destination,
        optional_usd(cost),
        payout_usd=optional_usd(payout or None),
        outcome=action.charge.outcome if action.charge else None,
        repeat_check=_repeat_check(action) if is_enforced else None,
        resolved_by=action.resolved_by,
    )
