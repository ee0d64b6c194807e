"""Judging one recorded request again, and putting both answers in the same terms."""

from typing import Any

from approvals.enforcer.codes import CARD_REASONS
from approvals.enforcer.decide import decide
from approvals.enforcer.verdicts import Verdict
from approvals.service.actions.judge import ActionJudge
from approvals.service.context import Tx
from approvals.service.replay.recording import Step
from approvals.service.replay.report import ALLOWED, Answer
from approvals.service.replay.requests import ReplayedRequest
from approvals.service.runs.holds import card_of
from approvals.store import ids
from approvals.store.tables.runs import Action, Run

# Where the numbers begin of actions that the recorded run did not have.
_SPARE_SERIALS = 16**7


class _Judge(ActionJudge):
    prepared: ReplayedRequest

    def _verdict(self) -> tuple[Verdict, None]:
        """A standing approval covers only actions that it did cover, and those only while they are in its scope."""
        given, covered = self.prepared.standing, None
        if given and (not self.prepared.is_kept or ((scope := self._scope()) and given.covers(scope))):
            covered = self._allowed_despite(given.reasons)
        return covered or decide(self.profile, self.state, self.history, self.intent, self.tx.now_ms), None

    def _record(self, kind: str, action: Action, **details: object) -> None:
        pass

    def again(self, request: ReplayedRequest, own: Action | None) -> Action:
        if request.denial and not self.run.stop_reason:
            return self._deny(request.denial)
        action = self.resolve(own, may_wait=False)
        assert not isinstance(action, str), "only a request that may wait, or is large, is ever put off"
        return action


def judge_again(
    tx: Tx, run: Run, request: ReplayedRequest, recorded: Action, before: Answer, own: Action | None
) -> Action:
    judge = _Judge(tx, run, request)
    history = judge.history
    if recorded.need and recorded.need.unpriced:
        # What a tool had lately cost may come from runs that are not replayed.
        history.recent_cost = recorded.need.cost.amount
    # Whether earlier attempts had an idempotency token is not stored. If this one was no repeat, they had.
    is_protected = not request.is_kept and request.intent.writes and not _was_a_repeat(before)
    earlier = [(writes, writes.protected_digest) for writes in history.all_writes()] if is_protected else ()
    for writes, _ in earlier:
        writes.protected_digest = history.digest
    latest = number_next_as(run, recorded.id, is_spare=own is not None)
    action = judge.again(request, own)
    run.action_serial = latest
    for writes, digest in earlier if action.status != "allowed" else ():
        writes.protected_digest = digest
    return action


def number_next_as(run: Run, recorded_id: str, *, is_spare: bool) -> int:
    """A new action gets the recorded one's id, on which a retry's back-off depends, or else a spare one.

    Returns the serial to put back afterwards.
    """
    serial, latest = ids.action_serial(recorded_id), run.action_serial
    run.action_serial = serial - 1 + _SPARE_SERIALS * is_spare
    return max(latest, serial)


def is_new_for(action: Action, recorded: Action) -> bool:
    """As opposed to an earlier action, whose card the request has joined."""
    return ids.action_serial(action.id) % _SPARE_SERIALS == ids.action_serial(recorded.id)


def _was_a_repeat(answer: Answer) -> bool:
    return any(reason in ("ambiguous_retry", "repeated_side_effect") for reason, _ in answer.reasons)


def recorded_answer(step: Step, recorded: Action, details: dict[str, Any], *, in_shadow: bool) -> Answer:
    """Between two policies that are both in shadow mode, what is compared is what each would have done."""
    if step.kind == "card.filed":
        return Answer("ask", tuple(details["reasons"].items()))
    if step.kind == "action.denied":
        return Answer("deny", ((details["reason"], details.get("source", "")),))
    return _allowed(recorded) if in_shadow else ALLOWED


def answer_of(tx: Tx, action: Action, *, in_shadow: bool) -> Answer:
    if action.denial:
        return Answer("deny", ((action.denial.code, action.denial.source),))
    if action.status == "pending":
        return Answer("ask", tuple(card_of(tx, action.id).concerns.sources.items()))
    return _allowed(action) if in_shadow else ALLOWED


def _allowed(action: Action) -> Answer:
    if not action.would_have:
        return ALLOWED
    # Shadow mode notes codes alone, and `unknown_tool` and `over_budget` are taken for cards, as they are by default.
    reasons = tuple((code, "") for code in action.would_have)
    return Answer("ask" if action.would_have[0] in CARD_REASONS else "deny", reasons)
