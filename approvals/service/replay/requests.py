"""The request behind a recorded decision: as it was kept, or else from its card, or else from its row."""

from functools import cached_property, lru_cache

from approvals.enforcer.digests import question_suffix
from approvals.enforcer.intent import Intent, interpret
from approvals.enforcer.ledger import Need, Portion
from approvals.enforcer.policy.model import Policy
from approvals.enforcer.requests import ActionRequest
from approvals.enforcer.standing import Scope
from approvals.enforcer.verdicts import Deny
from approvals.keyring import Keyring
from approvals.service.actions.prepared import NO_PROFILE, PreparedRequest
from approvals.service.known_runs import KnownRun
from approvals.service.masking import ActionLabels
from approvals.service.permissions.callers import Agent
from approvals.service.replay.differences import Comparison
from approvals.service.replay.from_cards import names_a_masked_value, reads_a_masked_value, request_on_card
from approvals.service.replay.from_rows import StandIns
from approvals.service.replay.recording import Step
from approvals.service.replay.report import Doubt
from approvals.store import ids
from approvals.store.tables.runs import Action
from approvals.values.masking import MASK

_NOBODY = Agent("")
_NO_NEED = Need("tool", False, Portion(), Portion())
# Denials that rest on a part of a request, or of an earlier result, which is stored only where requests are kept.
_DENIED_FOR_DETAILS = frozenset(
    (
        *("blocked", "unknown_tool", "unpriced_model", "retry_limit", "retry_too_soon", "poll_too_soon"),
        *("degraded", "too_many_cards", "no_progress"),
    )
)
# What shadow mode may note that rests on such a part too.
_NOTED_FOR_DETAILS = _DENIED_FOR_DETAILS | {
    *("new_recipient", "production_write", "destructive", "publishes", "external_message", "new_destination"),
    *("ambiguous_retry", "repeated_side_effect", "policy_rule"),
}


class ReplayedRequest(PreparedRequest):
    """It is known by the original's digests, which masking would have changed."""

    is_large = False
    is_kept = was_in_shadow = False
    doubt: Doubt | None = None
    standing: Scope | None = None
    # A denial that nothing stored could bring about again, and that is simply repeated.
    denial: Deny | None = None

    def __init__(self, keyring: Keyring, action: Action, digest: str, known: KnownRun, intent: Intent) -> None:
        super().__init__(keyring, _NOBODY, ids.run_id_of(action.id), intent.request, None)
        self.known, self.intent, self.digest = known, intent, digest
        self.labels = ActionLabels(action.name, action.destination, action.operation, action.model)
        self.question = digest + question_suffix(self.request)
        self.asked_id = ids.summary_id(self.run_id, ids.ASKED, self.question)
        # Without the results, no call can be seen to be a loop.
        self._operation_id = self._writes_id = self._loop_id = None
        for summary_id in action.summary_ids or ():
            kind = ids.summary_kind(summary_id)
            if kind == ids.OPERATION:
                self._operation_id = summary_id
            elif kind == ids.WRITES and intent.repeat_check:
                self._writes_id = summary_id

    def restate(self, request: ActionRequest, *, may_be_bulky: bool = False) -> None:
        self.request = request

    def use_card(self, *, is_edited: bool) -> None:
        """Its row knows an edited action as it ended up, and does not know a read as a write."""
        if self.intent.repeat_check and (is_edited or not self._writes_id):
            self._writes_id = self.identity_id()

    def use_kept(self, known_by: list[str | None]) -> None:
        self.is_kept, (self._operation_id, writes_id, self._loop_id) = True, known_by
        self._writes_id = (writes_id or self.identity_id()) if self.intent.repeat_check else None


