"""A card as a document."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from approvals.clock import to_datetime
from approvals.enforcer.accounts import suggested_top_up
from approvals.enforcer.codes import STOP_REASONS, ApprovalUse, CardReason, CardStatus, Door
from approvals.enforcer.policy.budgets import budget_of
from approvals.enforcer.repeats import DOUBT_CLEARED
from approvals.enforcer.standing import Scope
from approvals.enforcer.verdicts import COVERED, REPLACED, Why
from approvals.service.context import Db
from approvals.service.permissions.approvers import added_by_approving, is_above_ceiling
from approvals.service.permissions.callers import Caller
from approvals.service.permissions.quorum import agreed_additions, counted_votes, meter_to_add_to, quorum_of
from approvals.service.views.accounts import AccountView, account_title, account_view, top_up_fields
from approvals.service.views.common import optional_time
from approvals.service.views.cost_impact import held_need, present_impact
from approvals.service.views.earlier_writes import EarlierWrite, earlier_writes
from approvals.service.views.edits import EditView
from approvals.service.views.standing import StandingView, standing_view, terms_words
from approvals.store import ids
from approvals.store.tables.accounts import Account
from approvals.store.tables.cards import Card, CardArguments, StandingApproval, Vote
from approvals.store.tables.question import Question
from approvals.store.tables.runs import Action, Run
from approvals.values.money import NANOS_PER_USD, format_usd
from approvals.values.periods import period_words


class VoteView(Struct):
    """One person's approval, and what they would add. `standing` has their terms for a standing approval, in words."""

    by: str
    comment: str | None
    add_usd: str
    add_tokens: int
    remember: bool
    standing: str | None


class CardView(Question):
    """A question for a person, and what became of it.

    - `why` has the reasons in plain words. They can quote the agent, so escape them wherever you show them.
    - `sub_agent` names the child run that asks, if one does.
    - `earlier_writes` has what it would repeat: up to three payouts of other tasks, and then up to three writes of its
      own, those in doubt first.
    - `accounts` has the shared budgets' accounts that it asks about, as they stand now. While it is pending,
      `suggested_top_ups` has the fields of a top-up to offer, by the id of each that still has too little.
    - `approved_by` and `votes` have the approvals that count towards the `quorum`.
    - `needs_admin`: it is pending, and what it would add is above the profile's `max_grant_usd`.
    - `adds_to` is the limit of the run that `add_usd` raises. `suggested_add_usd` is for a model call that has run
      out of money, where approving one call would settle little.
    - `remembered_for_key`: it was remembered for its key alone, since an approver answered only as that key's owner.
    - `standing_scope` is what a standing approval would cover, if one can be given. `standing` is the one that was.
    - `can_edit`: approving takes `arguments`. `replaced_by` is the card to which its action moved, if an edit needed
      more approvals.
    - `was_superseded`: it was cancelled because of that, or because a standing approval came to cover it.
    - `cancelled_because` is a sentence, and `cancelled_by` is who stopped its run, if someone did.
    - `approval` is `claimed`, `void`, or null while an approval waits for the agent.
    - `arguments_purged`: its action's arguments were deleted as old.
    """

    id: str
    status: CardStatus
    url: str
    run_id: str
    sub_agent: str | None
    action_id: str
    trace_id: str | None
    profile: str
    reasons: list[CardReason]
    why: list[Why]
    earlier_writes: list[EarlierWrite]
    accounts: list[AccountView]
    suggested_top_ups: dict[str, dict[str, str]]
    new_recipients: list[str]
    new_tool: str | None
    can_remember: bool
    remembered_for_key: bool
    standing_scope: Scope | None
    standing: StandingView | None
    can_edit: bool
    edited_by: str | None
    edit: EditView | None
    replaced_by: str | None
    was_superseded: bool
    created_at: datetime
    expires_at: datetime
    quorum: int
    approved_by: list[str]
    votes: list[VoteView]
    needs_admin: bool
    adds_to: Literal["cost", "payout"]
    suggested_add_usd: str | None
    escalated: bool
    ended_at: datetime | None
    decided_by: str | None
    decided_via: Door | None
    cancelled_because: str | None
    cancelled_by: str | None
    comment: str | None
    added_usd: str
    added_tokens: int
    approval: ApprovalUse | None
    arguments_purged: bool


