"""Advice on a profile's tool rules and scope."""

from collections.abc import Iterator
from contextlib import suppress

from approvals.enforcer.codes import CARD_REASONS
from approvals.enforcer.policy.model import Profile, ToolRule
from approvals.service.insights.advice import Advice, Value, only_tool, toml_value
from approvals.service.insights.evidence import Asked, Evidence, ToolUse
from approvals.service.insights.limit_advice import ENOUGH_CARDS, ENOUGH_RUNS
from approvals.values.destinations import parse_destination

_MOST_OF_A_KIND = 20
_MOST_HOSTS = 10
# The other reasons guard the budget, or against doing a thing twice: no draft offers to waive those.
_WAIVABLE = ("new_recipient", "production_write", "external_message")
# What to do about a reason, or about the setting behind it, where the right value is a person's to choose.
_HINTS = {
    "max_payout_usd": "It pays out, which max_cost_usd does not limit. To let small amounts through unasked, raise "
    "max_payout_usd and give the tool's rule an ask_above_usd.",
    "shell": "It runs commands, so a waiver needs a where that names the harmless ones.",
    "repeated_side_effect": "If it is meant to be called again with the same arguments, set repeatable in its rule.",
}


def about_rules(profile: Profile, evidence: Evidence) -> Iterator[Advice]:
    commonest = sorted(evidence.asked.items(), key=lambda entry: (-entry[1].outcomes.total(), entry[0]))
    standing_out = [(tool, reason, asked) for (tool, reason), asked in commonest if _stands_out(asked)]
    needless = [case for case in standing_out if not _is_mended(profile, *case)]
    for tool, reason, asked in needless[:_MOST_OF_A_KIND]:
        yield _about_asking(profile, tool, reason, asked)
    if len(needless) > _MOST_OF_A_KIND:
        yield Advice(f"{len(needless) - _MOST_OF_A_KIND:,} rarer cases like these are left out.")
    uncapped = [tool for tool in evidence.tools if _needs_cap(profile, tool)]
    for use in uncapped[:_MOST_OF_A_KIND]:
        yield _cap(profile, use)


def _stands_out(asked: Asked) -> bool:
    return bool(asked.outcomes["shadow"]) or _always_approved(asked)


def _is_mended(profile: Profile, tool: str, reason: str, asked: Asked) -> bool:
    """Whether the policy has already been changed, since these runs, in the way that they would suggest."""
    rules = _rules_for_every_call(profile, tool)
    if reason == "new_destination" and len(asked.sources) == 1 and asked.places:
        scope = getattr(profile, next(iter(asked.sources)), None)
        hosts = list(_hosts(asked))
        if scope and len(hosts) == len(asked.places) and all(scope.admit(parse_destination(host)) for host in hosts):
            return True
    return bool(rules) if reason == "unknown_tool" else any(reason in rule.waive for rule in rules)


def _rules_for_every_call(profile: Profile, tool: str) -> list[ToolRule]:
    return [rule for _, rule in profile.rules_named(tool) if not rule.where]


def _always_approved(asked: Asked) -> bool:
    return asked.outcomes["approved"] >= ENOUGH_CARDS and not (asked.outcomes["denied"] or asked.outcomes["edited"])


def _about_asking(profile: Profile, tool: str, reason: str, asked: Asked) -> Advice:
    name, outcomes = toml_value(tool), asked.outcomes
    if _always_approved(asked):
        why = f"Always approved: all {outcomes['approved']:,} answered cards about {name} for {reason}."
    else:
        fate = "asked about" if reason in CARD_REASONS else "refused"
        why = f"In shadow runs {name} would have been {fate} for {reason} in {outcomes['shadow']:,} of its calls."
    if outcomes["denied"]:
        return Advice(f"{why} People denied {outcomes['denied']:,} such cards, so keep asking.")
    if reason == "unknown_tool":
        return Advice(f"{why} A rule makes it known; add its effect.", rule={"match": only_tool(tool)})
    if reason == "new_destination" and asked.sources == {"write"} and not asked.places:
        return Advice(f"{why} It does not say where it writes: state its destination, in the call or in a rule.")
    if reason == "new_destination":
        return Advice(why, _wider_scope(profile, asked))
    if reason in _WAIVABLE:
        return Advice(why, rule={"match": only_tool(tool), "waive": [reason]})
    if settings := sorted(asked.sources - _HINTS.keys()):
        why += f" It was asked because of {', '.join(settings)}."
    return Advice(" ".join([why, *(hint for cause, hint in _HINTS.items() if cause in {reason, *asked.sources})]))


def _wider_scope(profile: Profile, asked: Asked) -> dict[str, Value]:
    hosts = sorted(set(_hosts(asked)))
    # Where some calls read and some wrote, a host that was only read must not become writable.
    if len(asked.sources) != 1 or not 0 < len(hosts) <= _MOST_HOSTS:
        return {}
    (access,) = asked.sources
    return {access: list(dict.fromkeys([*getattr(profile, access).patterns, *hosts]))}


def _hosts(asked: Asked) -> Iterator[str]:
    """A host that parses has no wildcard in it. Paths, and whatever masking has made unreadable, are left out."""
    for place in asked.places:
        with suppress(ValueError):
            if (host := parse_destination(place).host) and ":" not in host:
                yield host


def _needs_cap(profile: Profile, tool: ToolUse) -> bool:
    capped = any(rule.max_calls is not None for _, rule in profile.rules_named(tool.name))
    return tool.writes and tool.runs >= ENOUGH_RUNS and not capped and _most_calls(tool) < profile.max_actions


def _most_calls(tool: ToolUse) -> int:
    return tool.most_calls + -(-tool.most_calls // 2)


def _cap(profile: Profile, tool: ToolUse) -> Advice:
    most = "once" if tool.most_calls == 1 else f"{tool.most_calls:,} times"
    why = f"{toml_value(tool.name)} wrote in {tool.runs:,} runs, and none called it more than {most}."
    # Any rule makes its tool a known one, which would let through calls that are asked about or denied today.
    known = bool(_rules_for_every_call(profile, tool.name))
    rule: dict[str, Value] = {"match": only_tool(tool.name), "max_calls": _most_calls(tool)}
    return Advice(why if known else f"{why} The rule would also make it a known tool.", rule=rule, tightens=known)
