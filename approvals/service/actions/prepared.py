"""One request for an action, with all that is slow worked out before it takes its turn at the store."""

from functools import cached_property

import msgspec

from approvals.enforcer.digests import call_of, identity_of, question_suffix, terms_of
from approvals.enforcer.intent import Intent, interpret
from approvals.enforcer.policy.budgets import AccountKey
from approvals.enforcer.policy.model import Policy, Profile
from approvals.enforcer.requests import ActionRequest
from approvals.keyring import Keyring
from approvals.service.cards.file_card import card_action
from approvals.service.connections.opening import OpenConnection
from approvals.service.context import Tx
from approvals.service.fairness.shares import BULKY_BYTES
from approvals.service.idempotency import IdempotencyKey
from approvals.service.kept_requests import Sealed, masked_request, seal_kept
from approvals.service.known_runs import KnownRun
from approvals.service.masking import ActionLabels, MaskedCard, action_labels, masked_card, secret_identifiers
from approvals.service.permissions.callers import Agent
from approvals.store import ids
from approvals.store.tables.runs import EditedCall, HistorySummary, IdempotencyRecord, Run
from approvals.store.writer import Locks
from approvals.values.packed_json import Packed, packed, unpacked

# Above this, reading and masking it would hold up other requests.
_LARGE_BYTES = 4096
# Stands in for a profile that has left the policy.
NO_PROFILE = Profile(max_actions=0, max_time=0, max_cost_usd=0)


