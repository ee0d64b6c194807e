"""A run's figures, worked out again from its events alone.

It shares no arithmetic with the enforcer's ledger, on purpose: that keeps running totals, and this sums each action's
latest event, so that a fault in either shows as a difference.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from approvals.audit.records import Details
from approvals.store import ids

Figures = dict[str, Any]

_METERS = ("cost", "tokens", "payout")
_PARTS = ("settled", "reserved", "extra")
_HELD = ("pending", "approved")
_ACTION_STATUS_AFTER_CARD = {
    "filed": "pending",
    "approved": "approved",
    **dict.fromkeys(("denied", "expired", "cancelled", "voided"), "denied"),
}


class RebuiltRun:
    def __init__(self) -> None:
        # What the row of each action and card must say, by its id.
        self.rows: dict[str, Figures] = defaultdict(dict)
        self._facts: Figures = {}
        self._totals: Counter[str] = Counter()
        self._needs: dict[str, Details] = {}
        # For a child run, the runs that it is within.
        self.above: list[str] = []

    def add(self, kind: str, details: Details) -> None:
        noun, _, verb = kind.partition(".")
        if noun == "action":
            self._add_action_event(verb, details)
        elif noun == "card" and verb in _ACTION_STATUS_AFTER_CARD:
            self._add_card_event(verb, details)
        else:
            self._facts.update(_facts(kind, details))
            self.above = details.get("above", self.above)
        self._totals["denials"] += details.get("counts") is True

    def add_from_below(self, run_id: str, kind: str, details: Details) -> None:
        """An event of a run within this one, whose id is `run_id`. An action is on top only of the runs it names."""
        if need := details.get("need"):
            on_top = run_id in details.get("on_top_above", ())
            limited = [meter for meter in _METERS if meter != "tokens" or "limits.max_tokens" in self._facts]
            amounts = {meter: need[meter]["amount"] for meter in _METERS}
            portions = {
                meter: {"amount": one, "on_top": one if on_top and meter in limited else 0}
                for meter, one in amounts.items()
            }
            details = details | {"need": need | portions}
        if not kind.startswith("run."):
            self.add(kind, details)

    def figures(self) -> Figures:
        totals = self._totals.copy()
        for action_id, need in self._needs.items():
            _add_action(totals, need, self.rows[action_id].get("charge"))
        holds = [row_id for row_id, row in self.rows.items() if row_id.startswith("act_") and row["status"] in _HELD]
        return {**self._facts, **totals, "holds": sorted(holds)}

    def _add_action_event(self, verb: str, details: Details) -> None:
        status, resolved_by = ("settled", details["by"]) if verb == "resolved" else (verb, details.get("resolved_by"))
        self.rows[details["action"]].update(status=status, charge=details.get("charge"), resolved_by=resolved_by)
        if verb == "allowed":
            self._needs[details["action"]] = details["need"]

    def _add_card_event(self, verb: str, details: Details) -> None:
        card_id = details["card"]
        self.rows[ids.action_id_of(card_id)]["status"] = _ACTION_STATUS_AFTER_CARD[verb]
        if verb != "voided":
            self.rows[card_id].update(status="pending" if verb == "filed" else verb, decided_by=details.get("by"))
        if verb == "approved":
            self._totals.update({f"{meter}.extra": details[f"added_{meter}"] for meter in ("cost", "tokens")})
            # The first format had no payouts.
            self._totals["payout.extra"] += details.get("added_payout", 0)


def run_figures(limits: Figures, ledger: Figures, **facts: object) -> Figures:
    """The same figures from a run's row."""
    return {
        **facts,
        **{f"limits.{name}": limit for name, limit in limits.items()},
        **{f"counts.{name}": count for name, count in ledger.get("counts", {}).items()},
        **{
            f"{meter}.{part}": amount
            for meter in _METERS
            for part, amount in ledger.get(meter, {}).items()
            if part in _PARTS
        },
        **{name: ledger.get(name) for name in ("estimated_cost", "unpriced_actions", "denials")},
        "holds": sorted(ledger.get("holds", ())),
    }


def differences(rebuilt: Figures, stored: Figures) -> Iterable[str]:
    for name in sorted(rebuilt.keys() | stored.keys()):
        ours, theirs = _without_blanks(rebuilt.get(name)), _without_blanks(stored.get(name))
        # A total that is left out is zero, but a limit of zero is not the same as no limit.
        if not name.startswith("limits.") and int in (type(ours), type(theirs)):
            ours, theirs = ours or 0, theirs or 0
        if ours != theirs:
            yield f"{name} is {_shown(theirs)} in the table and {_shown(ours)} by its events"


def _without_blanks(figure: Any) -> Any:
    """Events of the first format leave out what is false, and have none of the later fields."""
    if not isinstance(figure, dict):
        return figure
    return {name: part for name, part in ({"payout": 0} | figure).items() if part is not False and part is not None}


def _shown(figure: object) -> object:
    return "absent" if figure is None else figure


def _add_action(totals: Counter[str], need: Details, charge: Details | None) -> None:
    totals["counts.actions"] += 1
    totals["counts.model_calls" if need["kind"] == "model" else "counts.tool_calls"] += 1
    totals["counts.side_effects"] += need["writes"]
    for counter in need.get("rule_counters", ()):
        totals[f"counts.{counter}"] += 1
    for meter in _METERS:
        # Events of the first format have no payouts, and call what is paid on top a shortfall.
        portion = need.get(meter, {})
        asked, approved = portion.get("amount") or 0, portion.get("on_top") or portion.get("shortfall", 0)
        used = (charge.get(meter) or 0) if charge else asked
        totals[f"{meter}.settled" if charge else f"{meter}.reserved"] += used
        # What the action left unused comes off what was approved on top first.
        totals[f"{meter}.extra"] += max(0, approved - max(0, asked - used))
    cost = charge["cost"] if charge else need["cost"].get("amount")
    totals["unpriced_actions"] += cost is None
    payout = charge.get("payout", 0) if charge else need.get("payout", {}).get("amount", 0)
    totals["counts.unknown_payouts"] += payout is None
    if charge and charge.get("estimated"):
        totals["estimated_cost"] += cost or 0


def _facts(kind: str, details: Details) -> Figures:
    match kind:
        case "run.opened":
            return {"status": "running", **_limits(details["limits"])}
        case "run.granted":
            origin = {"parent_id": details["parent"], "granted_by": details["by"]}
            return {"status": "granted", **origin, **_limits(details["limits"])}
        case "run.started":
            return {"status": "running"}
        case "run.stopped":
            return {"status": "stopped", "stop_reason": details["reason"], "stopped_by": details.get("by")}
        case "run.succeeded_by":
            return {"successor_id": details["successor"]}
    return {}


def _limits(shown: Details) -> Figures:
    """Events give dollars and seconds, and rows billionths and milliseconds."""
    places = {"max_cost_usd": 9, "max_payout_usd": 9, "max_time": 3}
    return {
        f"limits.{name}": int(Decimal(str(limit)).scaleb(places.get(name, 0)))
        for name, limit in ({"max_payout_usd": 0} | shown).items()
    }
