"""The rules that put an action before a person, apart from the budget itself."""

from copy import copy, deepcopy

from msgspec.structs import replace

from approvals.enforcer import reason_words as words
from approvals.enforcer.codes import CardReason, Effect
from approvals.enforcer.commands import Commands
from approvals.enforcer.history import History, RunScope, RunState
from approvals.enforcer.intent import Intent
from approvals.enforcer.ledger import Need
from approvals.enforcer.limits import fits
from approvals.enforcer.policy.model import Profile
from approvals.enforcer.repeats import OTHER_TASKS, paid_by_other_tasks, paid_words, repeat_reasons
from approvals.enforcer.verdicts import Concerns, Stop, general_why
from approvals.values.destinations import UNSTATED, UNSTATED_SCHEME, Destination, parse_destination
from approvals.values.masking import MASK

# The reasons that `apply_approval` takes away from the run's later actions.
ANSWERED_ONCE: frozenset[CardReason] = frozenset(("new_recipient", "new_destination", "overrun", "input_changed"))


def find_concerns(
    profile: Profile, run: RunState, history: History, intent: Intent, need: Need, now_ms: int
) -> Concerns:
    concerns = Concerns()
    sources = concerns.sources
    if intent.recipients or intent.effect == "message":
        _about_recipients(concerns, profile, run.scope, history, intent)
    if intent.writes and intent.production:
        source = "production_credentials" if intent.production == [intent.request.credential] else "production"
        concerns.add("production_write", source, words.production_write(intent), words.production_mark(intent))
    for finding, marked in intent.findings.items():
        concerns.add(finding.reason, "shell", finding.says, marked)
    if "new_destination" not in intent.waived:
        _about_destinations(concerns, profile, run.scope, history, intent)
    if profile.unknown_tools == "ask" and _is_unknown_tool(history, intent):
        sources["unknown_tool"] = "unknown_tools"
    if intent.writes and intent.unread_because:
        concerns.add("unreadable_request", "", f"The request {intent.unread_because}")
    if intent.unbounded:
        sources["unbounded_cost"] = next((f"{at}.cost_from" for at, rule in intent.rules.items() if rule.cost_from), "")
    elif intent.payout is None:
        source = next(f"{at}.payout_from" for at, rule in intent.rules.items() if rule.payout_from)
        concerns.add("unbounded_cost", source, words.UNBOUNDED_PAYOUT)
    if run.root.ledger.overruns > run.root.ledger.overruns_cleared and not (need.is_free and intent.payout == 0):
        sources["overrun"], concerns.overruns = "", run.root.ledger.overruns
    if paid := paid_by_other_tasks(profile, run, history, intent, now_ms):
        concerns.add("repeated_side_effect", OTHER_TASKS, paid_words(paid))
    for reason, text in repeat_reasons(run, history, intent, now_ms).items():
        concerns.add(reason, "", text)
    if run.scope.changed_input_digest and "input_changed" not in intent.waived:
        sources["input_changed"], concerns.input_digest = "", run.scope.changed_input_digest
    for place, rule in intent.rules.items():
        if rule.ask:
            concerns.add("policy_rule", f"{place}.ask", *words.rule_asks(intent, place))
        elif rule.ask_above_usd is not None and _may_exceed(intent, rule.ask_above_usd):
            concerns.add("policy_rule", f"{place}.ask_above_usd", *words.rule_asks(intent, place))
    for reason in intent.waived:
        sources.pop(reason, None)
    return concerns


def add_over_budget(concerns: Concerns, run: RunState, need: Need, over: Stop, *, is_child: bool) -> None:
    """`over` names the first limit that the action passes. Its payout may pass another, and has words of its own."""
    is_daily = over.source == "daily_payout_usd"
    general = words.OVER_SUB_AGENTS_BUDGET if is_child else general_why("over_budget").text
    concerns.add("over_budget", over.source, None if over.code == "payout_limit" else general)
    if is_daily or not fits(run, "payout", need):
        has_allowance = bool(run.limits.max_payout_usd or run.ledger.payout.left(0))
        text = words.payout_over_budget(need.payout.amount, has_allowance=has_allowance, is_daily=is_daily)
        concerns.add("over_budget", over.source, text)


def _may_exceed(intent: Intent, amount: int) -> bool:
    return intent.greatest_amount is None or intent.greatest_amount > amount


