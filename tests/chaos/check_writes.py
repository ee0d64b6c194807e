"""Whatever a client was told had been done is in the store, once."""

from decimal import Decimal

from tests.chaos.load import PEOPLE
from tests.chaos.stored import grouped

# Each meter of a run, and its limit.
METERS = {"cost": "max_cost_usd", "tokens": "max_tokens", "payout": "max_payout_usd"}


def billionths(usd):
    return int(Decimal(usd) * 10**9)


def milliseconds(moment):
    return round(moment.timestamp() * 1000)


def lost_writes(journal, store):
    for told in journal.exchanges:
        if told.status < 300 and not (_run_is_kept(told, store) and _KEPT[told.request.verb](told, store)):
            yield f"the store does not bear out {told}"
        if told.status == 409 and told.outcome.startswith("card_") and not _card_is(told, store, told.outcome[5:]):
            yield f"the card did not end as it says in {told}"
    yield from _lost_settlements(journal, store)


def _run_is_kept(told, store):
    run = told.run and store.runs.get(told.run.id)
    return not told.run or (run and told.run.stop_reason in (None, run.stop_reason))


def _opening_is_kept(told, store):
    said, run = told.reply, store.runs[told.reply.id]
    limits = said.limits | {name: billionths(said.limits.get(name, 0)) for name in ("max_cost_usd", "max_payout_usd")}
    limits["max_time"] = round(limits["max_time"] * 1000)
    stored = {name: limit for name, limit in run.limits.items() if limit is not None}
    same_deadline = said.status != "running" or milliseconds(said.deadline_at) == run.deadline_ms
    return same_deadline and (said.task_id, said.parent_id, limits) == (run.task_id, run.parent_id, stored)


def _grant_is_kept(told, store):
    parent, run = store.runs.get(told.request.target), store.runs[told.reply.id]
    is_linked = parent and parent.successor_id == run.id and run.granted_by == told.request.who
    return is_linked and _opening_is_kept(told, store)


def _decision_is_kept(told, store):
    said, asked = told.reply, told.request.body
    action = store.actions.get(said.action_id)
    if action is None or action.name != asked["name"]:
        return False
    if said.decision == "allow":
        due = [billionths(asked["max_cost_usd"]), asked.get("max_tokens"), billionths(asked.get("payout_usd", 0))]
        return action.allowed_ms and [action.need[meter]["amount"] for meter in METERS] == due
    return said.decision == "deny" or said.card.id in store.cards


def _card_is(told, store, status):
    card = store.cards.get(told.request.target)
    return card and status in ("pending", card.status)


def _vote_is_kept(told, store):
    if told.reply.id != told.request.target:
        # An edit that meets a new reason to ask, such as an overrun since the card was filed, is no vote.
        old, new = store.cards.get(told.request.target), store.cards.get(told.reply.id)
        is_linked = old and new and old.replaced_by == new.id and "arguments" in told.request.body
        return is_linked and new.concerns["sources"].keys() - old.concerns["sources"].keys()
    card = _card_is(told, store, told.reply.status) and store.cards[told.request.target]
    return card and [vote["email"] for vote in card.votes].count(told.request.who) == 1


def _denial_is_kept(told, store):
    return _card_is(told, store, "denied") and store.cards[told.request.target].decided_by == told.request.who


def _action_is(status):
    return lambda told, store: getattr(store.actions.get(told.request.target), "status", None) == status


_KEPT = {
    "open": _opening_is_kept,
    "grant": _grant_is_kept,
    "finish": lambda told, _: told.reply.stop_reason,
    "cancel": lambda told, _: told.reply.stop_reason,
    "decline": lambda told, store: store.runs[told.reply.id].declined_by == told.request.who,
    "revoke": lambda told, store: told.request.who in (store.standing_approvals[told.reply.id].ended_because or ""),
    "ask": _decision_is_kept,
    "approve": _vote_is_kept,
    "deny": _denial_is_kept,
    "top_up": lambda told, store: told.reply.id in store.accounts,
    "settle": _action_is("settled"),
    "withdraw": _action_is("denied"),
}


