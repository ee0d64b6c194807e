"""The quorum rule: how many approvals a card needs, which of its votes count, and what they agree to add."""

from typing import Literal

from approvals.enforcer.ledger import METERS, MeterName
from approvals.enforcer.policy.budgets import budget_of
from approvals.service.context import Db
from approvals.service.permissions.approvers import approver_refusal, budget_refusal, card_refusal, owner_of
from approvals.store.tables.cards import Card, StandingApproval, Vote
from approvals.store.tables.people import User


def profile_quorum(db: Db, card: Card) -> int:
    """How many of the profile's approvers must agree. A stricter policy raises it, and a laxer one never lowers it."""
    profile = db.context.policy.profiles.get(card.profile)
    return max(card.quorum, profile.quorum_for(card.concerns.sources)) if profile else card.quorum


def votes_missing(db: Db, card: Card) -> int:
    """Each shared budget that it asks about needs one of its own approvers too. One person can be both."""
    voters = [db.require(User, vote.user_id) for vote in counted_votes(db, card)]
    for_profile = sum(
        not approver_refusal(db, voter, card.profile, owner_of(db, card), escalated=card.escalated) for voter in voters
    )
    lacks_a_budget = any(
        all(budget_refusal(db, voter, budget_of(one)) for voter in voters) for one in card.concerns.accounts
    )
    return max(profile_quorum(db, card) - for_profile, int(lacks_a_budget))


def quorum_of(db: Db, card: Card) -> int:
    """The fewest approvals that it can end up with."""
    if card.status != "pending":
        return max(card.quorum, 1)
    return len(counted_votes(db, card)) + max(votes_missing(db, card), 1)


def counted_votes(db: Db, card: Card) -> list[Vote]:
    """While a card is pending, a vote counts only for as long as its giver may answer."""
    if card.status != "pending":
        return card.votes
    return [vote for vote in card.votes if card_refusal(db, db.require(User, vote.user_id), card) is None]


def why_standing_lapsed(db: Db, standing: StandingApproval) -> str | None:
    """It holds only while all who gave it may decide, and are as many as its reasons need."""
    profile = db.context.policy.profiles.get(standing.profile)
    givers = [db.require(User, user_id) for user_id in standing.givers or ()]
    for giver in givers:
        if approver_refusal(db, giver, standing.profile, standing.owner, escalated=standing.escalated):
            return f"{giver.email} may no longer decide for {standing.profile}."
    is_short = profile and standing.scope and profile.quorum_for(standing.scope.reasons) > len(givers)
    return "The policy now asks for more approvals." if is_short else None


def meter_to_add_to(card: Card) -> Literal["cost", "payout"]:
    """Money that an approver adds goes to the limit that ran out, and otherwise to the run's costs."""
    return "payout" if card.concerns.sources.get("over_budget") == "max_payout_usd" else "cost"


def agreed_additions(card: Card) -> dict[MeterName, int]:
    """Of the money and tokens that a quorum's members would add, the smallest wins."""
    added: dict[MeterName, int] = dict.fromkeys(METERS, 0)
    if card.votes:
        added[meter_to_add_to(card)] = min(vote.add_cost for vote in card.votes)
        added["tokens"] = min(vote.add_tokens for vote in card.votes)
    return added
