"""The repeat rule: when a write is already done, when it may happen twice, and when a person must say.

Two writes are identical if they have the same `identity_of`. A write with no `operation` is counted: after the task
has been opened again, the nth identical write is taken for the nth that succeeded before, unless the agent is seen
to have resumed from a checkpoint. So is a write whose operation is only an SDK's random call id.

Only payouts are also compared with those of other tasks. Such a repeat may be meant, so it is never already done.
"""

from approvals.enforcer.codes import CardReason
from approvals.enforcer.history import History, Payout, RunState, Writes
from approvals.enforcer.intent import Intent
from approvals.enforcer.policy.model import Profile
from approvals.enforcer.verdicts import Concerns, Deny

# The `source` of the denial with which a card ends, once the doubt that it was about has been cleared up.
DOUBT_CLEARED = "doubt_cleared"
# The same, once other tasks' payouts are no longer as the card showed them.
PAYOUTS_CHANGED = "payouts_changed"
# The `source` of `repeated_side_effect` on a card that repeats nothing of its own task.
OTHER_TASKS = "repeated_payout_window"

PAID = "Another task has already made an identical payout"
MAYBE_PAID = "Another task may already have made an identical payout"
PAID_MEANWHILE = "Another task was allowed an identical payout while this card waited."

PROTECTED_WRITE_ATTEMPTS = 2

SAME_TOKEN = (
    "An earlier attempt with the same idempotency token may already have taken effect. Denying will not undo it"
)
RESUMED = "An identical write succeeded before this task was restarted, and the agent seems to have resumed after it"
_BEFORE_REOPENING = "An identical write succeeded before this task was restarted"
_CANNOT_TELL = "{:,} such writes succeeded before this task was restarted, and nothing tells this one from them"


def is_counted(history: History, intent: Intent) -> bool:
    """Whether only its place among identical writes says which work it is."""
    return not history.operation or (intent.has_random_call_id and not history.operation.run_id)


def already_done(run: RunState, history: History, intent: Intent) -> Deny | None:
    if not intent.writes or intent.request.repeat:
        return None
    if history.operation and not is_counted(history, intent):
        writes = history.operation.writes
        # A resumed job skips all that was finished before, and must not be stopped for that.
        is_own_work = writes.succeeded > writes.succeeded_before(run)
        return Deny("already_done", reference=writes.reference(-1), counts=is_own_work) if writes.succeeded else None
    same = _identical(history, intent)
    if (
        same
        and same.awaits_replay(run)
        and not (_is_anonymous(run, same, intent) or _has_resumed(run, history, intent))
    ):
        return Deny("already_done", reference=same.reference(same.replayed_in(run)), counts=False)
    return None


def repeat_reasons(run: RunState, history: History, intent: Intent, now_ms: int) -> dict[CardReason, str | None]:
    """Why a write that is not already done needs a person, with the words for its card."""
    reasons: dict[CardReason, str | None] = {}
    if not intent.writes:
        return reasons
    if may_happen_twice(run, history, intent, now_ms):
        doubted = writes_in_doubt(run, history, intent, now_ms)
        reasons["ambiguous_retry"] = SAME_TOKEN if doubted and doubted.protected_digest == history.digest else None
    same = _identical(history, intent)
    if history.operation and history.operation.writes.succeeded:
        reasons["repeated_side_effect"] = "The agent asks to repeat a write that has already succeeded"
    elif same and (words := _why_identical_asks(run, history, same, intent, in_doubt=bool(reasons))):
        reasons["repeated_side_effect"] = words
    elif (
        same
        and not reasons
        and intent.may_be_resent
        and (same.succeeded or same.unsettled)
        and now_ms <= same.latest_due_ms
    ):
        reasons["repeated_side_effect"] = (
            "An identical request has only just been sent, so this may be a client's retry"
        )
    return reasons


