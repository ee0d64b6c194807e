"""What an action is taken to be: the agent's word, the tool rules and its arguments, the stricter winning."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct, field

from approvals.enforcer.arguments.people import UNREADABLE_RECIPIENT, find_people, recipient_texts
from approvals.enforcer.arguments.places import MAX_PLACES, find_places, find_production_names
from approvals.enforcer.arguments.walk import walk
from approvals.enforcer.codes import CardReason, Effect, Kind, RepeatCheck
from approvals.enforcer.commands import CommandReader, Commands, guarded_files
from approvals.enforcer.links import Links
from approvals.enforcer.policy.model import Policy, Profile, ToolRule
from approvals.enforcer.pricing import Certainty, price
from approvals.enforcer.requests import ActionRequest, read_destination
from approvals.enforcer.shell.reading import Finding
from approvals.enforcer.usage import Usage
from approvals.values.destinations import UNSTATED, Destination
from approvals.values.fields import MAX_NAME_LENGTH
from approvals.values.globs import Globs
from approvals.values.http_methods import SAFE_METHODS
from approvals.values.money import parse_cents, parse_usd
from approvals.values.recipients import parse_recipients

_STRICTNESS = {"read": 0, "write": 1, "message": 2}
# The tools whose `command` argument is Bash. PowerShell commands are not read.
_SHELL_TOOLS = {"Bash", "Monitor"}

# The operation of a request through an HTTP connection is its call id, a space and a digest.
_RANDOM_CALL_ID = re.compile(r"(stripe-node-retry-)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12} \S{8}", re.IGNORECASE)


def is_random_call_id(operation: str | None) -> bool:
    """An SDK makes up such an id for each call, so it identifies a resend but not the piece of work."""
    return bool(operation and _RANDOM_CALL_ID.fullmatch(operation))


class LeastOutput(Struct, frozen=True):
    """A model call with its output cap as low as its caller can set it, which is `spare_tokens` lower."""

    output_tokens: int
    spare_tokens: int
    cost: int
    tokens: int


class Intent(Struct):
    request: ActionRequest
    kind: Kind
    timeout_ms: int
    effect: Effect = "write"
    destinations: list[Destination] = field(default_factory=list)
    # What else those that are paths are called, before and after each link on their way.
    other_spellings: list[Destination] = field(default_factory=list)
    recipients: list[str] = field(default_factory=list)
    environments: list[str] = field(default_factory=list)
    # Whether it says whom it is for, and not only who gets a copy.
    has_addressee: bool = False
    # Those of its hosts, environments and credentials that are production.
    production: list[str] = field(default_factory=list)
    cost: int | None = None
    unbounded: bool = False
    # None if a rule says that it pays out, and the amount cannot be read.
    payout: int | None = 0
    states_payout: bool = False
    tokens: int | None = None
    unpriced_model: bool = False
    least: LeastOutput | None = None
    # The matching rules, by their place in the file.
    rules: dict[str, ToolRule] = field(default_factory=dict)
    # For the rules that always ask: each argument in `where`, the pattern that fits, and the text that it fits.
    conditions: dict[str, list[tuple[str, str, str]]] = field(default_factory=dict)
    waived: set[CardReason] = field(default_factory=set)
    repeatable_by_rule: bool = False
    unreadable: str | None = None
    # None if it runs no shell command.
    commands: Commands | None = None
    # Why it is `destructive` or `publishes`, each with the part of a command that says so.
    findings: dict[Finding, str] = field(default_factory=dict)
    # For a name, recipient or place that holds a secret: the masked form under which approvals of it are stored.
    secrets: dict[str, str] = field(default_factory=dict)

    def stored_form(self, text: str) -> str:
        return self.secrets.get(text, text)

    def spellings(self, text: str) -> set[str]:
        """The forms in which an approval may name it: masked, or in full if stored before it counted as a secret."""
        return {text, self.stored_form(text)}

    @property
    def writes(self) -> bool:
        return self.effect != "read"

    @property
    def unread_because(self) -> str | None:
        """Why the rules cannot read all of a request through a connection, or None if they can."""
        return self.request.connection.unreadable if self.request.connection else None

    @property
    def places_reached(self) -> list[Destination]:
        """Its destinations, and what its commands read from outside the scope."""
        return [*self.destinations, *(self.commands.reads_outside_scope if self.commands else ())]

    @property
    def credential_used(self) -> str | None:
        """The name of its connection, or else of the credential that the agent states."""
        return self.request.connection.name if self.request.connection else self.request.credential

    @property
    def unpriced(self) -> bool:
        return self.cost is None and not self.unbounded

    @property
    def greatest_amount(self) -> int | None:
        """The greater of its cost and its payout, or None if that is unknown. A payout need not state a cost too."""
        if self.unbounded or self.payout is None or (self.cost is None and not self.states_payout):
            return None
        return max(self.cost or 0, self.payout)

    @property
    def is_costly_to_repeat(self) -> bool:
        asks = any(finding.reason not in self.waived for finding in self.findings)
        return self.payout != 0 or self.effect == "message" or bool(self.production) or asks

    @property
    def may_be_resent(self) -> bool:
        """An SDK that misses an answer may send its request again, and without an idempotency key nothing shows it."""
        request = self.request
        return bool(request.connection) and request.method in ("POST", "PATCH") and not request.operation

    @property
    def has_random_call_id(self) -> bool:
        return is_random_call_id(self.request.operation)

    @property
    def repeat_check(self) -> RepeatCheck | None:
        """None for a read, and for a write that may be repeated. The agent's word alone never frees a costly one."""
        request = self.request
        if not self.writes or self.repeatable_by_rule or (request.repeatable and not self.is_costly_to_repeat):
            return None
        return "operation" if request.operation and request.arguments is None else "content"

    @property
    def access(self) -> Literal["read", "write"]:
        return "write" if self.writes else "read"

    @property
    def is_undeclared(self) -> bool:
        request = self.request
        # An MCP server's address, unlike a method and a path, says nothing of what one of its tools does.
        is_placed = request.destination and not (request.connection and request.method is None)
        return request.kind == "tool" and not (self.rules or request.effect or is_placed)

    @property
    def is_unplaced(self) -> bool:
        """A declared write with no rule, that names no place or person. Messages and unknown tools ask otherwise."""
        if self.effect != "write" or self.rules or self.destinations or self.has_addressee or self.is_undeclared:
            return False
        names_production = any(name in self.environments for name in self.production)
        # A command says for itself where it goes.
        runs_a_command = self.commands is not None or self.request.name == "PowerShell"
        return not (names_production or runs_a_command)


