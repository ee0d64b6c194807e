"""What is valid in a policy and still very likely a mistake. Each warning begins with the key that it is about."""

import dataclasses
import re
from collections.abc import Iterator

from approvals.enforcer.codes import CARD_REASONS
from approvals.enforcer.ledger import COUNT_LIMITS
from approvals.enforcer.policy.budgets import EVERYONE, OWNER, Budget
from approvals.enforcer.policy.model import Policy, Profile
from approvals.enforcer.policy.rule_warnings import about_rules, waived_everywhere
from approvals.values.destinations import DestinationPatterns, parse_destination
from approvals.values.durations import MINUTE_MS, show_duration
from approvals.values.money import show_usd
from approvals.values.tags import BUILT_IN_TAGS

TIME_TO_ANSWER_MS = 5 * MINUTE_MS


def policy_warnings(policy: Policy) -> list[str]:
    checks = (_about_time, _about_limits, _about_scope, _about_recipients, _about_groups, _about_approvers, about_rules)
    of_profiles = [
        f"profiles.{name}.{warning}"
        for name, profile in policy.profiles.items()
        for check in checks
        for warning in check(profile)
    ]
    budgets = policy.budgets.items()
    return of_profiles + [
        f"budgets.{name}.{warning}" for name, one in budgets for warning in _about_budget(policy, one)
    ]


def _about_budget(policy: Policy, budget: Budget) -> Iterator[str]:
    yield from _about_groups(budget)
    if OWNER in (budget.approvers or ()):
        yield f'approvers has "{OWNER}", which is only a group\'s name here. Owning a key gives no say in a budget.'
    for tag, globs in budget.where.items():
        if not globs.patterns:
            yield f"where.{tag} is empty, so the budget never applies."
    names = budget.where.get("profile")
    profiles = [profile for name, profile in policy.profiles.items() if budget.covers_profile(name)]
    enforced = [profile for profile in profiles if not profile.shadow]
    if names and names.patterns and not profiles:
        yield "where.profile matches no profile, so the budget never applies."
    elif profiles and not enforced:
        yield "where leaves only profiles with shadow on, so the budget counts but never holds anything back."
    elif enforced and budget.on_over_budget == "ask" and not any(profile.max_pending_cards for profile in enforced):
        yield 'on_over_budget is "ask", but nobody is ever asked: its profiles all have max_pending_cards = 0.'
    for tag in (*budget.per, *budget.where):
        if tag not in BUILT_IN_TAGS and tag.removesuffix("s") in BUILT_IN_TAGS:
            key = "per" if tag in budget.per else "where"
            yield f'{key} has "{tag}", which is taken as a tag that runs may lack. Did you mean "{tag[:-1]}"?'


def _about_time(profile: Profile) -> Iterator[str]:
    deadline = show_duration(profile.max_time)
    if profile.max_time < TIME_TO_ANSWER_MS and profile.max_pending_cards and not profile.shadow:
        yield (
            f"max_time is {deadline}, too short for a person to answer: a card expires with its run. "
            f"Allow {show_duration(TIME_TO_ANSWER_MS)} or more, or set max_pending_cards = 0 to deny instead of asking."
        )
    if profile.escalate_after is not None and profile.escalate_after >= profile.max_time:
        yield f"escalate_after is not less than max_time ({deadline}), so a card expires before it escalates."


def _about_limits(profile: Profile) -> Iterator[str]:
    if profile.shadow:
        yield "shadow is on: no limit but the deadline is enforced, and nobody is asked."
    for key in ("max_actions", "daily_runs"):
        if getattr(profile, key) == 0:
            yield f"{key} is 0, so nothing can be done. Zero means zero, not unlimited."
    for _, key, _ in COUNT_LIMITS:
        if (getattr(profile, key) or 0) > profile.max_actions > 0:
            yield f"{key} is never reached, because max_actions is {profile.max_actions:,}."
    if profile.daily_cost_usd is not None and profile.daily_cost_usd < profile.max_cost_usd:
        budget = show_usd(profile.max_cost_usd)
        yield f"daily_cost_usd is less than max_cost_usd ({budget}), so no run can use its budget."


