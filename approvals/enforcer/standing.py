"""What a standing approval covers. Within its scope it waives its reasons, as a rule in the policy would."""

from msgspec import Struct

from approvals.enforcer.arguments.people import UNREADABLE_RECIPIENT
from approvals.enforcer.codes import ABOUT_THE_RUN, CardReason, Effect
from approvals.enforcer.intent import Intent
from approvals.enforcer.ledger import Need
from approvals.enforcer.verdicts import Concerns
from approvals.values.destinations import UNSTATED_SCHEME

# A person must be able to read all of a scope before they give it.
_MOST_NAMED = 20
_MOST_CHARACTERS = 2000
_FOUND_IN_COMMANDS = {"destructive", "publishes", "new_destination", "production_write"}


class Scope(Struct, frozen=True):
    """`programs` has a shell command's programs with their subcommands, and `rules` the words of the rules that ask."""

    tool: str
    effect: Effect
    reasons: list[CardReason]
    rules: list[str]
    programs: list[str]
    destinations: list[str]
    recipients: list[str]
    environments: list[str]
    method: str | None
    credential: str | None
    model: str | None

    def covers(self, other: "Scope") -> bool:
        same = ("tool", "effect", "method", "credential", "model")
        within = ("reasons", "rules", "programs", "destinations", "recipients", "environments")
        return (
            all(getattr(self, name) == getattr(other, name) for name in same)
            and all(set(getattr(other, name)) <= set(getattr(self, name)) for name in within)
            # An action that names no place or person could reach any.
            and (bool(self.destinations), bool(self.recipients)) == (bool(other.destinations), bool(other.recipients))
        )


def scope_of(intent: Intent, concerns: Concerns) -> Scope | None:
    """None if it asks only about a budget or a repeat, or if what it reaches cannot be named."""
    reasons = [reason for reason in concerns.sources if reason not in ABOUT_THE_RUN]
    places = intent.places_reached
    programs, request = _programs(intent, reasons), intent.request
    is_unaddressed = UNREADABLE_RECIPIENT in intent.recipients or (
        intent.effect == "message" and not intent.has_addressee
    )
    # Its commands are not read, so nothing would tell one from another.
    is_unread = request.name == "PowerShell" or bool(intent.unread_because)
    if (
        not reasons
        or is_unaddressed
        or is_unread
        or "" in programs
        or any(one.scheme == UNSTATED_SCHEME for one in places)
    ):
        return None
    lists = [
        [why.text for why in concerns.why if why.reason == "policy_rule" and why.reason in reasons],
        programs,
        [place.place for place in places],
        intent.recipients,
        intent.environments,
    ]
    rules, programs, destinations, recipients, environments = lists = [list(dict.fromkeys(each)) for each in lists]
    if sum(map(len, lists)) > _MOST_NAMED or sum(len(name) for each in lists for name in each) > _MOST_CHARACTERS:
        return None
    named = (programs, destinations, recipients, environments)
    return Scope(
        request.name, intent.effect, reasons, rules, *named, request.method, intent.credential_used, request.model
    )


def _programs(intent: Intent, reasons: list[CardReason]) -> list[str]:
    """The programs that give a reason to ask, or all of them where a reason is about the call as a whole."""
    commands, request = intent.commands, intent.request
    if commands is None:
        return []
    is_all_in_commands = (
        _FOUND_IN_COMMANDS.issuperset(reasons)
        and commands.writes.keys() >= set(intent.destinations)
        and commands.production_environments.keys() >= set(intent.environments)
        and not (request.credential or request.connection)
    )
    return sorted(commands.asking_programs | (set() if is_all_in_commands else commands.programs)) or [""]


def amount_of(need: Need) -> int | None:
    """What an action takes of `max_usd`: its cost and its payout. A payout need not state a cost too."""
    cost, payout = need.cost.amount, need.payout.amount
    if need.unbounded or payout is None or (cost is None and not (payout or need.is_free)):
        return None
    return (cost or 0) + payout
