"""The decision on one action of a live run: refuse, ask or allow, in that order."""

from msgspec.structs import replace

from approvals.enforcer.accounts import check_accounts, over_daily_payouts, source_of
from approvals.enforcer.blocks import forbidden
from approvals.enforcer.card_reasons import add_over_budget, find_concerns
from approvals.enforcer.codes import CARD_REASONS
from approvals.enforcer.history import History, RunState
from approvals.enforcer.intent import Intent
from approvals.enforcer.ledger import Need, Portion
from approvals.enforcer.limits import (
    exhausted,
    kept_out_by_holds,
    over_budget,
    rationed,
    within_denial_limit,
)
from approvals.enforcer.model_room import make_room, waits_on_another_runs_card
from approvals.enforcer.policy.model import Profile
from approvals.enforcer.repeats import (
    SAME_TOKEN,
    already_done,
    paid_by_other_tasks,
    reuses_an_approval,
    writes_in_doubt,
)
from approvals.enforcer.retries import out_of_tries
from approvals.enforcer.verdicts import NO_ROOM_FOR_A_CARD, Allow, Ask, Deny, Verdict


def decide(profile: Profile, run: RunState, history: History, intent: Intent, now_ms: int) -> Verdict:
    verdict = _enforce(profile, run, history, intent, now_ms)
    # Shadow lets an agent do what it could do anyway. It hands out no credential.
    lacks_connection = isinstance(verdict, Deny) and verdict.source == "connections"
    if profile.shadow and not (isinstance(verdict, Allow) or lacks_connection):
        codes = tuple(verdict.concerns.sources) if isinstance(verdict, Ask) else (verdict.code,)
        return Allow(need_of(intent, history), would_have=codes)
    return within_denial_limit(profile, run, verdict) if isinstance(verdict, Deny) else verdict


def _enforce(profile: Profile, run: RunState, history: History, intent: Intent, now_ms: int) -> Verdict:
    need = need_of(intent, history)
    refusal = (
        forbidden(profile, intent)
        or already_done(run, history, intent)
        or out_of_tries(profile, run, history, intent, now_ms)
        or rationed(run, intent, now_ms)
        or exhausted(profile, run, history, need)
    )
    if refusal:
        return refusal
    if not profile.shadow:
        room = make_room(run, history, intent, need, now_ms)
        if isinstance(room, Deny):
            return room
        need = room
    concerns = find_concerns(profile, run, history, intent, need, now_ms)
    levels = (*run.above, run)
    over = [stop for level in levels if (stop := over_budget(level, need))]
    if not (over or concerns.sources) and (stop := over_daily_payouts(history.accounts, need)):
        over = [replace(stop, run_id=level.id) for level in levels]
    if over and profile.on_over_budget != "ask":
        return over[0] if profile.on_over_budget == "stop" else Deny("over_budget", "on_over_budget")
    short = check_accounts(history.accounts, need)
    if isinstance(short, Deny):
        return short
    if over:
        topmost = next(level for level in levels if level.id == over[0].run_id)
        add_over_budget(concerns, topmost, need, over[0], is_child=topmost is not run.root)
    if not concerns.sources and reuses_an_approval(history, intent):
        concerns.sources["repeated_side_effect"] = ""
    for account in short:
        concerns.add("over_shared_budget", source_of(account), f"The budget {account.name} has too little left")
        concerns.accounts.append(account.id)

    holds, over_ids = run.root.ledger.holds.values(), {stop.run_id for stop in over}
    if holds and waits_on_another_runs_card(run, need, over_ids):
        return Deny("held", counts=False)
    if concerns.sources and len(run.root.ledger.pending) >= profile.max_pending_cards:
        # A denial would drop an exception that nobody has seen, so it waits for its turn if there will be one.
        return NO_ROOM_FOR_A_CARD if profile.max_pending_cards else Deny("too_many_cards", "max_pending_cards")
    needs = [need.on_top_of_budget(level.limits) if level.id in over_ids else need for level in levels]
    if holds and any(kept_out_by_holds(level, intent, own) for level, own in zip(levels, needs, strict=True)):
        return Deny("held", counts=False)
    if not concerns.sources:
        return Allow(need)
    # A token spares a retry its own card. But whoever is asked anyway must hear of the doubt.
    if "ambiguous_retry" not in {*concerns.sources, *intent.waived} and writes_in_doubt(run, history, intent, now_ms):
        concerns.add("ambiguous_retry", "", SAME_TOKEN)
    concerns.sources = {reason: concerns.sources[reason] for reason in CARD_REASONS if reason in concerns.sources}
    on_top_above = tuple(level.id for level in run.above if level.id in over_ids)
    return Ask(needs[-1], concerns, on_top_above, tuple(paid_by_other_tasks(profile, run, history, intent, now_ms)))


def need_of(intent: Intent, history: History) -> Need:
    counters = tuple({rule.counter: None for rule in intent.rules.values() if rule.max_calls is not None})
    cost = Portion(history.recent_cost if intent.unpriced else intent.cost)
    tokens, payout = Portion(intent.tokens), Portion(intent.payout)
    return Need(intent.kind, intent.writes, cost, tokens, counters, intent.unbounded, payout, intent.unpriced)
