"""People's recorded acts, done again on the scratch store. Who may do what is not on trial, so stand-ins do them."""

import json
from typing import Any

from approvals.enforcer.accounts import Use
from approvals.enforcer.policy.budgets import account_key, budget_of
from approvals.errors import Refusal
from approvals.service.budgets.accounts import account_for_update
from approvals.service.cards.answer import deny_card
from approvals.service.cards.approve import count_vote
from approvals.service.cards.top_up import add_to_account
from approvals.service.context import Db, Tx
from approvals.service.edits.approve import approve_drafted
from approvals.service.edits.draft import ApprovalWithChanges, draft_edit
from approvals.service.inputs import Denial
from approvals.service.masking import with_plain_masks
from approvals.service.permissions.callers import Person
from approvals.service.permissions.quorum import meter_to_add_to
from approvals.service.replay.recording import Step
from approvals.store.tables.accounts import Account, TopUp
from approvals.store.tables.cards import Card, StandingApproval, Vote
from approvals.store.tables.people import User
from approvals.store.tables.runs import Run


class People:
    def __init__(self, db: Db, tx: Tx) -> None:
        self._db, self._tx = db, tx
        policy = tx.context.policy
        asked = [one.approvers for one in policy.profiles.values()] + [one.approvers for one in policy.budgets.values()]
        groups = sorted({group for each in asked for group in each or ()})
        largest_quorum = max((size for one in policy.profiles.values() for size in one.quorum.values()), default=1)
        self._ids = [f"user_{number}" for number in range(largest_quorum)]
        for user_id in self._ids:
            tx.add(User, id=user_id, email=user_id, role="admin", created_ms=0, groups=groups)
        self._first = Person(self._ids[0], "api")

    def approve(self, run: Run, card: Card, details: dict[str, int]) -> None:
        """`details` are the recorded approval's. Money is added only to the meter that it was added to."""
        tx, money = self._tx, details.get(f"added_{meter_to_add_to(card)}", 0)
        for user_id in self._ids:
            if card.status == "pending":
                vote = Vote(user_id, user_id, tx.now_ms, None, money, details.get("added_tokens", 0), False)
                count_vote(tx, run, card, vote, "api")

    def edit(self, card: Card, arguments: dict[str, Any]) -> str | None:
        """Returns the card that then shows the action, or None if the edit would have been refused."""
        tx, approval = self._tx, ApprovalWithChanges(arguments=with_plain_masks(arguments))
        try:
            return approve_drafted(
                tx, self._first, card.id, approval, draft_edit(tx, self._first, card.id, approval)
            ).id
        except Refusal:
            return None

    def deny(self, card: Card) -> None:
        deny_card(self._tx, self._first, card.id, Denial())

    def remember(self, step: Step, row_id: str) -> None:
        """Whether something is remembered is read from its row's id alone."""
        tx = self._tx
        if step.kind == "remembered.revoked":
            tx.delete(StandingApproval, row_id)
        elif tx.get(StandingApproval, row_id) is None:
            tx.add(StandingApproval, id=row_id, profile="", kind="", value="", given_by="", given_ms=0, card_id="")

    def top_up(self, row: TopUp) -> None:
        """It holds if the budget is still there, and is still divided the same way."""
        tx, account_id = self._tx, row.id.rpartition("/")[0]
        name, labels = budget_of(account_id), json.loads(self._db.require(Account, account_id).labels)
        budget = tx.context.policy.all_budgets.get(name)
        if budget and set(labels) == set(budget.per):
            account = account_for_update(tx, account_key(name, budget, labels, tx.now_ms))
            added, user = Use(row.cost, row.payout, row.actions), tx.require(User, self._first.user_id)
            add_to_account(tx, self._first, user, name, budget, account, added, row.reason)