def card_view(db: Db, card: Card, *, with_arguments: bool = True, reader: Caller | None = None) -> CardView:
    question, on_top = card.question, 0
    needs_admin = False
    if card.status == "pending":
        question = replace(question, cost_impact=present_impact(db, card))
        need = held_need(db, card)[1]
        on_top, needs_admin = need.money_on_top, is_above_ceiling(db, card.profile, added_by_approving(need))
    stored = db.get(CardArguments, card.id) if with_arguments else None
    if stored:
        question = replace(question, action=replace(question.action, arguments=stored.arguments))
    added, adds_to = agreed_additions(card) if card.status == "approved" else {}, meter_to_add_to(card)
    votes, (cancelled_because, cancelled_by) = counted_votes(db, card), cancellation_of(db, card)
    accounts = _accounts(db, card)
    return CardView(
        **msgspec.structs.asdict(question),
        id=card.id,
        status=card.status,
        url=f"{db.context.settings.public_url}/cards/{card.id}",
        run_id=card.run_id,
        sub_agent=_sub_agent(db, card),
        action_id=ids.action_id_of(card.id),
        trace_id=card.trace_id,
        profile=card.profile,
        reasons=list(card.concerns.sources),
        why=_why(card, accounts),
        accounts=accounts,
        suggested_top_ups=_suggested_top_ups(db, card, accounts),
        earlier_writes=earlier_writes(db, card, reader),
        new_recipients=card.concerns.new_recipients,
        new_tool=card.question.action.name if card.concerns.is_about_the_tool else None,
        can_remember="new_recipient" in card.concerns.sources or card.concerns.is_about_the_tool,
        remembered_for_key=card.remembered_for_key,
        standing_scope=card.scope,
        standing=standing_view(db, None, db.require(StandingApproval, card.standing_id)) if card.standing_id else None,
        can_edit=card.status == "pending" and card.editable,
        edited_by=card.edited_by,
        edit=EditView(stored.edit.arguments, stored.edit.before) if stored and stored.edit else None,
        replaced_by=card.replaced_by,
        was_superseded=_was_superseded(db, card),
        created_at=to_datetime(card.created_ms),
        expires_at=to_datetime(card.expires_ms),
        quorum=quorum_of(db, card),
        approved_by=[vote.email for vote in votes],
        votes=[*map(_vote_view, votes)],
        needs_admin=needs_admin,
        adds_to=adds_to,
        suggested_add_usd=_suggested_addition(db, card, on_top),
        escalated=card.escalated,
        ended_at=optional_time(card.ended_ms),
        decided_by=card.decided_by,
        decided_via=card.decided_via,
        cancelled_because=cancelled_because,
        cancelled_by=cancelled_by,
        comment=card.comment,
        added_usd=format_usd(added.get(adds_to, 0)),
        added_tokens=added.get("tokens", 0),
        approval=card.approval,
        arguments_purged=with_arguments and stored is None,
    )


def _vote_view(vote: Vote) -> VoteView:
    standing = terms_words(vote.standing) if vote.standing else None
    return VoteView(vote.email, vote.comment, format_usd(vote.add_cost), vote.add_tokens, vote.remember, standing)


def _sub_agent(db: Db, card: Card) -> str | None:
    run = db.get(Run, card.run_id) if ids.run_number(card.run_id) else None
    return run.process or "unnamed" if run and run.above else None


def _suggested_addition(db: Db, card: Card, on_top: int) -> str | None:
    """Half of the run's budget again, or two such calls if that is more, within what any approver may add."""
    profile = db.context.policy.profiles.get(card.profile)
    out_of_money = card.question.action.kind == "model" and card.concerns.sources.get("over_budget") == "max_cost_usd"
    if not (profile and out_of_money and card.status == "pending"):
        return None
    wanted = max(held_need(db, card)[0].limits.max_cost_usd // 2, 2 * on_top)
    step = NANOS_PER_USD if wanted >= NANOS_PER_USD else NANOS_PER_USD // 100
    amount = min(-(-wanted // step), (profile.grant_ceiling - on_top) // step) * step
    return format_usd(amount) if amount > 0 else None


def _accounts(db: Db, card: Card) -> list[AccountView]:
    budgets = db.context.policy.all_budgets
    named = [(budget_of(account_id), account_id) for account_id in (*card.concerns.accounts, *card.concerns.topped_up)]
    return [
        account_view(name, budgets[name], db.require(Account, one), db.now_ms) for name, one in named if name in budgets
    ]


def _why(card: Card, accounts: list[AccountView]) -> list[Why]:
    """The stored words name only a budget. These name its account and period, and follow a top-up."""
    named = [
        Why(
            "over_shared_budget",
            f"The budget {account_title(view)} "
            + ("has too little left" if view.id in card.concerns.accounts else "has been topped up")
            + f" for {period_words(view.period)}",
        )
        for view in accounts
    ]
    whys = [why for why in card.concerns.in_words() if not (named and why.reason == "over_shared_budget")]
    return sorted(whys + named, key=lambda why: list(card.concerns.sources).index(why.reason))


def _suggested_top_ups(db: Db, card: Card, accounts: list[AccountView]) -> dict[str, dict[str, str]]:
    short = [view for view in accounts if card.status == "pending" and view.id in card.concerns.accounts]
    budgets = db.context.policy.all_budgets
    return {
        view.id: top_up_fields(
            suggested_top_up(budgets[view.budget], db.require(Account, view.id), held_need(db, card)[1])
        )
        for view in short
    }


def _was_superseded(db: Db, card: Card) -> bool:
    action = db.get(Action, ids.action_id_of(card.id)) if card.status == "cancelled" else None
    return bool(action and action.denial and action.denial.source in (REPLACED, COVERED))


def cancellation_of(db: Db, card: Card) -> tuple[str | None, str | None]:
    """A sentence, and the person behind it if there was one."""
    if card.status != "cancelled":
        return None, None
    action_id = ids.action_id_of(card.id)
    run, action = db.get(Run, card.run_id), db.get(Action, action_id)
    if run and run.stop_reason and action_id in (run.unanswered or ()):
        return STOP_REASONS[run.stop_reason], run.stopped_by
    denial = action.denial if action else None
    if denial is None:
        return None, None
    if denial.code == "cancelled" or denial.source in (DOUBT_CLEARED, REPLACED, COVERED):
        return denial.detail or "The agent withdrew it.", None
    return f"When the agent asked again, the action was refused ({denial.code.replace('_', ' ')}).", None
