"""Standing in for a request that was not kept, from what is stored of every action.

What is unknown is taken in the agent's favour, so a card or a denial that the stand-in gets is one that the request
would have got too. Whether an `allow` is as certain is for `differences` to say.
"""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from approvals.enforcer.intent import Intent, interpret
from approvals.enforcer.ledger import Need
from approvals.enforcer.policy.model import Profile, ToolRule
from approvals.enforcer.requests import ActionRequest
from approvals.service.replay.differences import Comparison
from approvals.store import ids
from approvals.store.tables.runs import Action
from approvals.values.destinations import parse_destination
from approvals.values.masking import MASK
from approvals.values.recipients import parse_recipients

_READING_ARGUMENTS = ("destination_from", "recipients_from", "shell_from", "cost_from", "payout_from")
_ASKS_AS_RECORDED = {"recorded": ToolRule.model_validate({"match": "*", "ask": True, "why": "It had a card"})}


class StandIns:
    """For one profile, under one policy that was in force."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        profile = comparison.new_profile
        keys: dict[str, Any] = {name: getattr(profile, name) for name in profile.model_fields_set}
        keys["tools"] = [*map(_without_arguments, profile.tools)]
        self._profile = Profile.model_construct(**keys)
        self._outline = lru_cache(maxsize=4096)(self._read_outline)

    def intent(self, action: Action, need: Need, *, with_places: bool, asks: bool) -> Intent:
        """Places are left out where they cannot matter, since whether they were in scope is already known."""
        is_undeclared = "unknown_tool" in (action.would_have or ())
        has_arguments = any(ids.summary_kind(one) == ids.LOOP for one in action.summary_ids or ())
        outline = self._outline(
            action.name,
            action.kind,
            None if is_undeclared else action.effect,
            action.destination if with_places and not is_undeclared else None,
            tuple(action.would_have or ()),
            action.operation is not None,
            has_arguments,
            action.repeat_check is None and need.writes,
            need.rule_counters,
        )
        stated = None if need.unpriced else need.cost.amount
        intent = replace(
            outline,
            cost=stated if outline.cost is None else max(outline.cost, stated or 0),
            unbounded=need.unbounded,
            tokens=need.tokens.amount,
            payout=need.payout.amount,
            states_payout=outline.states_payout or need.payout.amount != 0,
        )
        if intent.payout is None:
            paying = {
                at: rule for at, rule in self._comparison.new_profile.rules_named(action.name) if rule.payout_from
            }
            intent.rules, intent.payout = intent.rules | paying, None if paying else 0
        if asks:
            intent.rules, intent.waived = intent.rules | _ASKS_AS_RECORDED, intent.waived - {"policy_rule"}
        return intent

    def _read_outline(
        self,
        name: str,
        kind: str,
        effect: str | None,
        label: str | None,
        would_have: tuple[str, ...],
        has_operation: bool,
        has_arguments: bool,
        is_repeatable: bool,
        counters: tuple[str, ...],
    ) -> Intent:
        comparison = self._comparison
        fields: dict[str, Any] = {"name": name, "kind": kind, "effect": effect}
        fields |= {"operation": "stated" if has_operation else None, "arguments": {} if has_arguments else None}
        fields |= self._places(label, effect, would_have) if label else {}
        intent = interpret(comparison.new, self._profile, ActionRequest.model_construct(**fields), 0)
        # In shadow mode, a write that asked about a destination and has none stated none.
        intent.has_addressee = bool(label or intent.destinations) or "new_destination" not in would_have
        intent.repeatable_by_rule |= is_repeatable
        rules = comparison.of_tool(name).all_rules
        intent.states_payout = any(rule.payout_from for rule in rules)
        for place, rule in comparison.new_profile.rules_named(name):
            if rule.where and rule.counter in counters:
                intent.rules[place] = rule.model_copy(update={"ask": False, "ask_above_usd": None, "blocked": False})
        return intent

    def _places(self, label: str, effect: str | None, would_have: tuple[str, ...]) -> dict[str, Any]:
        """A label is an action's first destination or else its first recipients, and may be masked or cut short."""
        old = self._comparison.old_profile
        if MASK in label or label.endswith("…"):
            return {}
        with suppress(ValueError):
            if "@" in label and "/" not in label:
                recipients = parse_recipients(label.split(", "))
                is_seen = "new_recipient" in would_have or all(map(old.known_recipients.match, recipients))
                is_seen &= "external_message" in would_have or all(map(old.internal_recipients.match, recipients))
                return {"recipients": recipients} if is_seen else {}
            place, scope = parse_destination(label), old.read if effect == "read" else old.write
            if ("." in label or "/" in label) and (scope.admit(place) or "new_destination" in would_have):
                return {"destination": place}
        return {}


def _without_arguments(rule: ToolRule) -> ToolRule:
    """A rule with a `where` is taken to fit for its waivers, and not to fit for anything else."""
    keys = ("match", "waive") if rule.where else rule.model_fields_set.difference(_READING_ARGUMENTS)
    return ToolRule.model_construct(**{key: getattr(rule, key) for key in keys})
