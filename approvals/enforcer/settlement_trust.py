"""How far a settlement is believed when it is not simply the agent's: an ended token's, or a person's."""

from msgspec.structs import replace

from approvals.enforcer.ledger import Charge, Need


def charge_to_build_on(before: Charge | None) -> Charge | None:
    """If an action that was said never to have run did run, a cost that is left out is its reservation, not zero."""
    return None if before and before.outcome == "not_executed" else before


def upwards_only(stated: Charge, need: Need, before: Charge | None) -> Charge:
    """An ended token may have leaked, so it frees nothing and makes no write look safe to repeat.

    A cost that it raises is an estimate, so that the key's new token or a person can still correct it.
    """
    outcome = stated.outcome
    if outcome == "not_executed" or (outcome == "failed" and need.writes):
        outcome = before.outcome if before else "unknown"
    reserved = need.cost.amount
    least = before or Charge(
        outcome, reserved, need.tokens.amount or 0, reserved is not None, payout=need.payout.amount
    )
    cost = _higher(least.cost, stated.cost)
    return Charge(
        outcome,
        cost,
        max(least.tokens, stated.tokens),
        estimated=least.estimated or cost != least.cost,
        overrun=least.overrun or stated.overrun,
        payout=_higher(least.payout, stated.payout),
    )


def _higher(known: int | None, stated: int | None) -> int | None:
    """An unknown amount is not zero, so zero does not replace it."""
    return stated if (stated or 0) > (known or 0) else known


def unless_spent(stated: Charge, before: Charge | None) -> Charge:
    """Saying that it never ran does not undo a cost that someone else has confirmed: then it failed."""
    if stated.outcome == "not_executed" and before and before.cost and not before.estimated:
        return replace(before, outcome="failed", payout=0)
    return stated


def after_a_person(stated: Charge, resolved: Charge) -> Charge:
    """The agent's word after a person's. A success that either of them saw stands, as does the higher real cost."""
    if resolved.outcome == "not_executed":
        return stated
    if stated.outcome == "not_executed":
        return resolved if resolved.outcome == "succeeded" else unless_spent(stated, resolved)
    keeps_cost = resolved.cost is not None and not resolved.estimated and resolved.cost >= (stated.cost or 0)
    outcome = "succeeded" if resolved.outcome == "succeeded" else stated.outcome
    payout = stated.payout if outcome == stated.outcome else _higher(resolved.payout, stated.payout)
    return replace(resolved if keeps_cost else stated, outcome=outcome, tokens=stated.tokens, payout=payout)


def may_revise(resolved: Charge, charge: Charge) -> bool:
    """People can mend their own mistakes. A success stands, since repeats may already have been skipped for it."""
    return resolved.outcome != "succeeded" or charge.outcome == "succeeded"
