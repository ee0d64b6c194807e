"""Settling a replayed action as the recorded one was settled."""

from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from approvals.enforcer.codes import Outcome
from approvals.enforcer.ledger import Charge, Need
from approvals.enforcer.requests import Settlement
from approvals.service.actions.settle import book, reserved_need, stated_charge
from approvals.service.context import Tx
from approvals.service.kept_requests import Kept
from approvals.service.runs.tree import root_of
from approvals.store.tables.runs import Action, Run

_BARE = {outcome: Settlement(outcome=outcome) for outcome in get_args(Outcome)}
# A settlement with no other fields says nothing that its recorded charge does not.
_IN_THE_CHARGE = frozenset(("outcome", "model", "usage", "tokens", "cost_usd"))


def settle_again(
    tx: Tx, run: Run, action: Action, recorded: Action, figures: Any, kept: Kept | None, *, has_new_prices: bool
) -> None:
    """`figures` are the recorded charge's. It stands unless the policy on trial prices the action differently."""
    charge, need, recorded_need = msgspec.convert(figures, Charge), reserved_need(action), reserved_need(recorded)
    is_repriced = has_new_prices and kept is not None and recorded.model is not None
    is_repriced |= _amounts(need) != _amounts(recorded_need)
    settlement = _BARE[charge.outcome]
    if kept and (is_repriced or not _IN_THE_CHARGE.issuperset(kept.fields)):
        settlement = Settlement.model_validate(kept.fields)
    if is_repriced:
        stated = {"cost_usd": None if charge.estimated else charge.cost, "tokens": charge.tokens}
        fresh = stated_charge(tx, action, settlement if kept else settlement.model_copy(update=stated))
        if fresh.overrun and need.kind == "model" and not charge.overrun:
            # Its output would have been capped at what was reserved.
            fresh = replace(fresh, cost=need.cost.amount, overrun=False)
        charge = fresh
    if need.kind == "poll":
        settlement = settlement.model_copy(update={"remote_state": recorded.remote_state})
    if not kept:
        # Its result is unknown, so it must not make other calls look like a loop.
        root_of(tx, run).ledger.progress += 1
    book(tx, run, action, settlement, charge)


def settle_as_not_executed(tx: Tx, run: Run, action: Action) -> None:
    book(tx, run, action, _BARE["not_executed"], Charge("not_executed", 0, 0))


def _amounts(need: Need) -> tuple[int | None, int | None]:
    return need.cost.amount, need.payout.amount
