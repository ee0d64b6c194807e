"""Putting an action before a person."""

from collections.abc import Collection
from typing import cast, get_args

from msgspec.structs import replace

from approvals.enforcer.digests import question_suffix
from approvals.enforcer.intent import Intent
from approvals.enforcer.ledger import COUNT_LIMITS, Hold
from approvals.enforcer.policy.budgets import AccountKey
from approvals.enforcer.policy.model import Profile
from approvals.enforcer.verdicts import Ask
from approvals.service.budgets.booking import hold_in_accounts, join_accounts
from approvals.service.context import Tx
from approvals.service.events import record
from approvals.service.masking import MaskedCard, masked_concerns, masked_scope
from approvals.service.notifications.announce import announce
from approvals.service.runs.holds import end_hold, refresh_other_cards, stop_asking_accounts
from approvals.service.runs.tree import need_in, root_of, with_runs_above
from approvals.service.views.common import optional_usd
from approvals.service.views.cost_impact import cost_impact, run_shown
from approvals.service.views.runs import key_name
from approvals.store import ids
from approvals.store.tables.cards import Card, CardArguments, SentRequest
from approvals.store.tables.question import Asker, CallsSoFar, CardAction, CostImpact, NotARefusal, Question, RecentCall
from approvals.store.tables.runs import Action, Run
from approvals.values.packed_json import has_named_values

RECENT_CALLS = 5


def file_card(
    tx: Tx, run: Run, profile: Profile, action: Action, intent: Intent, ask: Ask, digest: str, masked: MaskedCard
) -> Card:
    levels = with_runs_above(tx, run)
    question = Question(
        action=masked.action,
        cost_impact=_hold(tx, run, action, ask),
        calls_so_far=_calls_so_far(tx, run),
        asker=Asker(
            key_name(tx, run),
            " > ".join(one.process for one in levels if one.process) or None,
            run.task_id,
            run.purpose,
        ),
        justification=masked.justification,
    )
    card = tx.add(
        Card,
        id=ids.card_id_of(action.id),
        run_id=run.id,
        profile=run.profile,
        status="pending",
        created_ms=tx.now_ms,
        expires_ms=run.deadline_ms,
        concerns=masked_concerns(intent, ask.concerns),
        scope=masked_scope(tx.context.keyring, intent, ask.concerns),
        question=question,
        earlier_payouts=list(ask.earlier_payouts) or None,
        editable=_shows_all_of(intent) and has_named_values(masked.arguments),
        quorum=profile.quorum_for(ask.concerns.sources),
        escalates_ms=None
        if profile.escalate_after is None or not ask.concerns.is_for_the_profile
        else tx.now_ms + profile.escalate_after,
    )
    sent = SentRequest(digest + question_suffix(intent.request), masked.fields)
    tx.add(CardArguments, id=card.id, arguments=masked.arguments, request=sent)
    sources = ask.concerns.sources
    record(tx, run, "card.filed", card=card.id, name=action.name, digest=digest, need=ask.need, reasons=sources)
    announce(tx, run, "card.filed", card.id)
    return card


def _shows_all_of(intent: Intent) -> bool:
    """A model call's card has no prompt, and a connection's request may have a part that the rules cannot read."""
    return intent.kind != "model" and not intent.unread_because


def refile_card(
    tx: Tx,
    run: Run,
    card: Card,
    action: Action,
    intent: Intent,
    ask: Ask,
    masked: MaskedCard,
    accounts: Collection[AccountKey],
) -> None:
    """Makes a pending card show, and hold the needs of, its action as a person has edited it."""
    end_hold(tx, run, action)
    stop_asking_accounts(tx, card)
    join_accounts(tx, root_of(tx, run), action, accounts, ask.concerns.accounts)
    card.question = replace(card.question, action=masked.action, cost_impact=_hold(tx, run, action, ask))
    card.concerns, card.scope = masked_concerns(intent, ask.concerns), None
    card.earlier_payouts = list(ask.earlier_payouts) or None
    tx.require_for_update(CardArguments, card.id).arguments = masked.arguments


def _hold(tx: Tx, run: Run, action: Action, ask: Ask) -> CostImpact:
    levels, action.on_top_above = with_runs_above(tx, run), list(ask.on_top_above) or None
    for level in levels:
        level.ledger.holds[action.id] = Hold(need_in(level, action, ask.need))
    action.status, action.need, action.card_id = "pending", ask.need, ids.card_id_of(action.id)
    hold_in_accounts(tx, levels[0], action, ask.need)
    refresh_other_cards(tx, run, action)
    shown = run_shown(levels, action)
    return cost_impact(shown, shown.ledger.holds[action.id].need)


def card_action(intent: Intent) -> CardAction:
    """In clear: `masked_card` masks it before it is stored."""
    request = intent.request
    places = list(dict.fromkeys(place.text for place in intent.destinations))
    return CardAction(
        name=request.name,
        kind=intent.kind,
        effect=intent.effect,
        destination=places[0] if places else None,
        other_destinations=places[1:],
        recipients=intent.recipients,
        environment=", ".join(dict.fromkeys(intent.environments)) or None,
        method=request.method,
        credential=intent.credential_used,
        body_bytes=request.body_bytes,
        model=request.model,
        usage=request.usage.shown() if request.usage else None,
        max_tokens=request.max_tokens,
        idempotency_token=request.idempotency_token,
        reflection=request.reflection,
        repeat=request.repeat,
        repeatable=request.repeatable,
        links=request.links or {},
        payout_usd=optional_usd(intent.payout or None),
        shell=request.shell.model_dump(exclude_none=True) if request.shell else None,
    )


def _calls_so_far(tx: Tx, run: Run) -> CallsSoFar:
    ledger, limits = run.ledger, run.limits
    caps = {count: (ledger.count(count), getattr(limits, limit)) for count, limit, _ in COUNT_LIMITS}
    caps["tokens"] = (ledger.tokens.settled, limits.max_tokens)
    used, limit = caps.pop("actions")
    serials = range(max(1, run.action_serial - RECENT_CALLS), run.action_serial)
    recent_ids = [ids.action_id(run.id, serial) for serial in serials]
    tx.lock(Action, recent_ids)
    recent = [_recent_call(action) for action_id in recent_ids if (action := tx.get_for_update(Action, action_id))]
    return CallsSoFar(used, limit, {name: cap for name, cap in caps.items() if cap[1] is not None}, recent)


def _recent_call(action: Action) -> RecentCall:
    charge = action.charge
    state = charge.outcome if charge else action.status
    cost_usd, estimated = (optional_usd(charge.cost), charge.estimated) if charge else (None, False)
    if action.denial and action.denial.code in get_args(NotARefusal):
        return RecentCall(action.name, action.destination, cast(NotARefusal, action.denial.code), None)
    payout = charge.payout if charge else action.need and action.need.payout.amount
    return RecentCall(action.name, action.destination, state, cost_usd, estimated, optional_usd(payout or None))