def interpret(policy: Policy, profile: Profile, request: ActionRequest, now_ms: int) -> Intent:
    intent = Intent(request, request.kind, profile.model_timeout if request.kind == "model" else profile.tool_timeout)
    intent.destinations += [request.destination] if request.destination else []
    intent.recipients += request.recipients or []
    intent.environments += [request.environment] if request.environment else []
    _price(intent, policy, now_ms)
    effects: list[Effect] = [request.effect] if request.effect else []
    links = Links(profile, request) if request.links else None
    if request.payout_usd is not None:
        _raise_payout(intent, request.payout_usd)
    for place, rule in profile.rules_named(request.name):
        fits = [_fits(globs, _texts(request.arguments, name), links) for name, globs in rule.where.items()]
        if all(map(any, fits)):
            intent.rules[place] = rule
            if rule.ask:
                intent.conditions[place] = list(_conditions(rule, request.arguments, links))
            is_sure = not (rule.where and intent.unread_because)
            effects += _apply(intent, rule, may_loosen=is_sure and all(map(all, fits)))
        elif intent.unread_because:
            # What could not be read may be just what the rule looks for.
            intent.rules[place] = rule
            effects += _apply(intent, rule, may_loosen=False)
    if arguments := _command_arguments(intent):
        intent.commands = CommandReader(policy, profile, request, links).read(arguments)
        effects += [] if intent.commands.are_ordinary else ["write"]
        if intent.commands.are_too_many:
            intent.commands = None
            intent.unreadable = (
                f"Its command cannot be checked: it must name at most {MAX_PLACES:,} places to ask about."
            )
    _decide_effect(intent, effects)
    if links:
        _follow_links(intent, profile, links)
    if intent.destinations and intent.writes:
        intent.findings = dict.fromkeys(guarded_files(policy, intent.destinations + intent.other_spellings), "")
    if intent.commands:
        intent.findings |= intent.commands.findings
        intent.destinations += [place for place in intent.commands.writes if place not in intent.destinations[:20]]
        intent.environments += intent.commands.production_environments
    if timeouts := intent.rules and [rule.timeout for rule in intent.rules.values() if rule.timeout]:
        intent.timeout_ms = min(timeouts)
    intent.has_addressee = bool(intent.recipients)
    if intent.kind == "tool" and request.arguments:
        _read_arguments(intent, profile)
    intent.production = _in_production(intent, policy)
    # What is known of an unbounded cost, such as a model's tokens, is still reserved.
    if intent.unbounded and not intent.cost:
        intent.cost = None
    return intent


