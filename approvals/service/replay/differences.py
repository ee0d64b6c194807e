"""How the policy on trial differs, for one tool, from the one that was in force. It says what cannot be judged."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

from pydantic import BaseModel

from approvals.enforcer.policy.model import Policy, Profile, ToolRule
from approvals.values.destinations import Destination

# Keys that read a part of a request which is not stored. A longer list in the first lets more through.
_ALLOWING = ("read", "write", "known_recipients", "internal_recipients", "not_production", "connections")
_FORBIDDING = ("blocked", "production", "production_credentials")
_OTHERS = ("methods", "credentials", "max_body_bytes", "shell")
_ABOUT_WRITES = frozenset((*_ALLOWING[1:5], *_FORBIDDING[1:]))

_AMOUNTS = frozenset(("cost_usd", "cost_from", "payout_from", "unit"))
# Without `where`, these need nothing but what is stored of every action.
_NEEDING_NOTHING = frozenset(("timeout", "max_calls", "optional", "ask", "ask_above_usd", "why", "blocked"))
# And these need nothing when they are added.
_ADDED_FREELY = frozenset(("match", "waive", "repeatable", "environment", "destination", "cost_usd"))


class RulePart(NamedTuple):
    """One setting of a rule, with the `where` under which it holds."""

    key: str
    value: Any
    where: Any


class Differences(NamedTuple):
    """`stricter` has the keys that may now stop what they let through, and `changed` those that differ at all."""

    stricter: tuple[str, ...]
    changed: tuple[str, ...]
    added: frozenset[RulePart]
    removed: frozenset[RulePart]
    # Its rules under either policy, and under the one on trial.
    all_rules: list[ToolRule]
    new_rules: list[ToolRule]
    has_new_prices: bool

    @property
    def has_new_rules(self) -> bool:
        return bool(self.added or self.removed)

    def unknown_amounts(self, *, names_a_model: bool) -> str | None:
        """The key by which an action's cost or payout may now be less than was recorded."""
        if names_a_model and self.has_new_prices:
            return "prices"
        return "tools" if any(part.key in _AMOUNTS for part in self.removed) else None

    def unseen_strictness(self, kind: str, effect: str, *, is_relayed: bool) -> str | None:
        """A key that may now stop an action for something in it that is not stored."""
        if any(part.where or part.key not in _NEEDING_NOTHING for part in self.removed):
            return "tools"
        harmless = {("effect", "read"), ("effect", effect)}
        if any(p.where or not (p.key in _NEEDING_NOTHING | _ADDED_FREELY or p[:2] in harmless) for p in self.added):
            return "tools"
        # Whether a waiver with a `where` covers the action is unknown, and so is whether an optional rule fits it.
        conditional = [rule for rule in self.new_rules if rule.where]
        if any(rule.waive for rule in conditional) and self.added:
            return "tools"
        if any(rule.optional for rule in conditional) and "limits" in self.changed:
            return "tools"
        unrelated = _ABOUT_WRITES if effect == "read" else frozenset()
        unrelated |= {"shell", "max_repeats", "unknown_tools"} if kind != "tool" else set()
        unrelated |= set() if is_relayed else {"connections"}
        return next((key for key in self.stricter if key not in unrelated), None)


class Comparison:
    """Of one profile. If it was not in one of the policies, `Profile`'s defaults stand for it."""

    def __init__(self, old: Policy, old_profile: Profile, new: Policy, new_profile: Profile) -> None:
        self.old, self.old_profile, self.new, self.new_profile = old, old_profile, new, new_profile
        self.of_tool = lru_cache(maxsize=4096)(self._of_tool)
        self.differs = cache(lambda key: self._value(old, old_profile, key) != self._value(new, new_profile, key))

    @staticmethod
    def _value(policy: Policy, profile: Profile, key: str) -> Any:
        return _comparable(getattr(profile, key, None) if hasattr(profile, key) else getattr(policy, key, None))

    def _of_tool(self, name: str) -> Differences:
        old_rules, new_rules = ([rule for _, rule in one.rules_named(name)] for one in self._profiles)
        old_parts, new_parts = (
            frozenset(p for rule in rules for p in _parts(rule)) for rules in (old_rules, new_rules)
        )
        keys = (*_ALLOWING, *_FORBIDDING, *_OTHERS, "max_repeats", "unknown_tools", "limits")
        changed = tuple(filter(self.differs, keys))
        stricter = tuple(key for key in changed if self._is_stricter(key, new_rules))
        added, removed = new_parts - old_parts, old_parts - new_parts
        return Differences(stricter, changed, added, removed, old_rules + new_rules, new_rules, self.differs("prices"))

    @property
    def _profiles(self) -> tuple[Profile, Profile]:
        return self.old_profile, self.new_profile

    def _is_stricter(self, key: str, rules: list[ToolRule]) -> bool:
        old, new = self._value(self.old, self.old_profile, key), self._value(self.new, self.new_profile, key)
        if key in _ALLOWING:
            return not ("*" in new or set(old) <= set(new))
        if key in _FORBIDDING:
            return not new <= old
        if key == "unknown_tools":
            return new != "allow" and all(rule.where for rule in rules)
        return bool(new < old) if key == "max_repeats" else key in _OTHERS


def _parts(rule: ToolRule) -> list[RulePart]:
    where = _comparable(rule.where)
    stated = [key for key in rule.model_fields_set if key not in ("match", "where", "waive")]
    parts = [RulePart(key, _comparable(getattr(rule, key)), where) for key in stated]
    # That a tool has a rule at all makes it known.
    return [RulePart("match", None, where), *parts, *(RulePart("waive", reason, where) for reason in rule.waive)]


def _comparable(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return _comparable({name: getattr(value, name) for name in type(value).model_fields})
    if isinstance(value, dict):
        return frozenset((name, _comparable(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_comparable, value))
    if isinstance(value, Destination):
        return value.text
    return frozenset(value.patterns) if hasattr(value, "patterns") else value
