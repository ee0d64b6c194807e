"""What the enforcer remembers of earlier actions: small summaries, so a long run decides as fast as a new one."""

import zlib
from collections.abc import Callable
from typing import Literal

from msgspec import Struct, field

from approvals.enforcer.accounts import Accounts
from approvals.enforcer.codes import Outcome
from approvals.enforcer.ledger import Charge, Ledger, Limits, Need

FIRST_BACKOFF_MS = 250
# So that a summary stays small, however many identical writes there are.
MOST_REFERENCES = 100
MOST_PAYOUTS_NOTED = 20
MOST_TOOLS_NOTED = 100
MOST_HELD_NOTED = 50
# Stands in `RunScope.has_replayed` for each tool that has no entry of its own.
EVERY_TOOL = ""


class RunScope(Struct):
    """What a run has been told or allowed, beyond its profile."""

    task_recipients: list[str] = field(default_factory=list)
    approved_recipients: list[str] = field(default_factory=list)
    approved_destinations: dict[str, list[str]] = field(default_factory=dict)
    # Tools that may write without saying where.
    approved_tools: list[str] = field(default_factory=list)
    input_digest: str | None = None
    changed_input_digest: str | None = None
    openings: int = 0
    # The actions that had a card when the task was last opened, and that the agent has not asked for since.
    carried_over: list[str] = field(default_factory=list)
    # The tools that have written since then, and whether each has also replayed one of its earlier writes.
    has_replayed: dict[str, bool] = field(default_factory=dict)
    # The actions that a card has held since then and that have not come back, by what their requests are known as.
    held: dict[str, str] = field(default_factory=dict)
    # The earlier runs of the task whose denials still stand, the latest first.
    denied_in: list[str] = field(default_factory=list)

    def reopen(self, ledger: Ledger) -> None:
        self.openings, self.carried_over, self.has_replayed, self.held = self.openings + 1, list(ledger.holds), {}, {}

    def note_held(self, known_as: str, action_id: str) -> None:
        if known_as in self.held or len(self.held) < MOST_HELD_NOTED:
            self.held[known_as] = action_id

    def forget_held(self, action_id: str) -> None:
        self.held = {known_as: one for known_as, one in self.held.items() if one != action_id}

    def has_resumed(self, tool: str) -> bool:
        """A tool that has done new work and replayed none of its old has not started again from the top."""
        return self.has_replayed.get(tool, self.has_replayed.get(EVERY_TOOL)) is False

    def note_write(self, tool: str, *, is_replay: bool) -> None:
        if self.openings and (tool in self.has_replayed or len(self.has_replayed) < MOST_TOOLS_NOTED):
            self.has_replayed[tool] = is_replay or self.has_replayed.get(tool, False)


class RunState(Struct):
    id: str
    limits: Limits
    ledger: Ledger
    scope: RunScope
    deadline_ms: int
    # The runs that it is within, the topmost first. They all share one `scope`.
    above: tuple["RunState", ...] = ()

    @property
    def root(self) -> "RunState":
        """The task's own run. Attempts, denials, cards, overruns and progress count there, for all below it."""
        return self.above[0] if self.above else self

    def owns(self, action_id: str) -> bool:
        """Whether it asked for the action itself. An action's id begins as its run's does."""
        return action_id.partition("_")[2].startswith(self.id.partition("_")[2])

    def shares_task_with(self, action_id: str) -> bool:
        """The ids of a task's runs differ only in their last three characters."""
        return action_id.partition("_")[2].startswith(self.id.partition("_")[2][:-3])

    @property
    def opening(self) -> str:
        """Changes whenever an agent opens the task, as it does after a crash."""
        return f"{self.root.id}/{self.scope.openings}"