def reference_in(intent: Intent, reply: Any) -> str | None:
    """The field of a reply that a matching rule's `reference_from` names."""
    found = (
        value for rule in intent.rules.values() if rule.reference_from for value in _values(reply, rule.reference_from)
    )
    texts = (str(value) for value in found if isinstance(value, str | int))
    return next((text for text in texts if text.isprintable() and len(text) <= MAX_NAME_LENGTH), None)


def _command_arguments(intent: Intent) -> list[Any]:
    """The arguments that hold shell commands. One that a rule names and that is missing is None."""
    request = intent.request
    names = dict.fromkeys(rule.shell_from for rule in intent.rules.values() if rule.shell_from)
    found = [value for name in names for value in list(_values(request.arguments, name, whole=True)) or [None]]
    if "command" not in names and (request.shell or request.name in _SHELL_TOOLS):
        found += _values(request.arguments, "command", whole=True)
    return found


def _follow_links(intent: Intent, profile: Profile, links: Links) -> None:
    scope = profile.write if intent.writes else profile.read
    intent.other_spellings = links.all_spellings(intent.destinations)
    intent.destinations = [links.as_in_scope(place, scope) for place in intent.destinations]


def _read_arguments(intent: Intent, profile: Profile) -> None:
    """Adds the places and people that they name. A read reaches nobody, and what it looks up is no destination."""
    if not intent.writes and (intent.destinations or (profile.read.admit(UNSTATED) and not profile.blocked.patterns)):
        return
    request = intent.request
    placed_by_rule = any(rule.destination or rule.destination_from for rule in intent.rules.values())
    try:
        fields = list(walk(request.arguments))
        found = find_places(fields, is_payload=placed_by_rule or bool(request.method and request.destination))
        stated = {place.place for place in intent.destinations}
        intent.destinations += [place for place in found if place.text not in stated]
        if intent.writes:
            intent.environments += find_production_names(fields)
            people = find_people(fields, is_message=intent.effect == "message")
            intent.recipients = (
                parse_recipients(intent.recipients + people.texts) if people.texts else intent.recipients
            )
            intent.has_addressee |= people.has_addressee and bool(intent.recipients)
    except ValueError as fault:
        intent.unreadable = f"Its arguments cannot be checked: they {fault}."


def _in_production(intent: Intent, policy: Policy) -> list[str]:
    if not (intent.destinations or intent.environments or intent.request.credential):
        return []
    places = (*intent.destinations, *intent.other_spellings)
    names = [place.host or place.text for place in places if policy.is_production(place)]
    names += filter(policy.is_production_environment, intent.environments)
    if (credential := intent.request.credential) and policy.production_credentials.match(credential):
        names.append(credential)
    return list(dict.fromkeys(names))


def _conditions(rule: ToolRule, arguments: Any, links: Links | None) -> Iterator[tuple[str, str, str]]:
    for name, globs in rule.where.items():
        texts = _texts(arguments, name)
        pattern = next(pattern for pattern in globs.patterns if any(_fits(Globs([pattern]), texts, links)))
        yield name, pattern, " ".join(texts)


def _fits(globs: Globs, texts: list[str], links: Links | None) -> list[bool]:
    """Which items of an argument fit. A command given as a list of words also fits, in part, as one line."""
    fits = [fit for text in texts for fit in (links.fits(globs, text) if links else [globs.match(text)])]
    return [*fits, True] if len(texts) > 1 and globs.match(" ".join(texts)) else fits


def _apply(intent: Intent, rule: ToolRule, *, may_loosen: bool) -> list[Effect]:
    """Merges in one rule. It loosens only if its `where` fits every item of a list, not just one."""
    arguments = intent.request.arguments
    amounts = None if intent.unread_because else arguments
    if may_loosen:
        intent.waived.update(rule.waive)
        intent.repeatable_by_rule |= rule.repeatable
    if rule.environment:
        intent.environments.append(rule.environment)
    if rule.destination:
        intent.destinations.append(rule.destination)
    try:
        if rule.destination_from:
            stated = [read_destination(text) for text in _texts(arguments, rule.destination_from)]
            intent.destinations += stated or [UNSTATED]
        if rule.recipients_from:
            values = [value for name in rule.recipients_from for value in _values(arguments, name)]
            # An object that names nobody in a known way stays whole, and so counts as a stranger.
            named = [text for value in values for text in recipient_texts(value) or _unknown_shape(value)]
            intent.recipients = parse_recipients(intent.recipients + named)
    except ValueError as fault:
        intent.unreadable = f"A destination or recipient in its arguments cannot be checked: it {fault}."
    _raise_cost(intent, rule.cost_usd)
    if rule.cost_from:
        cost = _amount(amounts, rule.cost_from, rule.unit)
        intent.unbounded |= cost is None
        _raise_cost(intent, cost or 0)
    if rule.payout_from:
        _raise_payout(intent, _amount(amounts, rule.payout_from, rule.unit))
    # A rule for every tool says nothing about models and polls.
    about_others = intent.kind != "tool" and rule.match.patterns == ("*",)
    return [rule.effect] if rule.effect and not about_others and (may_loosen or rule.effect != "read") else []


