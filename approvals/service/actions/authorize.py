"""Deciding an action before it happens. An agent claims an approval by asking for the action again."""

from contextlib import nullcontext
from functools import partial
from typing import Literal

from approvals.enforcer.codes import denial_message
from approvals.enforcer.intent import Intent
from approvals.enforcer.model_room import lowered_output
from approvals.enforcer.repeats import DOUBT_CLEARED, PAYOUTS_CHANGED, writes_in_doubt
from approvals.enforcer.requests import ActionRequest, Settlement
from approvals.enforcer.verdicts import COVERED, REPLACED, Deny
from approvals.errors import CallerGone
from approvals.service.actions import summaries
from approvals.service.actions.bulky import interpret_bulky
from approvals.service.actions.edited import edits_to_compare, recognise_edit, what_to_send
from approvals.service.actions.judge import ActionJudge
from approvals.service.actions.prepared import PreparedRequest
from approvals.service.actions.settle import settle_as_seen
from approvals.service.budgets.accounts import known_run
from approvals.service.connections.opening import require_unchanged
from approvals.service.context import Tx
from approvals.service.idempotency import IdempotencyKey, earlier_record, keep_record, record_held_answer
from approvals.service.inputs import invalid
from approvals.service.kept_requests import keep
from approvals.service.known_runs import KnownRun
from approvals.service.late_requests import late_requests_are_full
from approvals.service.permissions.access import as_agent
from approvals.service.permissions.callers import Caller
from approvals.service.queries.cards import add_earlier_writes
from approvals.service.runs.deadline import current_run
from approvals.service.runs.holds import card_of
from approvals.service.runs.state import refuse_if_not_started, run_state
from approvals.service.runs.stop import stop_run
from approvals.service.runs.tree import root_of
from approvals.service.service import Service
from approvals.service.views.actions import Decision
from approvals.service.views.cards import card_view
from approvals.service.views.runs import run_view
from approvals.service.views.wording import DOUBT_REMAINS
from approvals.service.waiting import IsGone, WaitOptions, wait_for
from approvals.store.tables.cards import Card, CardArguments
from approvals.store.tables.keys import AgentKey
from approvals.store.tables.runs import Action, EditedCall, Run

_NOT_THE_LAST_WORD = ("already_done", "edited", "held")


async def authorize(
    service: Service,
    caller: Caller,
    run_id: str,
    request: ActionRequest,
    key: IdempotencyKey | None,
    waiting: WaitOptions,
    trace_id: str | None = None,
    *,
    parks: bool = False,
) -> Decision:
    if request.connection:
        raise invalid({"connection": "is not a known field"})
    prepared = PreparedRequest(service.context.keyring, as_agent(caller), run_id, request, key, may_be_bulky=True)
    prepared.trace_id, prepared.parks = trace_id, parks
    return await authorize_prepared(service, prepared, waiting)


async def authorize_prepared(service: Service, prepared: PreparedRequest, waiting: WaitOptions) -> Decision:
    prepared.waits = waiting.seconds > 0
    prepared.arrived_ms = service.clock.now_ms()

    async def attempt(last: bool, is_gone: IsGone) -> tuple[Decision, float | None]:
        decision = await _decide(service, prepared, is_gone, may_wait=not last)
        if prepared.key is None and decision.decision == "allow" and is_gone():
            # The caller left during the commit, and with no idempotency key it cannot come back for its answer.
            await settle_as_seen(service, decision.action_id, Settlement(outcome="not_executed"))
            raise CallerGone
        if decision.decision == "pending" and not decision.card:
            prepared.action_id = decision.action_id
        elif decision.reason != "held" or prepared.is_superseded:
            return decision, None
        # It looks again at the deadline, so its denial does not wait for the scheduler.
        pause_ms = min(decision.run.remaining_ms, decision.retry_after_ms or decision.run.remaining_ms)
        if decision.reason == "held":
            now_ms = service.clock.now_ms()
            pause_ms = min([pause_ms, *(key.period.ends_ms - now_ms for key in prepared.accounts(now_ms))])
        return decision, pause_ms / 1000

    def more_topics(decision: Decision) -> list[str]:
        """A held request also listens to the runs above and its accounts, since another run's card may hold it."""
        if decision.decision == "pending":
            # Another task's identical payout may put its card out of date.
            return prepared.payouts_ids(prepared.agent.key_id)
        accounts = prepared.accounts(service.clock.now_ms()) if decision.reason == "held" else ()
        return [*prepared.known.above, *(account.id for account in accounts)] if accounts else []

    decision = await wait_for(service, prepared.run_id, waiting, attempt, more_topics)
    if decision.card:
        await add_earlier_writes(service, prepared.agent, decision.card)
    service.counters.count_decision(decision.decision, decision.reason)
    return decision


