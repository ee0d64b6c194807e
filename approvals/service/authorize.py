"""Deciding an action before it happens. Asking again for one that has a card is how its approval is claimed."""

from approvals.enforcer.codes import denial_message
from approvals.enforcer.requests import ActionRequest
from approvals.enforcer.verdicts import Deny
from approvals.errors import Conflict
from approvals.service.access import as_agent, live_key
from approvals.service.asking import Asking
from approvals.service.callers import Caller
from approvals.service.case import Case
from approvals.service.context import Tx
from approvals.service.holds import card_of
from approvals.service.present import card_view, run_view
from approvals.service.receipts import RequestName, earlier_receipt, keep_receipt
from approvals.service.service import Service
from approvals.service.stop import current_run, stop_run
from approvals.service.views import Decision
from approvals.service.waiting import Patience, wait_for
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Action, Run


async def authorize(
    service: Service, caller: Caller, run_id: str, request: ActionRequest, name: RequestName | None, patience: Patience
) -> Decision:
    asking = Asking(service.context.keyring, as_agent(caller), run_id, request, name)

    async def attempt(last: bool) -> tuple[Decision, float | None]:
        locks = asking.locks(service.clock.now_ms())
        woken = asking.action_id is not None and not last
        decision = await service.store.write_async(
            lambda tx: _answer(tx, asking, may_wait=not last), locks, routine=not woken
        )
        if decision.decision == "pending":
            asking.action_id = decision.action_id
        elif decision.reason != "held":
            return decision, None
        # It looks again at the deadline, so its denial does not wait for the scheduler.
        return decision, decision.run.remaining_ms / 1000

    decision = await wait_for(service, run_id, patience, attempt)
    service.counters.count_decision(decision.decision, decision.reason)
    return decision


def _answer(tx: Tx, asking: Asking, *, may_wait: bool) -> Decision:
    run = current_run(tx, asking.agent, asking.run_id)
    if run.status == "granted":
        raise Conflict("run_not_started", "This run has been granted but not picked up. Open its task to start it.")
    key = live_key(tx, asking.agent)
    if key.halted and run.status == "running":
        stop_run(tx, run, "cancelled")
    receipt = earlier_receipt(tx, asking.name)
    own_id = receipt.target_id if receipt else asking.action_id
    own = tx.require(Action, own_id) if own_id else None
    if own and (own.status in ("pending", "denied") or (receipt and receipt.allowed)):
        return _decision(tx, run, own, may_wait=may_wait)

    action = Case(tx, run, asking).resolve(may_wait=may_wait)
    if action is None:
        return Decision("deny", "", run_view(tx, run), reason="held", message=denial_message("held"))
    # `held` says nothing of the request itself, so a repeat is decided afresh.
    if not (action.denial and action.denial.code == "held"):
        keep_receipt(tx, asking.name, action.id, allowed=action.status == "allowed")
    return _decision(tx, run, action, may_wait=may_wait)


def _decision(tx: Tx, run: Run, action: Action, *, may_wait: bool) -> Decision:
    """The state of an action as it is now, for the request that owns it."""
    view = run_view(tx, run)
    if action.status == "pending":
        # A request that goes on to wait is answered by a later look, and would only hold the card in memory.
        return Decision("pending", action.id, view, card=None if may_wait else card_view(tx, card_of(tx, action.id)))
    comment = tx.require(Card, action.card_id).comment if action.card_id else None
    denial = action.denial or _allow_is_over(run, action)
    if denial is None:
        timeout_ms = min(action.timeout_ms or 0, view.remaining_ms)
        return Decision("allow", action.id, view, timeout_ms, comment=comment, would_have=action.would_have)
    message = " ".join(filter(None, (denial.detail, denial_message(denial.code))))
    waited_ms = tx.now_ms - action.created_ms
    return Decision(
        "deny",
        action.id,
        view,
        reason=denial.code,
        message=message,
        comment=comment if denial.code == "denied" else None,
        reference=denial.reference,
        retry_after_ms=denial.retry_after_ms and max(0, denial.retry_after_ms - waited_ms),
    )


def _allow_is_over(run: Run, action: Action) -> Deny | None:
    """`allow` is repeated only while the run is live and the action unsettled."""
    if run.stop_reason:
        return Deny(run.stop_reason)
    if action.charge is None:
        return None
    return Deny(
        "already_done" if action.charge.outcome == "succeeded" else "already_settled", reference=action.reference
    )