def _unknown_shape(value: Any) -> list[str]:
    return [UNREADABLE_RECIPIENT] if value and isinstance(value, dict) else []


def _decide_effect(intent: Intent, stated: list[Effect]) -> None:
    # Every model API is called with POST.
    method = intent.request.method
    # A connection states no effect for a POST, so there a read is a rule's word, as for a search.
    may_read = method == "POST" and (intent.kind == "model" or bool(intent.request.connection and "read" in stated))
    if method is not None and method not in SAFE_METHODS and not may_read:
        stated.append("write")
    if intent.payout != 0:
        stated.append("write")
    intent.effect = max(stated, key=_STRICTNESS.__getitem__, default="write" if intent.kind == "tool" else "read")
    # Calling a write a poll or a model call does not make it a read.
    if intent.writes:
        intent.kind = "tool"


def _price(intent: Intent, policy: Policy, now_ms: int) -> None:
    request = intent.request
    if request.max_cost_usd == "unbounded":
        intent.unbounded = True
    else:
        intent.cost = request.max_cost_usd
    usage = request.usage
    if request.max_tokens is not None:
        # Tokens not stated as input may all be output, which is the dearer kind.
        stated = vars(usage or Usage())
        spare = request.max_tokens - stated["input_tokens"]
        usage = Usage(**stated | {"output_tokens": max(stated["output_tokens"], spare)})
    intent.tokens = usage.total if usage else None
    if request.model:
        cost = price(policy.prices, (request.model,), usage or Usage(), now_ms)
        intent.unpriced_model = cost is None
        if cost and usage:
            _raise_cost(intent, cost.nanos)
            # A bound that the agent states itself covers what the prices do not.
            intent.unbounded |= cost.certainty is Certainty.FLOOR and request.max_cost_usd is None
            if usage.min_output_tokens and request.max_cost_usd is None and request.max_tokens is None:
                intent.least = _least(policy, request.model, usage, now_ms)


def _least(policy: Policy, model: str, usage: Usage, now_ms: int) -> LeastOutput | None:
    least = usage.with_least_output()
    spare, cost = usage.output_tokens - least.output_tokens, price(policy.prices, (model,), least, now_ms)
    return LeastOutput(least.output_tokens, spare, cost.nanos, least.total) if spare and cost else None


def _raise_cost(intent: Intent, cost: int | None) -> None:
    if cost is not None:
        intent.cost = max(intent.cost or 0, cost)
        if intent.least and cost > intent.least.cost:
            intent.least = None  # A rule's price does not fall with the output.


def _raise_payout(intent: Intent, payout: int | None) -> None:
    intent.states_payout = True
    intent.payout = None if payout is None or intent.payout is None else max(intent.payout, payout)


def _amount(arguments: Any, name: str, unit: str) -> int | None:
    """The sum of the amounts under a name, or None if there are none or one cannot be read."""
    try:
        amounts = [(parse_cents if unit == "cents" else parse_usd)(amount) for amount in _values(arguments, name)]
    except ValueError:
        return None
    return sum(amounts) if amounts else None


def _values(arguments: Any, name: str, *, whole: bool = False) -> Iterator[Any]:
    """The values under a name, which may be dotted to reach into objects. A list gives its items, unless `whole`."""
    if isinstance(arguments, list) and (name or not whole):
        for item in arguments:
            yield from _values(item, name, whole=whole)
    elif not name:
        yield from [] if arguments is None else [arguments]
    elif isinstance(arguments, dict):
        for key, value in arguments.items():
            if key.lower() == name.lower() or name.lower().startswith(key.lower() + "."):
                yield from _values(value, name[len(key) + 1 :], whole=whole)


def _texts(arguments: Any, name: str) -> list[str]:
    return [
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in _values(arguments, name)
    ]