def charged(settlement, need):
    """The money, tokens and payout that a settlement comes to."""
    if settlement["outcome"] == "not_executed":
        return dict.fromkeys(METERS, 0)
    return {
        "cost": billionths(settlement["cost_usd"]) if "cost_usd" in settlement else need["cost"]["amount"],
        "tokens": settlement.get("tokens", need["tokens"]["amount"] or 0),
        "payout": 0 if settlement["outcome"] == "failed" else need["payout"]["amount"],
    }


def _lost_settlements(journal, store):
    """Each action is charged by its last accepted settlement, and each run's totals are the sums of its actions."""
    settlements = journal.settlements()
    for action in store.allowed:
        if requests := [told.request for told in settlements.get(action.id, [])]:
            yield from _wrong_charge(action, requests)
    for run in store.runs.values():
        actions = store.within[run.id]
        if run.ledger["counts"].get("actions", 0) != len(actions):
            yield f"{run.id} has the ledger {run.ledger}, but was allowed {len(actions)} actions"
        for meter in METERS:
            settled = sum(action.charge[meter] for action in actions if action.charge)
            reserved = sum(action.need[meter]["amount"] or 0 for action in actions if action.id not in settlements)
            if (run.ledger[meter]["settled"], run.ledger[meter]["reserved"]) != (settled, reserved):
                yield f"{run.id} has the ledger {run.ledger}, but its {meter} is {settled} and {reserved} reserved"


def _wrong_charge(action, requests):
    """Of people who resolve it at once, either may have the last word, but a success is never taken back."""
    words = [request for request in requests if request.who in PEOPLE]
    successes = [request for request in words if request.body["outcome"] == "succeeded"]
    for last in successes or words or [max(requests, key=lambda request: request.first_sent)]:
        due = charged(last.body, action.need) | {"outcome": last.body["outcome"]}
        if words and last.body["outcome"] == "not_executed" and (action.charge or {}).get("cost"):
            # It does not undo a cost that the other person has confirmed, which is then theirs in all but name.
            costs = [charged(other.body, action.need) for other in words if other.body["outcome"] == "failed"]
            due = next(iter(costs), due) | {"outcome": "failed"}
        if due.items() <= (action.charge or {}).items() and action.resolved_by == (last.who if words else None):
            return
    yield f"{action.id} was settled as {requests}, and is charged {action.charge} by {action.resolved_by}"


def doubled_writes(journal, store):
    """However often a request was sent, it made one allowed action at most, and a task has one line of runs."""
    named = grouped(journal.answered("ask"), lambda told: told.reply.action_id)
    for action in store.allowed:
        if action.id not in named:
            yield f"{action.id} was allowed, and no request was answered with it"
    for key, allows in grouped(journal.allows(), lambda told: told.request.key).items():
        if len(actions := {told.reply.action_id for told in allows}) > 1:
            yield f"the request {key} was allowed as each of {sorted(actions)}"
    opened = {told.reply.id for told in journal.answered("open")}
    yield from (
        f"{run.id} is a child of no request" for run in store.runs.values() if run.above and run.id not in opened
    )
    roots = [run for run in store.runs.values() if not run.above]
    for (task_id, _), runs in grouped(roots, lambda run: (run.task_id, run.parent_id)).items():
        if len(runs) > 1:
            yield f"{task_id} has the rival runs {[run.id for run in runs]}"


def repeated_writes(journal, store):
    """Once a write of a task is known to have succeeded, its operation is not allowed again, in any run."""
    asks = grouped(journal.answered("ask"), lambda told: told.request.key)
    allowed_after = {}
    for told in journal.allows():
        still_pending = [each.sent for each in asks[told.request.key] if each.reply.decision == "pending"]
        allowed_after[told.reply.action_id] = max([told.request.first_sent, *still_pending])
    done_by = {}
    for told in journal.answered("settle"):
        if told.request.body["outcome"] == "succeeded":
            done_by.setdefault(told.request.target, told.received)
    writes = [action for action in store.allowed if action.operation]
    for (task_id, operation), tries in grouped(writes, lambda action: (action.run.task_id, action.operation)).items():
        done = [action for action in tries if action.id in done_by]
        too_late = any(allowed_after.get(action.id, 0) > done_by[first.id] for first in done for action in tries)
        if too_late or sum(not action.card_id for action in done) > 1:
            yield f"{operation} of {task_id} was done, and allowed again: {[action.id for action in tries]}"