def _about_scope(profile: Profile) -> Iterator[str]:
    for key in ("read", "write"):
        for pattern in getattr(profile, key).patterns:
            if _wholly_blocked(pattern, profile.blocked):
                yield f'{key} has "{pattern}", which is wholly blocked, and blocked wins.'
    for key in ("read", "write", "blocked"):
        for pattern in getattr(profile, key).patterns:
            if _names_a_tool(key, pattern.strip()):
                yield f'{key} has "{pattern}", which is taken as a host. A tool is named by a rule\'s match.'
            elif "@" in pattern.partition("/")[0]:
                yield f'{key} has "{pattern}", which is taken as the whole host after the @, not as a recipient.'
    for pattern in profile.write.patterns:
        host = pattern.rpartition("://")[2].partition("/")[0]
        if host.startswith("*") and host[1:2].isalnum() and host.count(".") == 1:
            yield f'write has "{pattern}", which also matches evil-{host[1:]}. Write "*.{host[1:]}" and "{host[1:]}".'


def _names_a_tool(key: str, pattern: str) -> bool:
    """A one-word host such as `redis` is common in a scope, but is seldom blocked or has a _ or a capital."""
    if not re.fullmatch(r"\*?[A-Za-z_][\w*-]*", pattern) or pattern.lower() in ("localhost", "metadata"):
        return False
    return key == "blocked" or "_" in pattern or not pattern.islower()


def _about_recipients(profile: Profile) -> Iterator[str]:
    for key in ("known_recipients", "internal_recipients"):
        for pattern in getattr(profile, key).patterns:
            if domain := re.fullmatch(r"@?((?:[\w-]+\.)+[^\W\d_]{2,})", pattern):
                yield f'{key} has "{pattern}", which matches no mailbox. For the whole domain write "*@{domain[1]}".'
            elif pattern.startswith("*") and pattern[1:2].isalnum() and "@" not in pattern and "." in pattern:
                yield f'{key} has "{pattern}", which also matches ann@evil-{pattern[1:]}. Write "*@{pattern[1:]}".'


def _about_groups(holder: Profile | Budget) -> Iterator[str]:
    for key in ("approvers", "escalate_to", "viewers"):
        for group in getattr(holder, key, None) or ():
            if "@" in group:
                yield f'{key} has "{group}", which is taken as the name of a group. Put people in a group, and name it.'
            elif group == EVERYONE and key != "viewers":
                yield f'{key} has "{group}", which lets everyone see, and nobody decide. Name groups.'


def _wholly_blocked(pattern: str, blocked: DestinationPatterns) -> bool:
    """What a block matches with each `*` scope for a word that no pattern spells, it matches with any word."""
    try:
        sample = parse_destination(pattern.replace("*", "_any_"))
    except ValueError:
        return False
    # A pattern with no port admits every port, and a block of one port leaves the others.
    return blocked.touch(sample if sample.port else dataclasses.replace(sample, port=0))


def _about_approvers(profile: Profile) -> Iterator[str]:
    never_asked = dict.fromkeys(waived_everywhere(profile), "a rule waives it for every tool")
    never_asked["over_shared_budget"] = "one of the budget's own approvers answers for that"
    if profile.on_over_budget != "ask":
        never_asked["over_budget"] = f'on_over_budget is "{profile.on_over_budget}"'
    if profile.unknown_tools != "ask":
        never_asked["unknown_tool"] = f'unknown_tools is "{profile.unknown_tools}"'
    # `quorum = 2` stands for every reason, and is not about any one of them.
    if len(profile.quorum) < len(CARD_REASONS):
        for reason in profile.quorum:
            if reason in never_asked:
                yield f"quorum.{reason} never applies, because {never_asked[reason]}."
    if profile.escalate_to and profile.approvers is None:
        yield "escalate_to adds nobody: with no approvers, every approver may answer from the start."
    if profile.viewers and profile.approvers is None:
        yield "viewers hides nothing: with no approvers, everyone sees the profile's runs and cards."
    if profile.unknown_tools == "deny" and not profile.tools:
        yield 'unknown_tools is "deny" and there are no tool rules, so every tool is denied.'
