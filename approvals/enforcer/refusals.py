"""The rules that deny one action and leave the run going."""

from approvals.enforcer.history import History, RunState, Writes
from approvals.enforcer.intent import Intent
from approvals.enforcer.policy import Profile
from approvals.enforcer.verdicts import Deny

READ_ATTEMPTS = 3
PROTECTED_WRITE_ATTEMPTS = 2


def forbidden(profile: Profile, intent: Intent) -> Deny | None:
    request, access = intent.request, intent.access
    for place, rule in intent.rules.items():
        if rule.blocked:
            return Deny("blocked", f"{place}.blocked", "This tool is blocked.")
    if intent.unreadable:
        return Deny("blocked", "tools", intent.unreadable)
    if any(profile.blocked.touch(destination) for destination in intent.destinations):
        return Deny("blocked", "blocked", "Its destination is blocked.")
    for key, stated, allowed in (
        ("methods", request.method if intent.kind != "model" else None, profile.methods),
        ("credentials", request.credential, profile.credentials),
    ):
        if stated and access in allowed and not allowed[access].match(stated):
            return Deny("blocked", key, f"Its {key[:-1]} is not allowed for a {access}.")
    largest = profile.max_body_bytes.get(access)
    if largest is not None and (request.body_bytes or 0) > largest:
        return Deny("blocked", "max_body_bytes", f"Its body is larger than {largest:,} bytes.")
    # As an allow-list it cannot be passed by declaring an effect.
    if profile.unknown_tools == "deny" and intent.kind == "tool" and not intent.rules:
        return Deny("unknown_tool", "unknown_tools")
    if intent.unpriced_model and intent.cost is None and not intent.unbounded:
        return Deny("unpriced_model", "prices")
    return None


def done_before(run: RunState, history: History, intent: Intent) -> Writes | None:
    """The successful write that this one repeats."""
    if not intent.writes:
        return None
    if history.operation and history.operation.writes.done_in_run:
        return history.operation.writes
    same = history.same_digest
    if same and same.done_in_run not in (None, run.id):
        return same
    return same if history.operation is None and done_before_reopening(run, history) else None


def done_before_reopening(run: RunState, history: History) -> bool:
    """Whether an identical write succeeded before the task was last opened, as by a job that then crashed."""
    return history.same_digest is not None and history.same_digest.done_in_opening not in (None, run.opening)


def already_done(run: RunState, history: History, intent: Intent) -> Deny | None:
    done = None if intent.request.repeat else done_before(run, history, intent)
    # A resumed job skips all that was finished before, and must not be stopped for that.
    return Deny("already_done", reference=done.reference, counts=done.done_in_opening == run.opening) if done else None


def may_happen_twice(run: RunState, history: History, intent: Intent, now_ms: int) -> bool:
    """Whether it repeats a write of doubtful outcome that no idempotency token protects."""
    if not intent.writes:
        return False
    if history.operation:
        writes = history.operation.writes
        tried_in_this_run = history.operation.tries_in(run.id, "write").attempts > 0
        # Within a run, changing a protected write's token or digest is `retry_limit` instead.
        protected = writes.protected_digest and (tried_in_this_run or writes.protected_digest == history.digest)
        if (writes.unsettled or writes.unknown) and not protected:
            return True
    same = history.same_digest
    return bool(same and not same.protected_digest and (same.unknown or same.abandoned(run, now_ms)))


def out_of_tries(profile: Profile, run: RunState, history: History, intent: Intent, now_ms: int) -> Deny | None:
    if history.operation is None or done_before(run, history, intent):
        return None
    if may_happen_twice(run, history, intent, now_ms) and "ambiguous_retry" not in intent.waived:
        return None
    tries = history.operation.tries_in(run.id, "poll" if intent.kind == "poll" else intent.access)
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


def rationed(run: RunState, intent: Intent, now_ms: int) -> Deny | None:
    """A tool's own cap, and the ladder."""
    optional = None
    for place, rule in intent.rules.items():
        if rule.max_calls is not None and run.ledger.count(rule.counter) >= rule.max_calls:
            return Deny("tool_limit", f"{place}.max_calls")
        if rule.optional:
            optional = f"{place}.optional"
    if optional or intent.request.reflection:
        mode = run.ledger.mode(run.limits, run.limits.max_time - (run.deadline_ms - now_ms))
        if mode == "essential" or (optional and mode == "reduced"):
            return Deny("degraded", optional or "")
    return None


def over_daily_limit(profile: Profile, history: History, cost: int | None) -> Deny | None:
    if profile.daily_cost_usd is None or cost == 0:
        return None
    # An unknown cost is at least the smallest unit.
    over = history.spent_today + (cost or 1) > profile.daily_cost_usd
    return Deny("daily_limit", "daily_cost_usd") if over else None
