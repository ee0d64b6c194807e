"""The decision on one action of a live run: refuse, ask or allow, in that order."""

from approvals.enforcer import refusals
from approvals.enforcer.codes import CARD_REASONS
from approvals.enforcer.concerns import find_concerns
from approvals.enforcer.history import History, RunState
from approvals.enforcer.intent import Intent
from approvals.enforcer.ledger import COUNT_LIMITS, Meter, Need, Portion
from approvals.enforcer.policy import Profile
from approvals.enforcer.verdicts import Allow, Ask, Deny, Stop, Verdict


def decide(profile: Profile, run: RunState, history: History, intent: Intent, now_ms: int) -> Verdict:
    verdict = _enforce(profile, run, history, intent, now_ms)
    if profile.shadow and not isinstance(verdict, Allow):
        codes = tuple(verdict.concerns.sources) if isinstance(verdict, Ask) else (verdict.code,)
        return Allow(need_of(intent), would_have=codes)
    return within_denial_limit(profile, run, verdict) if isinstance(verdict, Deny) else verdict


def within_denial_limit(profile: Profile, run: RunState, denial: Deny) -> Deny | Stop:
    return (
        Stop("denial_limit", "max_denials") if denial.counts and run.ledger.denials >= profile.max_denials else denial
    )


def refuse_claim(profile: Profile, run: RunState, history: History, intent: Intent) -> Deny | None:
    """What can change while a card waits, and no approval overrides."""
    return (
        refusals.forbidden(profile, intent)
        or refusals.already_done(run, history, intent)
        or refusals.over_daily_limit(profile, history, intent.cost)
    )


def _enforce(profile: Profile, run: RunState, history: History, intent: Intent, now_ms: int) -> Verdict:
    need = need_of(intent)
    refusal = (
        refusals.forbidden(profile, intent)
        or refusals.already_done(run, history, intent)
        or refusals.out_of_tries(profile, run, history, intent, now_ms)
        or refusals.rationed(run, intent, now_ms)
        or _exhausted(profile, run, history, need)
    )
    if refusal:
        return refusal
    over = _over_budget(run, need)
    if over and profile.on_over_budget != "ask":
        return over if profile.on_over_budget == "stop" else Deny("over_budget", "on_over_budget")
    if daily := refusals.over_daily_limit(profile, history, intent.cost):
        return daily

    concerns = find_concerns(profile, run, history, intent, now_ms)
    if over:
        concerns.sources["over_budget"] = over.source
    # One approval is one execution, even where that approval has removed the reason to ask.
    if history.approval_used and intent.writes and not concerns.sources:
        concerns.sources["repeated_side_effect"] = ""
    if concerns.sources and sum(not hold.approved for hold in run.ledger.holds.values()) >= profile.max_pending_cards:
        return Deny("too_many_cards", "max_pending_cards")
    if run.ledger.holds and _kept_out_by_holds(run, intent, need):
        return Deny("held", counts=False)
    if not concerns.sources:
        return Allow(need)
    concerns.sources = {reason: concerns.sources[reason] for reason in CARD_REASONS if reason in concerns.sources}
    return Ask(need_of(intent, *_shortfalls(run, need)), concerns)


def need_of(intent: Intent, cost_shortfall: int = 0, token_shortfall: int = 0) -> Need:
    counters = tuple({rule.counter: None for rule in intent.rules.values() if rule.max_calls is not None})
    cost, tokens = Portion(intent.cost, cost_shortfall), Portion(intent.tokens, token_shortfall)
    return Need(intent.kind, intent.writes, cost, tokens, counters, intent.unbounded)


def _exhausted(profile: Profile, run: RunState, history: History, need: Need) -> Stop | None:
    counts = need.counts
    for count, limit_name, reason in COUNT_LIMITS:
        limit = getattr(run.limits, limit_name)
        if limit is not None and count in counts and run.ledger.count(count) >= limit:
            return Stop(reason, limit_name)
    if history.loop and history.loop.repeats_since_progress(run.ledger) >= profile.max_repeats:
        return Stop("no_progress", "max_repeats")
    return None


def _over_budget(run: RunState, need: Need) -> Stop | None:
    if not _fits(run.ledger.cost, run.limits.max_cost_usd, need.cost.amount):
        return Stop("cost_limit", "max_cost_usd")
    uses_tokens = need.kind == "model" or need.tokens.amount is not None
    limit = run.limits.max_tokens
    if uses_tokens and limit is not None and not _fits(run.ledger.tokens, limit, need.tokens.amount):
        return Stop("token_limit", "max_tokens")
    return None


def _fits(meter: Meter, limit: int, amount: int | None) -> bool:
    return meter.settled < limit + meter.extra if amount is None else amount <= meter.left(limit)


def _shortfalls(run: RunState, need: Need) -> tuple[int, int]:
    """By how much its money and tokens pass what no other action has reserved or holds."""
    free_cost, free_tokens = run.ledger.free_cost(run.limits), run.ledger.free_tokens(run.limits)
    tokens = 0 if free_tokens is None else max(0, (need.tokens.amount or 0) - free_tokens)
    return max(0, (need.cost.amount or 0) - free_cost), tokens


def _kept_out_by_holds(run: RunState, intent: Intent, need: Need) -> bool:
    ledger = run.ledger
    caps = [(count, getattr(run.limits, limit)) for count, limit, _ in COUNT_LIMITS if count in need.counts]
    caps += [(rule.counter, rule.max_calls) for rule in intent.rules.values()]
    if any(cap is not None and ledger.count(count) + ledger.count_held(count) >= cap for count, cap in caps):
        return True
    return any(_shortfalls(run, need)) and not _over_budget(run, need)