class Requests:
    """For one profile, under one policy that was in force. `old` is None if that policy is not stored."""

    def __init__(self, keyring: Keyring, old: Policy | None, new: Policy, profile: str) -> None:
        self._keyring, self._is_stored = keyring, old is not None
        old = old or new
        profiles = (policy.profiles.get(profile, NO_PROFILE) for policy in (old, new))
        self.comparison = Comparison(old, next(profiles), new, next(profiles))
        self._about_like_rows = lru_cache(maxsize=4096)(self._about_rows)

    @cached_property
    def _stand_ins(self) -> StandIns:
        return StandIns(self.comparison)

    def behind(self, step: Step, action: Action, digest: str, known: KnownRun) -> ReplayedRequest:
        comparison = self.comparison
        if kept := step.kept:
            intent = self._read(ActionRequest.model_validate(kept.fields), step.at_ms)
            intent.secrets = kept.secrets
            request = ReplayedRequest(self._keyring, action, digest, known, intent)
            request.use_kept(kept.known_by)
            request.waits, request.doubt = kept.waits, self._about_masks(intent) if kept.is_masked else None
        else:
            request = self._not_kept(step, action, digest, known)
        request.policy, request.profile = comparison.new, comparison.new_profile
        request.was_in_shadow, request.standing = comparison.old_profile.shadow, step.standing
        return request

    def _read(self, request: ActionRequest, now_ms: int) -> Intent:
        return interpret(self.comparison.new, self.comparison.new_profile, request, now_ms)

    def _about_masks(self, intent: Intent) -> Doubt | None:
        """That masking changed nothing for the policy then in force was checked when it was kept."""
        differences = self.comparison.of_tool(intent.request.name)
        has_new_scope = any(key not in ("limits", "max_repeats") for key in differences.changed)
        if has_new_scope and names_a_masked_value(intent):
            return Doubt("masked")
        is_read = differences.has_new_rules and reads_a_masked_value(differences.all_rules, intent.request)
        return Doubt("masked") if is_read else None

    def _not_kept(self, step: Step, action: Action, digest: str, known: KnownRun) -> ReplayedRequest:
        doubt = None if self._is_stored else Doubt("old_policy")
        if step.card and not doubt:
            found = request_on_card(self.comparison, step.card, step.card_arguments, digest, step.at_ms)
            if not isinstance(found, Doubt):
                request = ReplayedRequest(self._keyring, action, digest, known, self._read(found, step.at_ms))
                request.use_card(is_edited=step.kind == "card.filed" and step.card.edited_by is not None)
                return request
            doubt = found
        denial = action.denial if step.kind == "action.denied" else None
        is_repeated = denial is not None and (doubt is not None or self._is_for_details(action.name, denial))
        if denial and is_repeated:
            doubt = doubt or self._about_denial(action.name, denial)
        else:
            doubt = doubt or self._about_row(action)
        with_places = doubt is not None and not doubt.is_total
        need, asks = action.need or _NO_NEED, step.kind == "card.filed"
        intent = self._stand_ins.intent(action, need, with_places=with_places, asks=asks)
        request = ReplayedRequest(self._keyring, action, digest, known, intent)
        request.doubt, request.denial = doubt, denial if is_repeated else None
        # The gateway, which most model calls come through, waits for room.
        request.waits = action.kind == "model" and not asks
        return request

    def _about_row(self, action: Action) -> Doubt | None:
        would_have, is_covered = tuple(action.would_have or ()), action.standing_id is not None
        return self._about_like_rows(
            action.name, action.kind, action.effect, action.model is not None, action.relayed, would_have, is_covered
        )

    def _about_rows(
        self,
        name: str,
        kind: str,
        effect: str,
        names_a_model: bool,
        is_relayed: bool,
        would_have: tuple[str, ...],
        is_covered: bool,
    ) -> Doubt | None:
        differences = self.comparison.of_tool(name)
        if MASK in name and differences.has_new_rules:
            return Doubt("masked")
        if key := differences.unknown_amounts(names_a_model=names_a_model):
            return Doubt("not_kept", key)
        if not _NOTED_FOR_DETAILS.isdisjoint(would_have):
            return Doubt("shadow", is_total=False)
        key = differences.unseen_strictness(kind, effect, is_relayed=is_relayed)
        # Under other rules it may have left the scope of its standing approval.
        key = key or ("tools" if is_covered and differences.has_new_rules else None)
        return Doubt("not_kept", key, is_total=False) if key else None

    def _is_for_details(self, name: str, denial: Deny) -> bool:
        """A block by a tool's name alone can be judged again."""
        rules = self.comparison.old_profile.rules_named(name)
        if denial.code == "unknown_tool":
            return any(rule.where for rule in self.comparison.of_tool(name).all_rules)
        is_by_name = any(denial.source == f"{place}.blocked" and not rule.where for place, rule in rules)
        return denial.code in _DENIED_FOR_DETAILS and not is_by_name

    def _about_denial(self, name: str, denial: Deny) -> Doubt | None:
        differences = self.comparison.of_tool(name)
        key = "limits" if denial.code == "degraded" else denial.source
        # A longer list of blocked places still blocks what it did.
        is_looser = key != "blocked" or not {*self.comparison.old_profile.blocked.patterns} <= {
            *self.comparison.new_profile.blocked.patterns
        }
        if key and key != "tools" and is_looser and self.comparison.differs(key):
            return Doubt("not_kept", "max_actions" if key == "limits" else key)
        return Doubt("not_kept", "tools") if differences.has_new_rules else None
