"""Recording what an action really cost, and how it went."""

from approvals.enforcer.charging import charge_for, may_correct
from approvals.enforcer.digests import settlement_terms
from approvals.enforcer.history import Ending, Seen
from approvals.enforcer.ledger import Charge, Need
from approvals.enforcer.payouts import with_payout
from approvals.enforcer.requests import Settlement
from approvals.enforcer.settlement_trust import after_a_person, charge_to_build_on, upwards_only
from approvals.errors import Conflict, Forbidden
from approvals.service.actions import summaries
from approvals.service.actions.doubts import clear_doubt
from approvals.service.actions.payouts import note_payout
from approvals.service.actions.rows import own_action
from approvals.service.actions.same_payout import attempts_that_paid_no_more
from approvals.service.budgets.booking import settle_in_accounts
from approvals.service.budgets.tool_costs import note_cost
from approvals.service.cards.standing_uses import count_overrun
from approvals.service.context import Tx
from approvals.service.events import record
from approvals.service.idempotency import IdempotencyKey, once
from approvals.service.kept_requests import Sealed, keep, kept_settlement, seal_kept
from approvals.service.masking import masked_settlement
from approvals.service.permissions.access import as_agent
from approvals.service.permissions.callers import Agent, Caller
from approvals.service.permissions.tokens import bad_token, has_ended, was_allowed
from approvals.service.runs.deadline import enforce_deadline
from approvals.service.runs.state import note_degradation, run_state
from approvals.service.runs.tallies import correct_tally
from approvals.service.runs.tree import need_in, with_runs_above
from approvals.service.service import Service
from approvals.service.views.actions import ActionInRun, action_in_run
from approvals.store import ids
from approvals.store.tables.runs import Action, HistorySummary, IdempotencyRecord, Run
from approvals.store.writer import Locks
from approvals.values.remote_states import FINAL_STATES


async def settle(
    service: Service, caller: Caller, action_id: str, settlement: Settlement, key: IdempotencyKey | None
) -> ActionInRun:
    """The same settlement sent twice lands once. After the run's stop it is recorded, and reopens nothing."""
    agent, digest = as_agent(caller), service.context.keyring.digest(settlement_terms(settlement))
    settlement = masked_settlement(settlement)
    kept = _sealed(service, action_id, settlement)

    def work(tx: Tx) -> ActionInRun:
        ended = has_ended(tx, agent)
        run, action = _allowed_earlier(tx, agent, action_id) if ended else own_action(tx, agent, action_id)
        # An agent may correct a model call's estimate afterwards. Anything more would let it disown what was done.
        if action.relayed and (action.charge is None or action.kind != "model"):
            raise Forbidden("settled_by_server", "The server made this call, and settles it from what it saw.")
        return once(
            tx,
            # An ended token must not take an idempotency key that the key's new token will use.
            None if ended else key,
            lambda: _settle(tx, run, action, settlement, digest, kept, token_ended=ended),
            lambda _: action_in_run(tx, action, run),
        )

    async with service.shares.of(agent).writes:
        return await service.store.write_async(work, _locks(service, action_id, key), routine=True)


async def settle_as_seen(service: Service, action_id: str, settlement: Settlement) -> ActionInRun:
    """For a call that this server made for the agent. It is believed in full, whatever became of the agent's token."""
    digest = service.context.keyring.digest(settlement_terms(settlement))
    settlement = masked_settlement(settlement)
    kept = _sealed(service, action_id, settlement)

    def work(tx: Tx) -> ActionInRun:
        run = enforce_deadline(tx, tx.require_for_update(Run, ids.run_id_of(action_id)))
        return _settle(tx, run, tx.require_for_update(Action, action_id), settlement, digest, kept, token_ended=False)

    # This does not queue in the agent's share of writes, since the call already did when it was admitted.
    return await service.store.write_async(work, _locks(service, action_id, None), routine=True)