async def _decide(service: Service, prepared: PreparedRequest, is_gone: IsGone, *, may_wait: bool) -> Decision:
    """Does the slow work off the writer's thread. `_answer` returns a decision, or the slow step it needs first."""
    woken, share = prepared.action_id is not None and may_wait, service.shares.of(prepared.agent)
    while True:
        policy, known, now_ms = service.context.policy, service.known_runs.get(prepared.run_id), service.clock.now_ms()
        if known and prepared.policy is not policy:
            if prepared.is_bulky:
                await interpret_bulky(service, prepared, known, now_ms, for_a_card=False)
            else:
                run = share.on_thread if prepared.is_large else share.run
                await run(partial(prepared.interpret, policy, known, now_ms))
        locks = prepared.locks(now_ms)
        # An agent whose card has just been answered goes ahead of its key's new requests.
        async with nullcontext() if woken else share.writes:
            answer = await service.store.write_async(
                lambda tx: _answer(tx, prepared, may_wait=may_wait), locks, routine=not woken, is_gone=is_gone
            )
        match answer:
            case Decision() as decision:
                return decision
            case KnownRun() as known:
                service.known_runs[prepared.run_id] = known
            case "mask" if prepared.is_bulky:
                await interpret_bulky(service, prepared, prepared.known, now_ms, for_a_card=True)
            case "mask":
                await share.on_thread(lambda: prepared.card)
            case list() as edits:
                await share.on_thread(partial(service.read, recognise_edit, prepared, edits))


def _answer(
    tx: Tx, prepared: PreparedRequest, *, may_wait: bool
) -> Decision | KnownRun | list[EditedCall] | Literal["mask"]:
    run = current_run(tx, prepared.agent, prepared.run_id)
    refuse_if_not_started(run)
    if prepared.policy is not tx.context.policy:
        # This server had not met the run, or the policy has changed since the request was read.
        return known_run(tx, run)
    if prepared.connection:
        require_unchanged(tx, prepared.connection)
    if (root := root_of(tx, run)).edits and (edits := edits_to_compare(root, prepared)):
        return edits
    known = earlier_record(tx, prepared.key)
    if tx.require(AgentKey, run.key_id).halted and run.status == "running":
        stop_run(tx, root, "cancelled")
    own_id = known.target_id if known else prepared.action_id
    own = tx.require_for_update(Action, own_id) if own_id else None
    prepared.is_superseded = False
    if known and known.held_ms and prepared.arrived_ms < known.held_ms and not run.stop_reason:
        # A later copy of this request was told `held`, so its caller may have given up without this server knowing.
        prepared.is_superseded = True
        tx.catch_up(known.held_ms)
        return Decision("deny", known.target_id, run_view(tx, run), reason="held", message=denial_message("held"))
    if own and _must_be_judged_afresh(own, prepared):
        own = None
    if own and known and known.allowed and own.relayed and own.charge is None and not run.stop_reason:
        # A second `allow` would have the server make the call again.
        words = "This very request is being carried out. Repeat it later, to learn its outcome."
        return Decision("deny", own.id, run_view(tx, run), reason="held", message=words, retry_after_ms=1000)
    if own and (own.status == "denied" or (known and known.allowed)):
        return _decision(tx, run, own, prepared.intent, may_wait=may_wait)

    events_before = run.event_count
    action = ActionJudge(tx, run, prepared).resolve(own, may_wait=may_wait)
    if action == "mask":
        return "mask"
    if action == "wait":
        # A model call that is never settled wakes nobody, so the wait for one ends when it is due.
        due_in_ms = max(0, root.ledger.model_calls.due_ms - tx.now_ms) or None
        return Decision(
            "deny", "", run_view(tx, run), reason="held", message=denial_message("held"), retry_after_ms=due_in_ms
        )
    # An agent that last heard `held`, or of another card, is told of this one at once, so that it can show the link.
    has_news = known is not None and known.target_id != action.id and not prepared.relayed
    if action.denial and action.denial.code == "held":
        record_held_answer(tx, prepared.key, action.id)
    elif run.event_count > events_before or not late_requests_are_full(run):
        keep_record(tx, prepared.key, action.id, allowed=action.status == "allowed")
        if prepared.kept and run.event_count > events_before:
            keep(tx, run, action.id, action.status, prepared.kept)
    return _decision(tx, run, action, prepared.intent, may_wait=may_wait and not has_news)