class Writes(Struct, tag="writes"):
    """What became of the writes of one task that share an operation, or are identical."""

    unsettled: int = 0
    unknown: int = 0
    latest_opening: str = ""
    latest_due_ms: int = 0
    # Set while every write in doubt had the same idempotency token and digest.
    protected_digest: str | None = None
    succeeded: int = 0
    # The latest run in which one succeeded.
    done_in_run: str | None = None
    # Of the first successes, in order.
    references: list[str | None] = field(default_factory=list)
    # The counts below belong to this opening of the task, and start again with the next.
    opening: str = ""
    succeeded_in_opening: int = 0
    replayed: int = 0
    # How many were in doubt when a person approved another attempt.
    excused: int = 0

    def succeeded_before(self, run: RunState) -> int:
        """How many succeeded before the task was last opened."""
        return self.succeeded - (self.succeeded_in_opening if self.opening == run.opening else 0)

    def replayed_in(self, run: RunState) -> int:
        """How many of those the agent has since been told are already done."""
        return self.replayed if self.opening == run.opening else 0

    def awaits_replay(self, run: RunState) -> bool:
        return self.replayed_in(run) < self.succeeded_before(run)

    def await_replay(self, run: RunState) -> None:
        """Makes the next identical write a replay of the latest success, unless it is a replay already."""
        if not self.awaits_replay(run) and self.opening == run.opening and self.succeeded_in_opening:
            self.succeeded_in_opening -= 1
            if len(self.references) == self.succeeded:
                self.references.insert(self.replayed, self.references.pop())

    def reference(self, number: int) -> str | None:
        return self.references[number] if -len(self.references) <= number < len(self.references) else None

    def in_doubt(self, run: RunState, now_ms: int) -> bool:
        """An unsettled write is in doubt once it is no longer plausibly in flight."""
        abandoned = self.latest_opening != run.opening or now_ms > self.latest_due_ms
        return self.unknown + self.unsettled * abandoned > (self.excused if self.opening == run.opening else 0)

    def may_have_run_after(self, run_id: str) -> bool:
        tried_later = self.latest_opening.partition("/")[0] > run_id
        return (self.done_in_run or "") > run_id or (tried_later and bool(self.unsettled or self.unknown))

    def replay(self, run: RunState) -> None:
        self._count_in(run.opening)
        self.replayed += 1

    def excuse_doubts(self, run: RunState) -> None:
        self._count_in(run.opening)
        self.excused = self.unknown + self.unsettled

    def begin(self, run: RunState, due_ms: int, protected_digest: str | None) -> None:
        same_as_before = not (self.unsettled or self.unknown) or protected_digest == self.protected_digest
        self.protected_digest = protected_digest if same_as_before else None
        self.unsettled += 1
        self.latest_opening, self.latest_due_ms = run.opening, due_ms
        self._count_in(run.opening)

    def end(self, run_id: str, outcome: Outcome, before: Outcome | None, reference: str | None) -> None:
        self.unsettled -= before is None
        self.unknown += (outcome == "unknown") - (before == "unknown")
        # Whoever approved another attempt could not know of a doubt that arose afterwards.
        is_new_doubt = outcome == "unknown" != before
        self.excused = 0 if is_new_doubt else min(self.excused, self.unknown + self.unsettled)
        if outcome == "succeeded" != before:
            self.succeeded += 1
            self.succeeded_in_opening += self.latest_opening == self.opening
            self.done_in_run = max(self.done_in_run or "", run_id)
            if len(self.references) < MOST_REFERENCES:
                self.references.append(reference)
        elif outcome == "succeeded" and self.succeeded == 1:
            self.references = [reference]

    def _count_in(self, opening: str) -> None:
        if opening != self.opening:
            self.opening, self.succeeded_in_opening, self.replayed, self.excused = opening, 0, 0, 0


class Payout(Struct, frozen=True):
    # The latest moment at which it can have been paid.
    by_ms: int
    succeeded: bool


class Payouts(Struct, tag="payouts"):
    """The identical payouts of one key, in any task, that happened or may have: the latest few, by action id."""

    made: dict[str, Payout] = field(default_factory=dict)

    def note(self, action_id: str, by_ms: int, charge: Charge | None) -> None:
        """`charge` is None while the payout is under way."""
        if charge and charge.paid_nothing:
            self.made.pop(action_id, None)
        else:
            self.made[action_id] = Payout(by_ms, succeeded=bool(charge and charge.outcome == "succeeded"))
        if len(self.made) > MOST_PAYOUTS_NOTED:
            del self.made[min(self.made, key=lambda one: self.made[one].by_ms)]

    def since(self, moment_ms: int) -> dict[str, Payout]:
        return {action_id: payout for action_id, payout in self.made.items() if payout.by_ms > moment_ms}


class Tries(Struct):
    attempts: int = 0
    polls: int = 0
    polled_ms: int = 0
    not_before_ms: int = 0


class Operation(Struct, tag="operation"):
    """Allowances belong to one run; what was written belongs to the task."""

    run_id: str = ""
    tries: dict[str, Tries] = field(default_factory=dict)
    writes: Writes = field(default_factory=Writes)

    def tries_in(self, run_id: str, retry_class: str) -> Tries:
        return self.tries.get(retry_class, Tries()) if run_id == self.run_id else Tries()

    def keep(self, run_id: str, retry_class: str, tries: Tries) -> None:
        if run_id != self.run_id:
            self.run_id, self.tries = run_id, {}
        self.tries[retry_class] = tries

    def allow_another_write(self, from_ms: int) -> None:
        if tries := self.tries.get("write"):
            tries.attempts, tries.not_before_ms = 0, from_ms


class Loop(Struct, tag="loop"):
    """How often one call has given the same result, one time after another, while the run made no other progress."""

    repeats: int = 0
    progress: int = 0
    result: str | None = None
    # The run's latest action when a repeat was last counted. A call that was in flight by then is no repeat.
    counted_at: int = 0

    def repeats_since_progress(self, ledger: Ledger) -> int:
        return self.repeats if self.progress == ledger.progress else 0

    def count(self, ending: "Ending", ledger: Ledger) -> None:
        repeats = self.repeats_since_progress(ledger) if self.result in (None, ending.result) else 0
        if not repeats or ending.serial > self.counted_at:
            self.repeats, self.counted_at = repeats + 1, ending.latest_serial
        self.result = ending.result


