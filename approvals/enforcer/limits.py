"""The limits of a run: counts, money, tokens, denials, and what is rationed as they run low."""

from approvals.enforcer.history import History, RunState
from approvals.enforcer.intent import Intent
from approvals.enforcer.ledger import COUNT_LIMITS, METERS, MeterName, Need
from approvals.enforcer.policy.model import Profile
from approvals.enforcer.verdicts import Deny, Stop


def within_denial_limit(profile: Profile, run: RunState, denial: Deny) -> Deny | Stop:
    """The denial, or the stop that it becomes because the run has had all of its `max_denials`."""
    if denial.counts and run.root.ledger.denials >= profile.max_denials:
        return Stop("denial_limit", "max_denials", run.root.id)
    return denial


def exhausted(profile: Profile, run: RunState, history: History, need: Need) -> Stop | None:
    counts = need.counts
    for level in (*run.above, run):
        for count, limit_name, reason in COUNT_LIMITS:
            limit = getattr(level.limits, limit_name)
            if limit is not None and count in counts and level.ledger.count(count) >= limit:
                return Stop(reason, limit_name, level.id)
    if history.loop and history.loop.repeats_since_progress(run.root.ledger) >= profile.max_repeats:
        return Stop("no_progress", "max_repeats", run.root.id)
    return None


def over_budget(run: RunState, need: Need) -> Stop | None:
    for name, (key, reason) in METERS.items():
        if not fits(run, name, need):
            return Stop(reason, key, run.id)
    return None


def fits(run: RunState, name: MeterName, need: Need) -> bool:
    meter, limit = run.ledger.meter(name), run.limits.of(name)
    if limit is None:
        return True
    if (amount := need.portion(name).amount) is not None:
        return amount <= meter.left(limit)
    if name == "payout":
        return False
    # An unknown cost, or an unknown number of tokens, fits until the limit has been reached.
    uses_none = need.is_free if name == "cost" else need.kind != "model"
    return uses_none or meter.settled < limit + meter.extra


def counts_taken(run: RunState, intent: Intent, need: Need) -> set[str]:
    """The counts in which no place is left for the action, once those that cards hold are taken off."""
    ledger = run.ledger
    caps = [(count, getattr(run.limits, limit)) for count, limit, _ in COUNT_LIMITS if count in need.counts]
    caps += [(rule.counter, rule.max_calls) for rule in intent.rules.values()]
    return {count for count, cap in caps if cap is not None and ledger.count(count) + ledger.count_held(count) >= cap}


def kept_out_by_holds(run: RunState, intent: Intent, need: Need) -> bool:
    if counts_taken(run, intent, need):
        return True
    limited = (name for name in METERS if run.limits.of(name) is not None)
    return any(need.portion(name).share > run.ledger.free(name, run.limits) for name in limited)


def rationed(run: RunState, intent: Intent, now_ms: int) -> Deny | None:
    """Denies a call past its rule's `max_calls`, and optional work once the run's mode is reduced or essential."""
    optional = None
    for place, rule in intent.rules.items():
        if rule.max_calls is not None and run.root.ledger.count(rule.counter) >= rule.max_calls:
            return Deny("tool_limit", f"{place}.max_calls")
        if rule.optional:
            optional = f"{place}.optional"
    if optional or intent.request.reflection:
        for level in (*run.above, run):
            mode = level.ledger.mode(level.limits, level.limits.max_time - (level.deadline_ms - now_ms))
            if mode == "essential" or (optional and mode == "reduced"):
                return Deny("degraded", optional or "")
    return None