class PreparedRequest:
    """`interpret` must have been called, with the policy in force, before it is judged."""

    known: KnownRun
    profile: Profile
    intent: Intent
    labels: ActionLabels
    # Set if its profile has `keep_requests`.
    kept: Sealed | None = None

    def __init__(
        self,
        keyring: Keyring,
        agent: Agent,
        run_id: str,
        request: ActionRequest,
        key: IdempotencyKey | None,
        *,
        may_be_bulky: bool = False,
    ) -> None:
        """With `may_be_bulky`, a very large one is left unread, for `interpret_bulky`."""
        self._keyring = keyring
        self.agent = agent
        self.run_id = run_id
        self.key = key
        self.waits = self.parks = False
        self.arrived_ms = 0
        # Another copy of it has been answered since it arrived, so it is not judged.
        self.is_superseded = False
        self.trace_id: str | None = None
        # Set if the server will carry the action out itself, with the connection that it will use.
        self.relayed = False
        self.connection: OpenConnection | None = None
        # The action that it is waiting on, for a request that has no key to be known by.
        self.action_id: str | None = None
        # The edits of its tool that it has been compared with, and the edited actions that it turned out to be.
        self.compared_with: list[EditedCall] = []
        self.edited_as: list[str] = []
        self.restate(request, may_be_bulky=may_be_bulky)

    def unpack(self) -> None:
        """Unpacks a bulky request's arguments, so that it is read in this process and not in a helper."""
        if self.is_bulky:
            self.restate(self.request.model_copy(update={"arguments": unpacked(self.request.arguments)}))

    def restate(self, request: ActionRequest, *, may_be_bulky: bool = False) -> None:
        keyring, run_id = self._keyring, self.run_id
        self.request = request
        self.policy: Policy | None = None
        texts = [request.arguments, request.justification, request.destination, request.recipients, request.links]
        size = len(msgspec.json.encode(texts))
        self.is_bulky = may_be_bulky and (size > BULKY_BYTES or isinstance(request.arguments, Packed))
        self.is_large = self.is_bulky or size > _LARGE_BYTES
        if self.is_bulky:
            self.request = request.model_copy(update={"arguments": packed(request.arguments)})
            return
        call_digest = keyring.digest(*call_of(request))
        self.digest = keyring.digest(call_digest, *terms_of(request))
        self.question = self.digest + question_suffix(request)
        self.asked_id = ids.summary_id(run_id, ids.ASKED, self.question)
        self._operation_id = request.operation and ids.summary_id(
            run_id, ids.OPERATION, keyring.digest(request.operation)
        )
        self._writes_id: str | None = None
        self._loop_id = None if request.arguments is None else ids.summary_id(run_id, ids.LOOP, call_digest)

    def question_of(self, other: ActionRequest) -> str:
        return PreparedRequest(self._keyring, self.agent, self.run_id, other, None).question

    def interpret(self, policy: Policy, known: KnownRun, now_ms: int) -> None:
        self.known, self.profile = known, policy.profiles.get(known.profile, NO_PROFILE)
        self.intent = interpret(policy, self.profile, self.request, now_ms)
        self.intent.secrets = secret_identifiers(self._keyring, self.intent)
        self.labels = action_labels(self._keyring, self.intent)
        self._writes_id = self.intent.repeat_check and self.identity_id()
        # A card shows the intent, so one that was masked under another policy is out of date.
        vars(self).pop("card", None)
        self.kept = self._sealed(policy, now_ms) if self.profile.keep_requests else None
        self.policy = policy

    def identity_id(self) -> str:
        """The id of the summary of the writes that are identical to this one."""
        amount_names = [rule.payout_from for rule in self.intent.rules.values() if rule.payout_from]
        return ids.summary_id(self.run_id, ids.WRITES, self._keyring.digest(*identity_of(self.request, amount_names)))

    def payouts_ids(self, key_id: str) -> list[str]:
        """The id of the summary of the key's identical payouts, if it is a payout that is compared with those."""
        if self.intent.payout == 0 or self.request.arguments is None or not self._writes_id:
            return []
        return [ids.payouts_id(key_id, self._writes_id)]

    def _sealed(self, policy: Policy, now_ms: int) -> Sealed | None:
        known_by = [self._operation_id, self._writes_id, self._loop_id]
        kept = masked_request(policy, self.profile, self.intent, known_by, now_ms, waits=self.waits)
        return seal_kept(self._keyring, self.run_id, kept, now_ms) if kept else None

    @cached_property
    def card(self) -> MaskedCard:
        """It is worked out only for a request that needs a card."""
        return masked_card(self.intent, card_action(self.intent))

    @property
    def is_ready_for_a_card(self) -> bool:
        return not self.is_large or "card" in vars(self)

    def accounts(self, now_ms: int) -> tuple[AccountKey, ...]:
        return self.policy.accounts_for(self.known.labels, now_ms) if self.policy else ()

    def locks(self, now_ms: int) -> Locks:
        summary_ids = [self.asked_id, self._operation_id, self._writes_id, self._loop_id] if self.policy else []
        summary_ids += self.payouts_ids(self.agent.key_id) if self.policy else []
        return [
            (Run, self.run_id),
            *(self.known.locks(self.policy, now_ms) if self.policy else ()),
            *([(IdempotencyRecord, self.key.record_id)] if self.key else []),
            *((HistorySummary, summary_id) for summary_id in summary_ids if summary_id),
        ]

    @property
    def asked_again_id(self) -> str:
        """In place of `asked_id`, for a card that is about its operation alone."""
        digest = self._keyring.digest(self.digest, self.request.operation)
        return ids.summary_id(self.run_id, ids.ASKED, digest + question_suffix(self.request))

    def summary_ids(self, tx: Tx, run: Run) -> list[str]:
        """The summaries that bear on it, now that the policy has said what it is."""
        writes_id = self._writes_id
        if writes_id and run.digest_version == 1:
            first_format_id = ids.summary_id(run.id, ids.WRITES, self.digest)
            writes_id = first_format_id if tx.get_for_update(HistorySummary, first_format_id) else writes_id
        chosen = (self._operation_id, writes_id, self._loop_id if self.intent.kind == "tool" else None)
        return [summary_id for summary_id in chosen if summary_id] + self.payouts_ids(run.key_id)