class Asked(Struct, tag="asked"):
    """The latest action of this run that had a card for one digest."""

    action_id: str = ""
    # An approval of an earlier card for the digest was used.
    approval_used: bool = False
    # The run's `openings` when the card was filed, or its denial was last repeated.
    openings: int = 0


class Seen(Struct, tag="seen"):
    """A result that this run has had."""

    seen: bool = False


Summary = Writes | Payouts | Operation | Loop | Asked | Seen


class History(Struct):
    """The summaries that bear on one action. Each is None where the action has nothing to be known by."""

    digest: str = ""
    # The action's name, as it is stored.
    tool: str = ""
    operation: Operation | None = None
    identical: Writes | None = None
    payouts: Payouts | None = None
    loop: Loop | None = None
    # An approval of this very request has been used.
    approval_used: bool = False
    # Whether the request is willing to wait, and if so whether it has any time left.
    wait: Literal["none", "over", "more"] = "none"
    accounts: Accounts = field(default_factory=list)
    # What the tool recently cost, for an action with no stated price.
    recent_cost: int | None = None
    is_remembered: Callable[[str, str], bool] = lambda kind, value: False

    def all_writes(self) -> list[Writes]:
        return [writes for writes in (self.operation and self.operation.writes, self.identical) if writes]

    def begin(self, run: RunState, need: Need, now_ms: int, due_ms: int, *, has_token: bool) -> None:
        """Notes that the action was allowed."""
        if need.writes:
            for writes in self.all_writes():
                writes.begin(run, due_ms, self.digest if has_token else None)
        if self.operation:
            tries = self.operation.tries_in(run.root.id, retry_class(need))
            if need.kind == "poll":
                tries.polls, tries.polled_ms = tries.polls + 1, now_ms
            else:
                tries.attempts += 1
            self.operation.keep(run.root.id, retry_class(need), tries)

    def note_skipped(self, run: RunState, *, is_counted: bool) -> None:
        """A restarted job that passes a finished write is getting on, unless it has passed that one already."""
        if self.operation and not is_counted:
            if self.operation.writes.replayed_in(run):
                return
            self.operation.writes.replay(run)
        run.root.ledger.progress += 1

    def end(self, run: RunState, need: Need, ending: "Ending", now_ms: int) -> None:
        """Notes how the action went."""
        if need.writes:
            for writes in self.all_writes():
                writes.end(run.root.id, ending.outcome, ending.before, ending.reference)
        if self.operation and self.operation.run_id == run.root.id and ending.outcome != ending.before:
            _end_try(self.operation.tries_in(run.root.id, retry_class(need)), need, ending, now_ms)
        ledger = run.root.ledger
        # A job that starts again from the top, until its card is answered, is waiting and not looping.
        loop = self.loop if ending.before is None and ending.outcome != "not_executed" and not ledger.pending else None
        if loop:
            loop.count(ending, ledger)
        ledger.progress += ending.new_result or (need.writes and ending.outcome == "succeeded" != ending.before)
        if loop:
            # A call's own write, or its own first result, does not excuse repeating it.
            loop.progress = ledger.progress


class Ending(Struct, frozen=True):
    action_id: str
    outcome: Outcome
    before: Outcome | None
    reference: str | None
    retry_after_ms: int
    # A digest of what the call gave back, and whether the run has had its `result_digest` before.
    result: str
    new_result: bool
    # It found that the remote work is over.
    is_final: bool
    # Its own place among the run's actions, and the place of the latest one.
    serial: int
    latest_serial: int


def retry_class(need: Need) -> str:
    return "write" if need.writes else "poll" if need.kind == "poll" else "read"


def _end_try(tries: Tries, need: Need, ending: Ending, now_ms: int) -> None:
    failed = ending.outcome in ("failed", "unknown")
    if need.kind == "poll":
        # A failed poll uses the retry allowance instead. The last uses none, since a restarted job must make it again.
        if ending.before is None:
            tries.polls -= ending.outcome != "succeeded" or ending.is_final
            tries.attempts += failed
        if ending.outcome == "succeeded":
            tries.attempts = 0
    elif ending.outcome == "not_executed":
        tries.attempts -= 1
    elif ending.before == "not_executed":
        tries.attempts += 1
    pause_ms = _backoff_ms(tries.attempts, ending.action_id) if failed else 0
    tries.not_before_ms = max(tries.not_before_ms, now_ms + max(pause_ms, ending.retry_after_ms))


def _backoff_ms(attempts: int, action_id: str) -> int:
    """Doubles with each attempt. The jitter comes from the action's id, so the rule stays a pure function."""
    ceiling_ms = FIRST_BACKOFF_MS << min(max(attempts - 1, 0), 8)
    return ceiling_ms // 2 + zlib.crc32(action_id.encode()) % (ceiling_ms // 2 + 1)
