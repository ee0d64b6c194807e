"""A run's figures, worked out again from its events alone.

It shares no arithmetic with the enforcer's ledger, on purpose: that keeps running totals, and this sums each action's
last word, so that a fault in either shows as a difference.
"""

from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from approvals.audit.records import Details

Figures = dict[str, Any]

_METERS = ("cost", "tokens")
_RELEASES = ("card.denied", "card.expired", "card.cancelled", "card.voided")


class Replay:
    def __init__(self) -> None:
        self._facts: Figures = {}
        self._totals: Counter[str] = Counter()
        self._needs: dict[str, Details] = {}
        self._charges: dict[str, Details] = {}
        self._holds: set[str] = set()

    def add(self, kind: str, details: Details) -> None:
        if kind == "action.allowed":
            self._needs[details["action"]] = details["need"]
            self._holds.discard(_stem(details["action"]))
        elif kind == "action.settled":
            self._charges[details["action"]] = details["charge"]
        elif kind == "card.filed":
            self._holds.add(_stem(details["card"]))
        elif kind == "card.approved":
            self._totals.update({f"{meter}.extra": details[f"added_{meter}"] for meter in _METERS})
        elif kind in _RELEASES:
            self._holds.discard(_stem(details["card"]))
        else:
            self._facts.update(_facts(kind, details))
        self._totals["denials"] += details.get("counts") is True

    def figures(self) -> Figures:
        totals = self._totals.copy()
        for action_id, need in self._needs.items():
            _add_action(totals, need, self._charges.get(action_id))
        return {**self._facts, **totals, "holds": sorted(self._holds)}


def stored_figures(run: Figures, limits: Figures, ledger: Figures) -> Figures:
    """The same figures from a run's row, whose JSON columns leave zeros out."""
    return {
        **run,
        **{f"limits.{name}": limit for name, limit in limits.items()},
        **{f"counts.{name}": count for name, count in ledger.get("counts", {}).items()},
        **{f"{meter}.{part}": amount for meter in _METERS for part, amount in ledger.get(meter, {}).items()},
        **{name: ledger.get(name) for name in ("estimated_cost", "unpriced_actions", "denials")},
        "holds": sorted(map(_stem, ledger.get("holds", ()))),
    }


def differences(rebuilt: Figures, stored: Figures) -> Iterable[str]:
    for name in sorted(rebuilt.keys() | stored.keys()):
        # A limit of zero is not the same as no limit.
        absent = None if name.startswith("limits.") else 0
        ours, theirs = (absent if (value := side.get(name)) is None else value for side in (rebuilt, stored))
        if ours != theirs:
            yield f"{name} is {stored.get(name, absent)} in the table and {rebuilt.get(name, absent)} by its events"


def _add_action(totals: Counter[str], need: Details, charge: Details | None) -> None:
    totals["counts.actions"] += 1
    totals["counts.model_calls" if need["kind"] == "model" else "counts.tool_calls"] += 1
    totals["counts.side_effects"] += need["writes"]
    for counter in need.get("rule_counters", ()):
        totals[f"counts.{counter}"] += 1
    for meter in _METERS:
        asked, approved = need[meter].get("amount") or 0, need[meter].get("shortfall", 0)
        used = (charge[meter] or 0) if charge else asked
        totals[f"{meter}.settled" if charge else f"{meter}.reserved"] += used
        # What the action left unused comes off its approved shortfall first.
        totals[f"{meter}.extra"] += max(0, approved - max(0, asked - used))
    cost = charge["cost"] if charge else need["cost"].get("amount")
    totals["unpriced_actions"] += cost is None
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
    places = {"max_cost_usd": 9, "max_time": 3}
    return {f"limits.{name}": int(Decimal(str(limit)).scaleb(places.get(name, 0))) for name, limit in shown.items()}


def _stem(card_or_action_id: str) -> str:
    return card_or_action_id.partition("_")[2]
