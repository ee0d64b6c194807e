"""What a replay found, and adding it up."""

from collections import Counter
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from approvals.clock import to_datetime
from approvals.service.insights.window import Span
from approvals.store import ids
from approvals.store.tables.runs import Action
from approvals.values.text import counted

EXAMPLES = 5

ASSUMPTIONS = (
    "A new card is taken as approved at once, with no budget added and nothing remembered.",
    "People's answers, edits, grants and top-ups stand. A standing approval covers no more actions than it did.",
    "Agents ask for what they did ask for, whatever they are told. What never ran costs nothing.",
)

DoubtCode = Literal["not_kept", "shadow", "masked", "purged", "old_policy", "held", "unreadable"]
_DOUBTS: dict[DoubtCode, str] = {
    "not_kept": "Judging the change to {key} needs their arguments, which only keep_requests stores.",
    "shadow": "Judging what shadow mode noted needs their arguments, which only keep_requests stores.",
    "masked": "The answer depends on a value that was masked.",
    "purged": "Their cards' requests have been purged, or an earlier release did not store them.",
    "old_policy": "They were decided by a release that did not store its policy.",
    "held": "They would have had to wait for another card or call, and when they would have asked again is unknown.",
    "unreadable": "Their audit events cannot be read. Run approvals audit verify.",
}


class Doubt(NamedTuple):
    """Why an action cannot be judged. Unless it `is_total`, a card or a denial that it gains is certain even so."""

    code: DoubtCode
    key: str = ""
    is_total: bool = True


class Answer(NamedTuple):
    """`reasons` are codes, each with the policy's key or rule that gave it."""

    decision: Literal["allow", "ask", "deny"]
    reasons: tuple[tuple[str, str], ...] = ()


ALLOWED = Answer("allow")


class Example(Struct):
    action_id: str
    run_id: str
    name: str
    destination: str | None
    before: str
    after: str | None


class Change(Struct):
    """`rule` is a key of the policy on trial for what is gained, and of the one then in force for what is lost."""

    profile: str
    reason: str
    rule: str | None
    actions: int
    tasks: int
    examples: list[Example]


class Changes(Struct):
    """An action with several reasons is under each of them in `by_rule`, and counts once in `actions`."""

    actions: int
    by_rule: list[Change]


class Unjudged(Struct):
    code: DoubtCode
    why: str
    actions: int
    examples: list[Example]


class ReplayReport(Struct):
    """`actions` takes in those not judged. `other_reasons` counts those that get the same answer for another reason."""

    since: datetime
    until: datetime
    tasks: int
    actions: int
    cards_before: int
    cards_after: int
    cards_gained: Changes
    cards_lost: Changes
    denials_gained: Changes
    denials_lost: Changes
    other_reasons: int
    not_judged: int
    not_judged_by_cause: list[Unjudged]
    assumptions: list[str]


class Findings:
    """It grows with the policy, not with the runs."""

    def __init__(self) -> None:
        self.tasks = 0
        self._counts: Counter[str] = Counter()
        self._changes: dict[tuple[str, str, str, str], Change] = {}
        self._unjudged: dict[tuple[DoubtCode, str], Unjudged] = {}

    def count_action(self, before: Answer) -> None:
        self._counts["actions"] += 1
        self._counts["cards"] += before.decision == "ask"

    def compare(self, profile: str, action: Action, before: Answer, after: Answer, met: set[object]) -> None:
        """`met` belongs to the action's task, and has the changes that it has been counted in."""
        if before.decision == after.decision:
            self._counts["other_reasons"] += dict(before.reasons).keys() != dict(after.reasons).keys()
            return
        for answer, direction in ((before, "lost"), (after, "gained")):
            heading = f"{answer.decision} {direction}"
            self._counts[heading] += 1
            for reason, rule in answer.reasons:
                key = (heading, profile, reason, rule)
                change = self._changes.setdefault(key, Change(profile, reason, rule or None, 0, 0, []))
                change.actions += 1
                change.tasks += key not in met
                met.add(key)
                _add_example(change.examples, action, before, after)

    def cannot_judge(self, doubt: Doubt, action: Action | None, before: Answer) -> None:
        if (entry := self._unjudged.get(doubt[:2])) is None:
            key = "their tool's rules" if doubt.key == "tools" else doubt.key
            entry = self._unjudged[doubt[:2]] = Unjudged(doubt.code, _DOUBTS[doubt.code].format(key=key), 0, [])
        entry.actions += 1
        if action:
            _add_example(entry.examples, action, before, None)

    def report(self, span: Span) -> ReplayReport:
        counts, unjudged = self._counts, sorted(self._unjudged.values(), key=lambda entry: -entry.actions)
        return ReplayReport(
            since=to_datetime(span.since_ms),
            until=to_datetime(span.until_ms),
            tasks=self.tasks,
            actions=counts["actions"],
            cards_before=counts["cards"],
            cards_after=counts["cards"] + counts["ask gained"] - counts["ask lost"],
            cards_gained=self._under("ask gained"),
            cards_lost=self._under("ask lost"),
            denials_gained=self._under("deny gained"),
            denials_lost=self._under("deny lost"),
            other_reasons=counts["other_reasons"],
            not_judged=sum(entry.actions for entry in unjudged),
            not_judged_by_cause=unjudged,
            assumptions=list(ASSUMPTIONS),
        )

    def _under(self, heading: str) -> Changes:
        changes = [change for key, change in sorted(self._changes.items()) if key[0] == heading]
        return Changes(self._counts[heading], sorted(changes, key=lambda change: -change.actions))


def _add_example(examples: list[Example], action: Action, before: Answer, after: Answer | None) -> None:
    """One for each tool and destination."""
    shown = (action.name, action.destination)
    if len(examples) < EXAMPLES and all((one.name, one.destination) != shown for one in examples):
        examples.append(Example(action.id, ids.run_id_of(action.id), *shown, before.decision, after and after.decision))


def sections(report: ReplayReport) -> list[tuple[str, Changes]]:
    return [
        ("Cards gained", report.cards_gained),
        ("Cards lost", report.cards_lost),
        ("Denials gained", report.denials_gained),
        ("Denials lost", report.denials_lost),
    ]


def summary(report: ReplayReport) -> str:
    """The whole report in a few sentences."""
    if report.cards_gained.actions or report.cards_lost.actions:
        said = [f"People would have had {counted(report.cards_after, 'card')}, where they had {report.cards_before:,}."]
    else:
        said = []
    if denied := report.denials_gained.actions:
        said.append(f"{counted(denied, 'more action')} would have been denied.")
    if freed := report.denials_lost.actions:
        said.append(f"{counted(freed, 'denied action')} would not have been denied.")
    if report.other_reasons:
        said.append(f"{counted(report.other_reasons, 'action')} would have had the same answer for another reason.")
    if not report.not_judged:
        return " ".join(said) or "Every action would have had the same answer."
    unjudged = f"{counted(report.not_judged, 'action')} could not be judged."
    if report.not_judged == report.actions:
        return unjudged
    return " ".join([*said, unjudged]) if said else f"{unjudged} The others would have had the same answer."