def _about_recipients(concerns: Concerns, profile: Profile, scope: RunScope, history: History, intent: Intent) -> None:
    named, approved = set(scope.task_recipients), set(scope.approved_recipients)
    others = [recipient for recipient in intent.recipients if named.isdisjoint(intent.spellings(recipient))]
    if "new_recipient" not in intent.waived:
        concerns.new_recipients = [
            recipient
            for recipient in others
            if approved.isdisjoint(intent.spellings(recipient))
            and not profile.known_recipients.match(recipient)
            and not history.is_remembered("recipient", recipient)
        ]
    if concerns.new_recipients:
        concerns.add("new_recipient", "known_recipients", words.new_recipients(concerns.new_recipients))
    if intent.effect != "message":
        return
    if external := [recipient for recipient in others if not profile.internal_recipients.match(recipient)]:
        text = None if external == concerns.new_recipients else words.external_message(external)
        concerns.add("external_message", "internal_recipients", text)
    elif not intent.has_addressee:
        # A message that names nobody could reach anybody.
        concerns.add("external_message", "internal_recipients", "Sends a message without saying whom it is for")


def _about_destinations(
    concerns: Concerns, profile: Profile, scope: RunScope, history: History, intent: Intent
) -> None:
    outside = [place for place in intent.destinations if not _in_scope(profile, scope, intent, intent.access, place)]
    if not (outside or intent.commands or intent.is_unplaced):
        return
    concerns.new_destinations = [place.place for place in outside if place.scheme != UNSTATED_SCHEME]
    commands = intent.commands or Commands()
    marked = next((commands.writes[place] for place in outside if place in commands.writes), None)
    for text in words.new_destinations(intent.access, outside):
        concerns.add("new_destination", intent.access, text, marked)
    unread = [place for place in commands.reads_outside_scope if not _in_scope(profile, scope, intent, "read", place)]
    concerns.new_sources = [place.place for place in unread if place.scheme != UNSTATED_SCHEME]
    for text in words.new_destinations("read", unread):
        concerns.add("new_destination", "read", text, commands.reads_outside_scope[unread[0]])
    name = intent.request.name
    if intent.is_unplaced and not (
        profile.write.admit(UNSTATED)
        or intent.stored_form(name) in scope.approved_tools
        or history.is_remembered("tool", name)
    ):
        concerns.add("new_destination", "write", words.UNPLACED)
        concerns.unplaced_tool = name


def _in_scope(profile: Profile, scope: RunScope, intent: Intent, access: str, destination: Destination) -> bool:
    if intent.request.connection and destination == intent.request.destination:
        return True
    patterns = profile.write if access == "write" else profile.read
    approved = scope.approved_destinations.get(access, ())
    if patterns.admit(destination) or (intent.secrets and intent.stored_form(destination.place) in approved):
        return True
    return any(MASK not in text and parse_destination(text).covers(destination) for text in approved)


def _is_unknown_tool(history: History, intent: Intent) -> bool:
    return intent.is_undeclared and not history.is_remembered("tool", intent.request.name)


def apply_approval(run: RunState, concerns: Concerns, effect: Effect) -> None:
    """What an approval settles for the rest of the run, beyond its own action."""
    scope, access = run.scope, "read" if effect == "read" else "write"
    scope.approved_recipients = list(dict.fromkeys(scope.approved_recipients + concerns.new_recipients))
    if concerns.new_destinations:
        scope.approved_destinations.setdefault(access, []).extend(concerns.new_destinations)
    if concerns.new_sources:
        scope.approved_destinations.setdefault("read", []).extend(concerns.new_sources)
    if concerns.unplaced_tool and concerns.unplaced_tool not in scope.approved_tools:
        scope.approved_tools.append(concerns.unplaced_tool)
    run.root.ledger.overruns_cleared = max(run.root.ledger.overruns_cleared, concerns.overruns)
    if concerns.input_digest and concerns.input_digest == scope.changed_input_digest:
        scope.input_digest, scope.changed_input_digest = concerns.input_digest, None


def as_if_approved(run: RunState, cards: list[tuple[Concerns, Effect]]) -> RunState:
    """A copy of the run, as it would be once these cards were approved."""
    root = replace(run.root, ledger=copy(run.root.ledger), scope=deepcopy(run.scope))
    after = replace(run, scope=root.scope, above=(root, *run.above[1:])) if run.above else root
    for concerns, effect in cards:
        apply_approval(after, concerns, effect)
    return after
