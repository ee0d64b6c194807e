"""Putting recorded steps through the service's own verbs, under the policy on trial, and noting what comes out."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from approvals.enforcer.policy.loading import PolicyError, parse_policy
from approvals.enforcer.policy.model import Policy
from approvals.enforcer.repeats import DOUBT_CLEARED
from approvals.enforcer.verdicts import REPLACED, Deny
from approvals.errors import Refusal
from approvals.service.budgets.accounts import known_run
from approvals.service.context import Context, Db
from approvals.service.insights.window import Span, Window
from approvals.service.known_runs import KnownRun
from approvals.service.policy_file import LoadedPolicy, PolicyFile
from approvals.service.replay import runs
from approvals.service.replay.charges import settle_again, settle_as_not_executed
from approvals.service.replay.judging import answer_of, is_new_for, judge_again, number_next_as, recorded_answer
from approvals.service.replay.people import People
from approvals.service.replay.recording import ASKS, TASK_ENDED, TOPPED_UP, RecordedTask, Recording, Step
from approvals.service.replay.report import ALLOWED, Answer, Doubt, Findings, ReplayReport
from approvals.service.replay.requests import ReplayedRequest, Requests
from approvals.service.runs.deadline import enforce_deadline
from approvals.service.runs.denials import deny_held_action
from approvals.service.runs.holds import card_of, release_hold
from approvals.service.runs.open_run import restart_run
from approvals.service.runs.stop import stop_run
from approvals.store import ids
from approvals.store.scratch import Scratch
from approvals.store.tables.replays import PolicyVersion
from approvals.store.tables.runs import Action, Run

_STEPS_BETWEEN_REPORTS = 200
_NEVER_RAN = Deny("cancelled", counts=False)

Details = dict[str, Any]


def replay(
    db: Db, trial: LoadedPolicy, window: Window, span: Span, progress: Callable[[int, int], None]
) -> ReplayReport:
    """It only reads `db`. `progress` is given the actions done so far, and their total."""
    recording = Recording(db, window, span, trial.policy)
    total = recording.count_actions()
    context = replace(db.context, policy_file=PolicyFile(Path(), trial), channels={}, is_replay=True)
    with closing(Scratch(context)) as tx:
        replayer = Replayer(db, tx)
        for number, step in enumerate(recording.steps()):
            if number % _STEPS_BETWEEN_REPORTS == 0:
                progress(replayer.actions_done, total)
            replayer.take(step)
            tx.tidy()
    progress(total, total)
    return replayer.findings.report(span)


@dataclass(slots=True)
class _Task:
    recorded: RecordedTask
    # Why it could not even have been opened.
    refusal: Answer | None = None
    known: dict[str, KnownRun] = field(default_factory=dict)
    # For a recorded action whose counterpart has another id.
    counterparts: dict[str, str] = field(default_factory=dict)
    # The requests whose recorded cards are still open or unclaimed.
    waiting: dict[str, ReplayedRequest] = field(default_factory=dict)
    # The recorded actions that a person's edit made, and no agent asked for.
    replacements: set[str] = field(default_factory=set)
    # The limit at which it was stopped, by stop reason.
    stopped_by: dict[str, str] = field(default_factory=lambda: {"time_limit": "max_time"})
    changes_met: set[object] = field(default_factory=set)


class Replayer:
    def __init__(self, db: Db, tx: Scratch[Context]) -> None:
        self.findings, self.actions_done = Findings(), 0
        self._db, self._tx, self._people = db, tx, People(db, tx)
        self._tasks: dict[str, _Task] = {}
        self._policy = lru_cache(maxsize=64)(self._stored_policy)
        self._requests = lru_cache(maxsize=256)(
            lambda version, profile: Requests(tx.context.keyring, self._policy(version), tx.context.policy, profile)
        )

    def _stored_policy(self, version: str) -> Policy | None:
        stored = self._db.get(PolicyVersion, version)
        try:
            return parse_policy(stored.text) if stored else None
        except PolicyError:
            return None

    def take(self, step: Step) -> None:
        self._tx.now_ms, details = step.at_ms, step.details
        if step.task is None:
            if details and step.kind == TOPPED_UP:
                self._people.top_up(details["row"])
            elif details:
                self._people.remember(step, details["id"])
            return
        task = self._tasks.get(step.task.stem) or self._begin(step.task)
        if step.kind == TASK_ENDED:
            self._end(task)
        elif step.run and step.kind in ("run.opened", "run.granted"):
            self._open(task, step.run, details or {})
        elif step.run and details is not None:
            self._in_run(task, step, step.run, details)
        elif step.kind in ASKS and task.recorded.is_reported:
            self.findings.count_action(ALLOWED)
            self.findings.cannot_judge(Doubt("unreadable"), None, ALLOWED)

    def _begin(self, recorded: RecordedTask) -> _Task:
        self.findings.tasks += recorded.is_reported
        task = self._tasks[recorded.stem] = _Task(recorded)
        return task

    def _end(self, task: _Task) -> None:
        """A card that is still open may yet be answered by a top-up, so its task's rows stay."""
        del self._tasks[task.recorded.stem]
        replayed = (self._tx.get(Run, run_id) for run_id in task.recorded.runs)
        if not any(run and run.ledger.holds for run in replayed):
            self._tx.end_task(task.recorded.stem)

    def _open(self, task: _Task, recorded: Run, details: Details) -> None:
        tx, others = self._tx, task.recorded.runs
        if task.refusal:
            return
        old = self._requests(details.get("policy", ""), recorded.profile).comparison.old_profile
        if recorded.above:
            runs.open_child_run(tx, recorded, others[recorded.above[-1]], old)
        elif recorded.parent_id:
            runs.grant_run_again(tx, recorded, others[recorded.parent_id])
        else:
            try:
                runs.open_first_run(self._db, tx, recorded, old, details.get("input_digest"))
            except Refusal as refusal:
                key = "task_recipients" if recorded.profile in tx.context.policy.profiles else "profiles"
                task.refusal = Answer("deny", (("run_refused", "daily_runs" if refusal.status == 429 else key),))
                return
        task.known[recorded.id] = known_run(tx, tx.require(Run, recorded.id))

    def _in_run(self, task: _Task, step: Step, recorded_run: Run, details: Details) -> None:
        tx, kind, recorded = self._tx, step.kind, step.action
        is_ask = kind in ASKS and not (kind == "action.allowed" and "card" in details)
        self.actions_done += is_ask
        # Neither is the policy's answer: the agent asked again, and that is what counts.
        if kind == "action.denied" and details["reason"] in ("held", "edited"):
            return
        if kind == "card.cancelled" and step.card and step.card.replaced_by:
            task.replacements.add(ids.action_id_of(step.card.replaced_by))
            return
        if recorded and kind == "card.filed" and recorded.id in task.replacements:
            return
        if task.refusal:
            if is_ask and recorded and task.recorded.is_reported:
                before = recorded_answer(step, recorded, details, in_shadow=False)
                self.findings.count_action(before)
                self.findings.compare(recorded_run.profile, recorded, before, task.refusal, task.changes_met)
            return
        run = enforce_deadline(tx, tx.require_for_update(Run, recorded_run.id))
        if recorded and is_ask:
            self._ask(task, run, step, recorded, details)
        elif recorded:
            if action := tx.get_for_update(Action, task.counterparts.get(recorded.id, recorded.id)):
                self._follow(task, run, step, action, recorded, details)
        elif kind in ("run.started", "run.reopened") and not run.above and run.status != "stopped":
            restart_run(tx, run, details.get("input_digest"))
        # Its own deadline says when it runs out of time. After any other stop, its agent did stop.
        elif kind == "run.stopped" and details["reason"] != "time_limit":
            stop_run(tx, run, details["reason"])

    def _request(self, task: _Task, run: Run, step: Step, recorded: Action, details: Details) -> ReplayedRequest:
        requests: Requests = self._requests(details["policy"], run.profile)
        return requests.behind(step, recorded, details["digest"], task.known[run.id])

    def _ask(self, task: _Task, run: Run, step: Step, recorded: Action, details: Details) -> None:
        request = self._request(task, run, step, recorded, details)
        before = recorded_answer(step, recorded, details, in_shadow=request.profile.shadow)
        if task.recorded.is_reported:
            self.findings.count_action(before)
        action = judge_again(self._tx, run, request, recorded, before, None)
        if self._note(task, run, request, recorded, before, action):
            if step.kind == "card.filed":
                task.waiting[recorded.id] = request
            self._carry_on(task, run, request, recorded, action, had_card=step.kind == "card.filed")

    def _note(
        self, task: _Task, run: Run, request: ReplayedRequest, recorded: Action, before: Answer, action: Action
    ) -> bool:
        """Returns whether the action is this request's own to carry on with."""
        after, doubt = answer_of(self._tx, action, in_shadow=request.was_in_shadow), request.doubt
        has_joined = action.status == "pending" and not is_new_for(action, recorded)
        if has_joined or (action.denial and action.denial.code == "held"):
            doubt = Doubt("held")
        elif after.decision == "deny":
            code, source = after.reasons[0]
            if run.stop_reason == code:
                after = Answer("deny", ((code, task.stopped_by.setdefault(code, source) or source),))
        if task.recorded.is_reported:
            if doubt and (doubt.is_total or after.decision == "allow" or request.profile.shadow):
                self.findings.cannot_judge(doubt, recorded, before)
            elif before != after:
                self.findings.compare(run.profile, recorded, before, after, task.changes_met)
        if action.id != recorded.id and not has_joined:
            task.counterparts[recorded.id] = action.id
        return not has_joined

    def _carry_on(
        self, task: _Task, run: Run, request: ReplayedRequest, recorded: Action, action: Action, *, had_card: bool
    ) -> None:
        """A card that was filed then too waits for its recorded answer."""
        # An edit that moved it to another card is followed there.
        tx, has_run = (
            self._tx,
            recorded.allowed_ms is not None or bool(recorded.denial and recorded.denial.source == REPLACED),
        )
        if action.status == "allowed" and not has_run:
            settle_as_not_executed(tx, run, action)
        elif action.status == "pending" and not had_card:
            if has_run:
                self._people.approve(run, card_of(tx, action.id), {})
                judge_again(tx, run, request, recorded, ALLOWED, action)
            else:
                release_hold(tx, run, action.id, _NEVER_RAN)

    def _follow(self, task: _Task, run: Run, step: Step, action: Action, recorded: Action, details: Details) -> None:
        """What became of a recorded action happens to its counterpart, as far as that is still open to it."""
        tx, kind = self._tx, step.kind
        if kind in ("action.settled", "action.resolved"):
            if action.allowed_ms is not None:
                repriced = self._requests(details["policy"], run.profile).comparison.differs("prices")
                settle_again(tx, run, action, recorded, details["charge"], step.kept, has_new_prices=repriced)
        elif kind == "card.approved":
            if action.status == "pending":
                self._people.approve(run, card_of(tx, action.id), details)
        elif kind == "card.edited":
            self._edit(task, run, step, action, recorded, details)
        elif kind == "action.allowed":
            asked = task.waiting.pop(recorded.id, None)
            if asked and action.status == "approved":
                is_edited = card_of(tx, action.id).edited_by is not None
                request = self._request(task, run, step, recorded, details) if step.kept or is_edited else asked
                request.edited_as = [action.id] * is_edited
                claimed = judge_again(tx, run, request, recorded, ALLOWED, action)
                if claimed.status != "allowed" and self._note(task, run, request, recorded, ALLOWED, claimed):
                    self._carry_on(task, run, request, recorded, claimed, had_card=False)
        elif kind in ("card.denied", "card.expired", "card.cancelled", "card.voided"):
            self._end_card(run, action, recorded, task.waiting.pop(recorded.id, None), details)

    def _edit(self, task: _Task, run: Run, step: Step, action: Action, recorded: Action, details: Details) -> None:
        """If the policy on trial would refuse the edit, the card is left to be answered as it stands."""
        now_id, shown_on = ids.action_id_of(details.get("now") or details["card"]), None
        if action.status == "pending" and step.card_arguments:
            latest = number_next_as(run, now_id, is_spare=now_id == recorded.id)
            shown_on = self._people.edit(card_of(self._tx, action.id), step.card_arguments.arguments)
            run.action_serial = latest
        task.counterparts[now_id] = ids.action_id_of(shown_on) if shown_on else action.id
        if request := task.waiting.pop(recorded.id, None):
            task.waiting[now_id] = request

    def _end_card(
        self, run: Run, action: Action, recorded: Action, request: ReplayedRequest | None, details: Details
    ) -> None:
        tx, denial = self._tx, recorded.denial
        # The settlement that cleared up its doubt is the next step, and ends it by itself.
        if denial is None or denial.source == DOUBT_CLEARED or action.id not in run.ledger.holds:
            return
        if denial.code == "denied" and action.status == "pending":
            self._people.deny(card_of(tx, action.id))
        elif denial.code == "already_done" and request:
            judge_again(tx, run, request, recorded, ALLOWED, action)
        if action.id in run.ledger.holds:
            (deny_held_action if details.get("counts") else release_hold)(tx, run, action.id, denial)
