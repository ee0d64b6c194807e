"""Judging a request that no earlier answer covers, and booking the verdict."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from approvals.enforcer.accounts import check_accounts, source_of
from approvals.enforcer.blocks import forbidden
from approvals.enforcer.card_reasons import ANSWERED_ONCE, as_if_approved, find_concerns
from approvals.enforcer.codes import CardReason, RefusalReason
from approvals.enforcer.decide import decide, need_of
from approvals.enforcer.history import EVERY_TOOL, Asked, History
from approvals.enforcer.holders import holders
from approvals.enforcer.ledger import Need
from approvals.enforcer.limits import within_denial_limit
from approvals.enforcer.repeats import already_done, is_counted, is_overtaken, paid_by_other_tasks
from approvals.enforcer.standing import Scope
from approvals.enforcer.verdicts import NO_ROOM_FOR_A_CARD, Allow, Ask, Concerns, Deny, Stop, Verdict
from approvals.errors import Conflict
from approvals.service.actions import summaries
from approvals.service.actions.denied_before import asked_in_tree_id, denied_before_a_grant, still_denied
from approvals.service.actions.edited import need_within_card
from approvals.service.actions.held import void_abandoned_approval, with_holders
from approvals.service.actions.payouts import confirm_payout, note_payout, why_outdated
from approvals.service.actions.prepared import NO_PROFILE, PreparedRequest
from approvals.service.actions.resuming import resumes_at_card
from approvals.service.actions.rows import new_action
from approvals.service.budgets.accounts import account_for_adding, account_for_update
from approvals.service.budgets.booking import join_accounts, reserve_in_accounts
from approvals.service.budgets.notices import tell_budget_denies, tell_limit_reached
from approvals.service.budgets.tool_costs import recent_cost
from approvals.service.cards.file_card import file_card
from approvals.service.cards.model_cards import approval_to_claim, card_to_join
from approvals.service.cards.standing import is_remembered
from approvals.service.cards.standing_uses import count_use, standing_that_covers
from approvals.service.context import Tx
from approvals.service.events import record
from approvals.service.late_requests import take_late_request_slot
from approvals.service.masking import masked_denial, masked_scope
from approvals.service.notifications.announce import announce
from approvals.service.runs.deadline import offer_grant_if_still_asking
from approvals.service.runs.denials import count_denial, deny_held_action
from approvals.service.runs.holds import card_of, end_hold, refresh_other_cards, release_hold
from approvals.service.runs.state import note_degradation, run_state
from approvals.service.runs.stop import stop_run
from approvals.service.runs.tree import need_in, with_runs_above
from approvals.service.runs.unheld import note_held
from approvals.store import ids
from approvals.store.tables.cards import Card, StandingApproval
from approvals.store.tables.runs import Action, Run

# No verdict yet. "wait": until a hold is freed. "mask": until the request is masked for a card, off this thread.
NotYet = Literal["wait", "mask"]

_OVERTAKEN = Deny("cancelled", detail="Another attempt at this write was made while its card waited.")


def _may_have_run(action: Action) -> bool:
    return action.allowed_ms is not None and not (action.charge and action.charge.outcome == "not_executed")


class ActionJudge:
    """Judges one request, inside its transaction. `levels` is its run and those above it, from `root` down."""

    def __init__(self, tx: Tx, run: Run, prepared: PreparedRequest) -> None:
        self.tx, self.run, self.prepared = tx, run, prepared
        self.profile, self.intent = prepared.profile, prepared.intent
        self.levels, self.state = with_runs_above(tx, run), run_state(tx, run)
        self.root = self.levels[0]
        self.accounts = prepared.accounts(tx.now_ms)
        self.summary_ids = prepared.summary_ids(tx, run)
        self.history = self._history()
        self.asked_id = self._asked_id()

    def _history(self) -> History:
        # With `self` in the closure below, every judge would be a cycle for the garbage collector.
        tx, run, intent = self.tx, self.run, self.intent
        history = summaries.read_history(tx, self.summary_ids)
        history.digest, history.tool = self.prepared.digest, self.prepared.labels.name
        history.is_remembered = lambda kind, value: any(
            is_remembered(tx, run, kind, spelling) for spelling in intent.spellings(value)
        )
        if run.status == "running":
            history.accounts = [(key, account_for_adding(tx, key)) for key in self.accounts]
        if self.intent.unpriced:
            history.recent_cost = recent_cost(tx, run.profile, self.prepared.labels.name)
        return history

    def _asked_id(self) -> str:
        """Equal requests share a card, except another attempt at a write that only its operation identifies.

        Otherwise invoice 2 would wait on the card about resending invoice 1, and take its approval or its denial.
        """
        prepared, operation = self.prepared, self.history.operation
        if self.intent.repeat_check != "operation" or not (operation and operation.run_id):
            return prepared.asked_id
        shared_id = summaries.read_summary(self.tx, prepared.asked_id, Asked).action_id
        shared = self.tx.require_for_update(Action, shared_id) if shared_id else None
        is_its_own = shared and shared.operation == prepared.labels.operation and shared.allowed_ms is None
        return prepared.asked_id if is_its_own else prepared.asked_again_id

    def resolve(self, own: Action | None, *, may_wait: bool) -> Action | NotYet:
        """The action that answers the request. `own` is the one that it got when it last asked."""
        action = self._resolve(own, may_wait=may_wait)
        is_answered = not isinstance(action, str) and not (action.denial and action.denial.code == "held")
        if is_answered and self.root.scope.held:
            self.root.scope.held.pop(self._held_as, None)
        return action

    @property
    def _held_as(self) -> str:
        """What a held request is known by when it comes back, in any run of the tree."""
        is_named = self.intent.repeat_check == "operation"
        return asked_in_tree_id(self.root.id, self.prepared.asked_again_id if is_named else self.asked_id)

    def _resolve(self, own: Action | None, *, may_wait: bool) -> Action | NotYet:
        asked = summaries.read_summary(self.tx, self.asked_id, Asked)
        earlier = self.tx.require_for_update(Action, asked.action_id) if asked.action_id else None
        earlier_code = earlier.denial.code if earlier and earlier.denial else None
        if self.run.stop_reason:
            code = "expired" if earlier_code == "expired" else self.run.stop_reason
            is_over = earlier_code == "denied" or already_done(self.state, self.history, self.intent) is not None
            return self._deny_after_stop(code, is_wanted=not is_over)
        if self.profile is NO_PROFILE:
            return self._deny(Deny("blocked", "profiles", "The run's profile is no longer in the policy."))
        if done := self._already_done(own or earlier, is_own=own is not None):
            return done
        if self.root.edits and (edited := self._as_edited(may_wait=may_wait)):
            return edited
        if earlier and earlier.status in ("pending", "approved") and not self._end_if_outdated(earlier):
            return self._wait_on(earlier) if earlier.status == "pending" else self._claim(earlier)
        # A person's answer holds for the whole tree of runs, so a new child gets no second try.
        if self.run.above or self.run.runs_below:
            if not (earlier and earlier_code == "denied"):
                in_tree = summaries.read_summary(self.tx, self._asked_in_tree, Asked)
                asked = in_tree if in_tree.action_id else asked
            earlier = self.tx.require_for_update(Action, asked.action_id) if asked.action_id else None
        if earlier is None and self.intent.writes:
            earlier = denied_before_a_grant(self.tx, self.root, self.asked_id, self.history)
        if earlier and still_denied(self.tx, earlier, self.history):
            return self._deny_again(earlier, asked)
        if self._is_like_a_card and (approved := approval_to_claim(self.tx, self.run, self.intent, self.prepared.card)):
            return self._claim(approved)
        self.history.wait = "more" if may_wait else "over" if self.prepared.waits else "none"
        self.history.approval_used = asked.approval_used or bool(earlier and _may_have_run(earlier))
        # An equal request that still has a card is another run's, and its approval is that run's one execution.
        self.history.approval_used |= bool(earlier and earlier.status == "approved")
        return self._decide(
            may_wait=may_wait, same_card=earlier.id if earlier and earlier.status == "pending" else None
        )

    def _as_edited(self, *, may_wait: bool) -> Action | NotYet | None:
        """The answer to a request that a person has edited, or that carries their changes. None for any other."""
        tx, run, prepared = self.tx, self.run, self.prepared
        for action_id in prepared.edited_as:
            if ids.run_id_of(action_id) == run.id and action_id in run.ledger.holds:
                if not prepared.is_ready_for_a_card:
                    return "mask"
                if claimed := self._claim_edited(tx.require_for_update(Action, action_id)):
                    return claimed
        call = next((call for call in self.root.edits or () if call.digest == prepared.question), None)
        if call is None:
            return None
        card, is_own = card_of(tx, call.action_id), ids.run_id_of(call.action_id) == run.id
        if card.status == "denied" and card.run_id >= self.root.id:
            return self._deny(within_denial_limit(self.profile, self.state, Deny("denied")), card.id)
        if card.status == "pending" and not is_own:
            held = with_holders(Deny("held", counts=False), self.root, [call.action_id])
            return self._hold(held, [call.action_id], may_wait=may_wait)
        if card.status == "pending":
            return self._wait_on(tx.require_for_update(Action, call.action_id))
        if card.status == "approved" and card.edited_by:
            return self._deny(Deny("edited", counts=False), card.id)
        if not card.edited_by and is_own:
            # A second edit has led back to what the agent asked for, so this is an ordinary card.
            self.root.edits = [one for one in self.root.edits or () if one != call] or None
            self._note_asked(Asked(call.action_id))
            return self._resolve(None, may_wait=may_wait)
        return None

    def _claim_edited(self, action: Action) -> Action | None:
        tx, card, held = self.tx, card_of(self.tx, action.id), self.run.ledger.holds[action.id].need
        need = need_within_card(card, held, self.prepared, self.state, self.history, tx.now_ms)
        if need is None or action.status == "pending":
            return self._wait_on(action) if need else None
        if self._end_if_outdated(action):
            return None
        asked_id = summaries.read_summary(tx, self.asked_id, Asked).action_id
        if asked_id not in self.run.ledger.holds:
            self._note_asked(Asked(action.id))
        return self._claim(action, need)

    def _end_if_outdated(self, action: Action) -> bool:
        """Ends a card, or its approval, if what it showed of earlier writes is no longer the whole truth."""
        if action.status == "pending" and not self.history.payouts:
            return False
        tx, card = self.tx, card_of(self.tx, action.id)
        paid = paid_by_other_tasks(self.profile, self.state, self.history, self.intent, tx.now_ms)
        denial = why_outdated(tx, card, paid)
        if action.status == "approved" and is_overtaken(
            self.state, self.history, self.intent, card.concerns, tx.now_ms
        ):
            denial = denial or _OVERTAKEN
        if denial:
            # It may need a new card, and a refusal must come before the first write.
            self._require_justification()
            release_hold(tx, self.run, action.id, denial)
        elif action.status == "pending":
            confirm_payout(tx, self.run, card, paid)
        return denial is not None

    def _require_justification(self) -> None:
        if self.intent.request.justification_follows:
            raise Conflict("needs_justification", "This needs a card. Ask again, with the justification.")

    def _wait_on(self, pending: Action) -> Action:
        if pending.id in self.state.scope.carried_over:
            self.state.scope.carried_over.remove(pending.id)
        return pending

    def _note_asked(self, asked: Asked) -> None:
        for asked_id in (self.asked_id, self._asked_in_tree):
            summaries.write_summary(self.tx, asked_id, replace(asked, openings=self.state.scope.openings))

    @property
    def _asked_in_tree(self) -> str:
        return asked_in_tree_id(self.root.id, self.asked_id)

    def _deny_again(self, denied: Action, asked: Asked) -> Action:
        """A restarted job has to ask in order to learn of the denial, so only its asking twice counts against it."""
        denial = Deny("denied", counts=asked.openings == self.state.scope.openings)
        if not denial.counts:
            self._note_asked(replace(asked, action_id=denied.id))
            self.root.ledger.progress += 1
        return self._deny(within_denial_limit(self.profile, self.state, denial), denied.card_id)

    def _already_done(self, carded: Action | None, *, is_own: bool) -> Action | None:
        """Denies a write that is already done, and ends its own card. An identical write's card is left alone."""
        denial = None if self.profile.shadow else already_done(self.state, self.history, self.intent)
        if denial is None or forbidden(self.profile, self.intent):
            return None
        counted, identical = is_counted(self.history, self.intent), self.history.identical
        has_new_id = counted and self.intent.has_random_call_id
        is_its_work = carded and (has_new_id or carded.operation == self.prepared.labels.operation)
        if carded and not (carded.id in self.run.ledger.holds and is_its_work):
            carded = None
        if carded and counted and not is_own:
            if resumes_at_card(self.tx, self.state, self.intent, carded):
                if not any(self.state.scope.has_replayed.values()):
                    self.state.scope.note_write(EVERY_TOOL, is_replay=False)
                return None
            carded = None
        if counted and identical:
            # A write with a card was counted when that was filed. Only a doubt, since cleared up, makes it a replay.
            if carded and "ambiguous_retry" not in card_of(self.tx, carded.id).concerns.sources:
                return None
            identical.replay(self.state)
        elif identical and self.intent.has_random_call_id and identical.awaits_replay(self.state):
            # The agent has kept its id after all, so the next identical write must not be taken for this one.
            identical.replay(self.state)
        self.state.scope.note_write(self.history.tool, is_replay=True)
        if not denial.counts:
            self.history.note_skipped(self.state, is_counted=counted)
        if carded is None:
            return self._deny(within_denial_limit(self.profile, self.state, denial))
        deny_held_action(self.tx, self.run, carded.id, denial)
        return carded

    def new_action(self) -> Action:
        action = new_action(self.tx, self.run, self.intent, self.prepared.labels)
        action.summary_ids, action.repeat_check = self.summary_ids, self.intent.repeat_check
        return action

    @property
    def _is_like_a_card(self) -> bool:
        """Whether it is worth comparing with the cards of other model calls."""
        return self.intent.kind == "model" and bool(self.run.ledger.holds) and not self.prepared.is_large

    def _verdict(self) -> tuple[Verdict, StandingApproval | None]:
        """The verdict, and the standing approval that allows the action, if one does."""
        tx, intent = self.tx, self.intent
        verdict = decide(self.profile, self.state, self.history, intent, tx.now_ms)
        is_crowded_out = isinstance(verdict, Deny | Stop) and verdict.source in ("max_pending_cards", "max_denials")
        if not (isinstance(verdict, Ask) or is_crowded_out):
            return verdict, None
        scope, need = self._scope(), need_of(intent, self.history)
        standing = standing_that_covers(tx, self.root, scope, need) if scope else None
        covered = self._allowed_despite(scope.reasons) if scope and standing else None
        return (covered, standing) if covered else (verdict, None)

    def _scope(self) -> Scope | None:
        """What a standing approval would have to cover."""
        return masked_scope(self.tx.context.keyring, self.intent, self._concerns())

    def _allowed_despite(self, reasons: Sequence[CardReason]) -> Allow | None:
        waiving = replace(self.intent, waived=self.intent.waived | set(reasons))
        # An ordinary approval is good for one execution, but a standing approval is meant to be used again.
        verdict = decide(self.profile, self.state, replace(self.history, approval_used=False), waiving, self.tx.now_ms)
        return verdict if isinstance(verdict, Allow) else None

    def _already_asking(self, concerns: Concerns) -> list[str]:
        """The actions whose cards, once approved, leave nothing to ask. A new recipient is one question."""
        if not ANSWERED_ONCE.issuperset(concerns.sources):
            return []
        cards = [card_of(self.tx, action_id) for action_id in self.root.ledger.pending]
        cards = [card for card in cards if card.concerns.sources.keys() & concerns.sources]
        if not cards or self._concerns(once_approved=cards).sources:
            return []
        now = self._concerns()
        return [ids.action_id_of(card.id) for card in cards if self._concerns(once_approved=[card]) != now]

    def _concerns(self, once_approved: Sequence[Card] = ()) -> Concerns:
        asked = [(card.concerns, card.question.action.effect) for card in once_approved]
        state, need = as_if_approved(self.state, asked) if asked else self.state, need_of(self.intent, self.history)
        return find_concerns(self.profile, state, self.history, self.intent, need, self.tx.now_ms)

    def _decide(self, *, may_wait: bool, same_card: str | None) -> Action | NotYet:
        tx, run = self.tx, self.run
        verdict, standing = self._verdict()
        in_the_way: list[str] = []
        if isinstance(verdict, Ask):
            in_the_way = [same_card] if same_card else self._already_asking(verdict.concerns)
        elif verdict == NO_ROOM_FOR_A_CARD:
            in_the_way = self.root.ledger.pending
        if in_the_way:
            verdict = with_holders(Deny("held", counts=False), self.root, in_the_way)
        elif isinstance(verdict, Deny) and verdict.code == "held":
            in_the_way = holders(self.state, self.history, self.intent, need_of(self.intent, self.history))
            # A parked job asks for its approved call and its held one together, and either may arrive first.
            is_resumed = self.prepared.parks and self.root.held_by and not self.prepared.waits
            if not is_resumed and void_abandoned_approval(tx, self.root, in_the_way):
                return self._decide(may_wait=may_wait, same_card=same_card)
            verdict = with_holders(verdict, self.root, in_the_way)
        if isinstance(verdict, Deny | Stop):
            return self._hold(verdict, in_the_way, may_wait=may_wait) if verdict.code == "held" else self._deny(verdict)
        if isinstance(verdict, Ask):
            self._require_justification()
        if isinstance(verdict, Ask) and not self.prepared.is_ready_for_a_card:
            return "mask"
        if (
            isinstance(verdict, Ask)
            and self._is_like_a_card
            and (joined := card_to_join(tx, run, verdict, self.prepared.card))
        ):
            return joined
        action = self.new_action()
        if isinstance(verdict, Allow):
            action.would_have = list(verdict.would_have) or None
            for level in self.levels if self.profile.shadow else ():
                level.shadow = True
            if standing:
                count_use(tx, standing, action, verdict.need)
            return self._allow(action, verdict.need)
        join_accounts(tx, self.root, action, self.accounts, verdict.concerns.accounts)
        file_card(tx, run, self.profile, action, self.intent, verdict, self.prepared.digest, self.prepared.card)
        card_of(tx, action.id).trace_id = self.prepared.trace_id
        self._note_asked(Asked(action.id, self.history.approval_used))
        self.root.ledger.progress += 1
        return action

    def _hold(self, verdict: Deny | Stop, in_the_way: list[str], *, may_wait: bool) -> Action | NotYet:
        if may_wait:
            self.root.ledger.model_calls.awaited |= self.intent.kind == "model"
            return "wait"
        action = self._still_held(verdict) or self._deny(verdict)
        account_id = next((key.id for key in self.accounts if source_of(key) == verdict.source), None)
        # With neither an account nor a card in the way, it is held by model calls in flight.
        if account_id or in_the_way or self.root.ledger.pending:
            note_held(self.root, action, account_id)
            self.root.ledger.progress += 1
            # A model call is never quite the same when it comes back.
            if self.intent.kind != "model":
                self.root.scope.note_held(self._held_as, action.id)
        return action

    @property
    def _latest_action(self) -> Action | None:
        return self.tx.get(Action, ids.action_id(self.run.id, self.run.action_serial))

    def _still_held(self, verdict: Deny | Stop) -> Action | None:
        """A client that waits asks again and again, which is one line in its run's history and not one each time."""
        latest = self._latest_action
        asked = (self.prepared.labels.name, self.summary_ids, need_of(self.intent, self.history), verdict)
        return latest if latest and (latest.name, latest.summary_ids, latest.need, latest.denial) == asked else None

    def _claim(self, action: Action, less: Need | None = None) -> Action:
        tx, run = self.tx, self.run
        need = less or run.ledger.holds[action.id].need
        refusal = forbidden(self.profile, self.intent)
        if action.shares is None and not refusal:
            # A card stored in the first format reserved nothing of the daily budget, which may since have run out.
            short = check_accounts(self.history.accounts[:1], need)
            refusal = short if isinstance(short, Deny) and short.code == "daily_limit" else None
        if refusal:
            deny_held_action(tx, run, action.id, refusal)
            return action
        card = card_of(tx, action.id)
        card.approval = "claimed"
        if self.history.identical and "ambiguous_retry" in card.concerns.sources:
            self.history.identical.excuse_doubts(self.state)
        action.operation = self.prepared.labels.operation
        end_hold(tx, run, action)
        self._allow(action, need)
        refresh_other_cards(tx, run, action)
        announce(tx, run, "card.claimed", action.card_id)
        tx.wake(run.id)
        return action

    def _allow(self, action: Action, need: Need) -> Action:
        tx, now_ms = self.tx, self.tx.now_ms
        action.status, action.need, action.allowed_ms, action.summary_ids = "allowed", need, now_ms, self.summary_ids
        action.timeout_ms, action.repeat_check = self.intent.timeout_ms, self.intent.repeat_check
        action.relayed = self.prepared.relayed
        for level in self.levels:
            level.ledger.reserve(need_in(level, action, need))
            if need.kind == "model":
                level.ledger.model_calls.begin(need_in(level, action, need), now_ms + action.timeout_ms)
            note_degradation(level, now_ms)
        if action.shares is None:
            join_accounts(tx, self.root, action, self.accounts)
        reserve_in_accounts(tx, self.root, action, need)
        has_token = self.prepared.request.idempotency_token is not None
        self.history.begin(self.state, need, now_ms, now_ms + action.timeout_ms, has_token=has_token)
        summaries.write_history(tx, self.summary_ids, self.history)
        if self.history.payouts:
            note_payout(tx, action, None)
        self._record(
            "action.allowed",
            action,
            need=need,
            card=action.card_id,
            standing=action.standing_id,
            would_have=action.would_have,
            on_top_above=action.on_top_above,
        )
        return action

    def _deny(self, verdict: Deny | Stop, card_id: str | None = None) -> Action:
        denial = (
            masked_denial(verdict) if isinstance(verdict, Deny) else Deny(verdict.code, verdict.source, counts=False)
        )
        action = self.new_action()
        action.denial, action.card_id = denial, card_id
        action.need = need_of(self.intent, self.history)
        count_denial(self.tx, self.run, denial)
        self._record("action.denied", action, reason=denial.code, source=denial.source, counts=denial.counts)
        if denial.code == "daily_limit":
            tell_limit_reached(self.tx, self.run.key_id, self.run.profile, denial.source)
        for key in self.accounts if denial.code == "shared_budget" else ():
            if source_of(key) == denial.source:
                tell_budget_denies(self.tx, key.name, key.budget, account_for_update(self.tx, key))
        if isinstance(verdict, Stop):
            stop_run(
                self.tx,
                self.tx.require_for_update(Run, verdict.run_id or self.run.id),
                verdict.code,
                asking_for=action.id,
            )
        return action

    def _deny_after_stop(self, code: RefusalReason, *, is_wanted: bool) -> Action:
        """A job that starts from the top also asks for what is done or denied, which no handoff should call owed."""
        action = None
        if not take_late_request_slot(self.run):
            # It gets the latest refusal again.
            code, latest = self.run.stop_reason or code, self._latest_action
            action = latest if latest and latest.denial == Deny(code, counts=False) else None
        action = action or self._deny(Deny(code, counts=False))
        offer_grant_if_still_asking(self.tx, self.root, action.id if is_wanted else None)
        return action

    def _record(self, kind: str, action: Action, **details: object) -> None:
        details["connection"] = self.prepared.connection and self.prepared.connection.name
        record(self.tx, self.run, kind, action=action.id, name=action.name, digest=self.prepared.digest, **details)