def settle_unknown(tx: Tx, action_id: str) -> None:
    """For a call that a server began and never settled."""
    run = enforce_deadline(tx, tx.require_for_update(Run, ids.run_id_of(action_id)))
    if (action := tx.require_for_update(Action, action_id)).status == "allowed":
        _settle(tx, run, action, Settlement(outcome="unknown"), "abandoned", None, token_ended=False)


def _sealed(service: Service, action_id: str, settlement: Settlement) -> Sealed | None:
    """For a profile with `keep_requests`. A server that has not met the run keeps nothing: a replay does without."""
    context = service.context
    known = context.policy.keeps_requests and service.known_runs.get(ids.run_id_of(action_id))
    if not (known and (profile := context.policy.profiles.get(known.profile)) and profile.keep_requests):
        return None
    kept = kept_settlement(context.keyring, settlement)
    return seal_kept(context.keyring, ids.run_id_of(action_id), kept, service.clock.now_ms())


def _locks(service: Service, action_id: str, key: IdempotencyKey | None) -> Locks:
    run_id = ids.run_id_of(action_id)
    known = service.known_runs.get(run_id)
    rows = [
        (Run, run_id),
        (Action, action_id),
        *(known.locks(service.context.policy, service.clock.now_ms()) if known else ()),
    ]
    return [*rows, (IdempotencyRecord, key.record_id)] if key else rows


def _allowed_earlier(tx: Tx, agent: Agent, action_id: str) -> tuple[Run, Action]:
    """A token that has ended reaches what it was allowed, and learns nothing of any other action."""
    run, action = tx.get_for_update(Run, ids.run_id_of(action_id)), tx.get_for_update(Action, action_id)
    if not (run and action and run.key_id == agent.key_id and was_allowed(tx, agent, action)):
        raise bad_token()
    return enforce_deadline(tx, run), action


def _settle(
    tx: Tx, run: Run, action: Action, settlement: Settlement, digest: str, kept: Sealed | None, *, token_ended: bool
) -> ActionInRun:
    need, before = reserved_need(action), action.charge
    if digest == action.settlement_digest:
        return action_in_run(tx, action, run)
    resolved, charge = before if action.resolved_by else None, stated_charge(tx, action, settlement)
    if token_ended:
        charge = upwards_only(charge, need, charge_to_build_on(before))
        # Nothing else that it says may steer later actions, as a back-off or a tool's recent cost would.
        settlement = settlement.model_copy(update=dict.fromkeys(("retry_after", "result_digest", "cost_usd", "usage")))
        if charge == before:
            return action_in_run(tx, action, run)
    if resolved:
        charge = after_a_person(charge, resolved)
        if (charge.outcome, charge.cost, charge.payout) != (resolved.outcome, resolved.cost, resolved.payout):
            action.resolved_by = None
    elif before and not may_correct(before, charge):
        raise already_settled(action, before)
    # An ended token's digest is not kept: the same settlement from the key's new token must still count in full.
    action.settlement_digest = action.settlement_digest if token_ended else digest
    if not token_ended:
        count_payout_once(tx, action, charge)
    book(tx, run, action, settlement, charge)
    details = {"resolved_by": action.resolved_by, "token_ended": token_ended or None}
    record(tx, run, "action.settled", action=action.id, charge=charge, late=action.late, **details)
    if kept and not (token_ended or resolved):
        keep(tx, run, action.id, run.event_count, kept)
    return action_in_run(tx, action, run)


def count_payout_once(tx: Tx, action: Action, charge: Charge) -> None:
    """Before a success is booked. Nobody knows which attempt took effect, so the others stay `unknown`."""
    for attempt in attempts_that_paid_no_more(tx, action, charge):
        run = enforce_deadline(tx, tx.require_for_update(Run, ids.run_id_of(attempt.id)))
        attempt, unpaid = tx.require_for_update(Action, attempt.id), Settlement(outcome="unknown", payout_usd=0)
        without_payout = stated_charge(tx, attempt, unpaid)
        book(tx, run, attempt, unpaid, without_payout)
        record(tx, run, "action.settled", action=attempt.id, charge=without_payout, late=attempt.late)


def reserved_need(action: Action) -> Need:
    if action.need is None or action.allowed_ms is None:
        raise Conflict("not_allowed", f"This action is {action.status}. Only an allowed action can be settled.")
    return action.need