def _why_identical_asks(run: RunState, history: History, same: Writes, intent: Intent, *, in_doubt: bool) -> str | None:
    # Under a new operation it may be new work, or the same work of a restarted agent that has new call ids.
    is_named = not is_counted(history, intent)
    if same.succeeded_before(run) and (is_named or (intent.request.repeat and same.awaits_replay(run))):
        return _BEFORE_REOPENING
    if _is_anonymous(run, same, intent):
        return _CANNOT_TELL.format(same.succeeded_before(run))
    if same.awaits_replay(run) and _has_resumed(run, history, intent):
        return RESUMED
    if intent.request.arguments is None or not intent.is_costly_to_repeat:
        return None
    if same.succeeded:
        return "An identical write has already succeeded in this task"
    # A model can send the same call twice in one turn.
    is_under_way = same.unsettled and not in_doubt and same.protected_digest != history.digest
    return "An identical write is already under way" if is_under_way else None


def paid_by_other_tasks(
    profile: Profile, run: RunState, history: History, intent: Intent, now_ms: int
) -> dict[str, Payout]:
    """The identical payouts that a person must be shown before this one is made."""
    if not (history.payouts and profile.repeated_payout_window) or "repeated_side_effect" in intent.waived:
        return {}
    recent = history.payouts.since(now_ms - profile.repeated_payout_window)
    return {action_id: payout for action_id, payout in recent.items() if not run.shares_task_with(action_id)}


def paid_words(payouts: dict[str, Payout]) -> str:
    return PAID if any(payout.succeeded for payout in payouts.values()) else MAYBE_PAID


def may_happen_twice(run: RunState, history: History, intent: Intent, now_ms: int) -> bool:
    """Whether it repeats a write of doubtful outcome that no idempotency token protects."""
    if not (writes := writes_in_doubt(run, history, intent, now_ms)):
        return False
    if not (history.operation and writes is history.operation.writes):
        return writes.protected_digest != history.digest
    attempts = history.operation.tries_in(run.root.id, "write").attempts
    if attempts >= PROTECTED_WRITE_ATTEMPTS and writes.latest_opening != run.opening:
        # A restarted agent does not know of the doubt, so a denial would leave nobody to clear it up.
        return True
    # Within a run, changing a protected write's token or digest is `retry_limit` instead.
    return not (writes.protected_digest and (attempts or writes.protected_digest == history.digest))


def writes_in_doubt(run: RunState, history: History, intent: Intent, now_ms: int) -> Writes | None:
    """The earlier attempts at this write, if one of them may have taken effect."""
    if not intent.writes:
        return None
    if history.operation and (history.operation.writes.unsettled or history.operation.writes.unknown):
        return history.operation.writes
    same = _identical(history, intent)
    return same if same and same.in_doubt(run, now_ms) else None


def reuses_an_approval(history: History, intent: Intent) -> bool:
    """One approval is one execution, even where that approval has removed the reason to ask."""
    return history.approval_used and intent.repeat_check == "content"


def is_overtaken(run: RunState, history: History, intent: Intent, shown: Concerns, now_ms: int) -> bool:
    """Whether an approved write has become a repeat since its card was filed, which its approver could not know."""
    if "ambiguous_retry" in shown.sources or shown.sources.get("repeated_side_effect") not in (None, OTHER_TASKS):
        return False
    return not intent.waived.issuperset(repeat_reasons(run, history, intent, now_ms))


def _identical(history: History, intent: Intent) -> Writes | None:
    return history.identical if intent.repeat_check == "content" else None


def _has_resumed(run: RunState, history: History, intent: Intent) -> bool:
    """Resuming matters only for a costly write, since no other is worth a card."""
    return run.scope.has_resumed(history.tool) and intent.is_costly_to_repeat


def _is_anonymous(run: RunState, same: Writes, intent: Intent) -> bool:
    """Several writes that state no arguments were different work, and nobody can tell which of them this one is."""
    return intent.request.arguments is None and same.succeeded_before(run) > 1