def _must_be_judged_afresh(own: Action, prepared: PreparedRequest) -> bool:
    """Whether the denial that the request got when it last asked was not about the request itself."""
    if own.denial is None:
        return False
    card_ended_unanswered = own.denial.source in (DOUBT_CLEARED, PAYOUTS_CHANGED, REPLACED, COVERED)
    # It had joined the card of an identical write, whose success is not its own.
    done_by_another = own.denial.code == "already_done" and own.operation != prepared.labels.operation
    return own.denial.code == "held" or card_ended_unanswered or done_by_another


def _decision(tx: Tx, run: Run, action: Action, intent: Intent, *, may_wait: bool) -> Decision:
    """The state of an action as it is now, for the request that owns it."""
    view = run_view(tx, run)
    if action.status == "pending":
        # A request that goes on to wait is answered by a later look, and would only hold the card in memory.
        return Decision("pending", action.id, view, card=None if may_wait else card_view(tx, card_of(tx, action.id)))
    comment = tx.require_for_update(Card, action.card_id).comment if action.card_id else None
    denial = action.denial or _allow_is_over(run, action)
    if denial is None:
        timeout_ms = min(action.timeout_ms or 0, view.remaining_ms)
        output = lowered_output(intent, action.need, run.limits) if action.need else None
        return Decision(
            "allow",
            action.id,
            view,
            timeout_ms,
            comment=comment,
            would_have=action.would_have,
            max_output_tokens=output,
        )
    in_doubt = _leaves_a_doubt(tx, run, action, intent)
    message = " ".join(filter(None, (denial.detail, DOUBT_REMAINS if in_doubt else "", denial_message(denial.code))))
    stored = tx.get(CardArguments, action.card_id) if action.card_id and denial.code == "edited" else None
    if edit := stored.edit if stored else None:
        message += " " + what_to_send(tx.require(Card, action.card_id or ""), edit)
    waited_ms = tx.now_ms - action.created_ms
    return Decision(
        "deny",
        action.id,
        view,
        reason=denial.code,
        message=message,
        comment=comment if denial.code in ("denied", "edited") else None,
        arguments=edit.arguments if edit else None,
        reference=denial.reference,
        held_by_card=denial.code == "held" and root_of(tx, run).held_action_id == action.id,
        retry_after_ms=denial.retry_after_ms and max(0, denial.retry_after_ms - waited_ms),
        in_doubt=in_doubt,
    )


def _leaves_a_doubt(tx: Tx, run: Run, action: Action, intent: Intent) -> bool:
    """Whether a refused write may have happened all the same. A stopped run's handoff says that instead."""
    if run.stop_reason or not (intent.writes and action.denial) or action.denial.code in _NOT_THE_LAST_WORD:
        return False
    history = summaries.read_history(tx, action.write_summary_ids)
    return writes_in_doubt(run_state(tx, run), history, intent, tx.now_ms) is not None


def _allow_is_over(run: Run, action: Action) -> Deny | None:
    """`allow` is repeated only while the run is live and the action unsettled."""
    if run.stop_reason:
        return Deny(run.stop_reason)
    if action.charge is None:
        return None
    return Deny(
        "already_done" if action.charge.outcome == "succeeded" else "already_settled", reference=action.reference
    )