def stated_charge(tx: Tx, action: Action, settlement: Settlement) -> Charge:
    """What the settlement charges if it is believed in full."""
    need, before = reserved_need(action), charge_to_build_on(action.charge)
    charge = charge_for(settlement, need, before, tx.context.policy.prices, action.model, action.allowed_ms or 0)
    return with_payout(charge, settlement, need, before)


def already_settled(action: Action, charge: Charge) -> Conflict:
    by = f" by {action.resolved_by}" if action.resolved_by else ""
    return Conflict("already_settled", f"This action is already settled as {charge.outcome}{by}, and that is final.")


def book(tx: Tx, run: Run, action: Action, settlement: Settlement, charge: Charge) -> None:
    """Puts the charge in place of any earlier one, in every figure. The caller records the event."""
    need, before = reserved_need(action), action.charge
    levels = with_runs_above(tx, run)
    for level in levels:
        level.ledger.settle(need_in(level, action, need), charge, before)
        note_degradation(level, tx.now_ms)
        if level.ledger.holds or level.ledger.model_calls.awaited:
            level.ledger.model_calls.awaited = False
            tx.wake(level.id)
    settle_in_accounts(tx, levels[0], action, need, charge)
    if action.standing_id:
        count_overrun(tx, action.standing_id, need, charge, before)
    if need.unpriced and charge.cost is not None and (settlement.cost_usd is not None or settlement.usage):
        note_cost(tx, run.profile, action.name, charge.cost)
    action.reference = settlement.reference or action.reference
    _update_history(tx, run, action, need, settlement, charge)
    action.status, action.charge = "settled", charge
    action.settled_ms, action.late = tx.now_ms, run.status == "stopped"
    action.remote_state = settlement.remote_state or action.remote_state
    action.status_code = settlement.status_code or action.status_code
    if levels[0].status == "stopped":
        correct_tally(tx, levels[0])
    is_now_known = need.writes and charge.outcome not in ("unknown", before and before.outcome)
    if is_now_known and (levels[0].ledger.holds or levels[0].successor_id):
        clear_doubt(tx, levels[0], action, settlement.retry_after or 0)


def _update_history(tx: Tx, run: Run, action: Action, need: Need, settlement: Settlement, charge: Charge) -> None:
    result = (charge.outcome, settlement.result_digest, settlement.reference, settlement.remote_state)
    ending = Ending(
        action_id=action.id,
        outcome=charge.outcome,
        before=action.charge.outcome if action.charge else None,
        reference=action.reference,
        retry_after_ms=settlement.retry_after or 0,
        result=tx.context.keyring.digest(*result) if action.summary_ids else "",
        new_result=_note_result(tx, run, settlement.result_digest),
        is_final=settlement.remote_state in FINAL_STATES,
        serial=ids.action_serial(action.id),
        latest_serial=run.action_serial,
    )
    if action.summary_ids and not tx.is_locked(HistorySummary, action.summary_ids[0]):
        # One query serves every settlement of the batch.
        tx.lock(HistorySummary, [summary_id for each in tx.locked(Action) for summary_id in each.summary_ids or ()])
    history, state = summaries.read_history(tx, action.summary_ids or []), run_state(tx, run)
    history.end(state, need, ending, tx.now_ms)
    if history.payouts:
        note_payout(tx, action, charge)
    is_checked = state.scope.openings and action.repeat_check and ending.before is None
    if is_checked and any(writes.latest_opening == state.opening for writes in history.all_writes()):
        state.scope.note_write(action.name, is_replay=False)


def _note_result(tx: Tx, run: Run, result_digest: str | None) -> bool:
    """Whether the result is one that this run has not had before."""
    if result_digest is None:
        return False
    seen_id = ids.summary_id(run.id, ids.SEEN, tx.context.keyring.digest(result_digest))
    is_new = not summaries.read_summary(tx, seen_id, Seen).seen
    summaries.write_summary(tx, seen_id, Seen(seen=True))
    return is_new
