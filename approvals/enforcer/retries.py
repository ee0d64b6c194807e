"""The retry rule: how many attempts and polls an operation has, and how soon."""

from approvals.enforcer.history import History, RunState
from approvals.enforcer.intent import Intent
from approvals.enforcer.policy.model import Profile
from approvals.enforcer.repeats import PROTECTED_WRITE_ATTEMPTS, may_happen_twice
from approvals.enforcer.verdicts import Deny

READ_ATTEMPTS = 3


def out_of_tries(profile: Profile, run: RunState, history: History, intent: Intent, now_ms: int) -> Deny | None:
    if history.operation is None or (intent.writes and history.operation.writes.succeeded):
        return None
    if may_happen_twice(run, history, intent, now_ms) and "ambiguous_retry" not in intent.waived:
        return None
    tries = history.operation.tries_in(run.root.id, "poll" if intent.kind == "poll" else intent.access)
    allowed = READ_ATTEMPTS
    if intent.writes:
        allowed = PROTECTED_WRITE_ATTEMPTS if history.operation.writes.protected_digest == history.digest else 1
    if tries.attempts >= allowed:
        return Deny("retry_limit")
    if intent.kind == "poll":
        if tries.polls >= profile.max_polls:
            return Deny("poll_limit", "max_polls")
        due_ms = tries.polled_ms + profile.poll_interval
        if not tries.attempts and tries.polled_ms and now_ms < max(due_ms, tries.not_before_ms):
            return Deny("poll_too_soon", "poll_interval", retry_after_ms=max(due_ms, tries.not_before_ms) - now_ms)
    return Deny("retry_too_soon", retry_after_ms=tries.not_before_ms - now_ms) if now_ms < tries.not_before_ms else None
