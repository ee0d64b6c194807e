"""Using a standing approval, within its limits and for as long as its givers may decide."""

from sqlalchemy import bindparam
from sqlmodel import col, select

from approvals.enforcer.ledger import Charge, Need
from approvals.enforcer.standing import Scope, amount_of
from approvals.service.context import Tx
from approvals.service.events import record_admin
from approvals.service.permissions.quorum import why_standing_lapsed
from approvals.store.tables.cards import StandingApproval
from approvals.store.tables.people import User
from approvals.store.tables.runs import Action, Run
from approvals.values.money import MOST_STORED

# Built once: this query precedes every card, and building it takes longer than running it.
_OF_THE_TOOL = (
    select(StandingApproval)
    .where(
        StandingApproval.key_id == bindparam("key"),
        col(StandingApproval.ends_ms) > bindparam("now"),
        StandingApproval.profile == bindparam("profile"),
        StandingApproval.value == bindparam("tool"),
    )
    .order_by(col(StandingApproval.ends_ms), col(StandingApproval.id))
)


def standing_that_covers(tx: Tx, root: Run, scope: Scope, need: Need) -> StandingApproval | None:
    """Returns it locked. If several cover the action, it is the one that ends soonest."""
    values = {"key": root.key_id, "now": tx.now_ms, "profile": root.profile, "tool": scope.tool}
    for found in tx.all_from(StandingApproval, _OF_THE_TOOL, values):
        if not (found.scope and found.scope.covers(scope) and is_for_run(found, root)):
            continue
        standing = tx.require_for_update(StandingApproval, found.id)
        if not _end_if_lapsed(tx, standing) and has_room(standing, amount_of(need), 1):
            return standing
    return None


def is_for_run(standing: StandingApproval, root: Run) -> bool:
    return standing.run_id in (None, root.id) and standing.owner == root.owner


def has_room(standing: StandingApproval, amount: int | None, uses: int) -> bool:
    """An amount that nobody knows could be anything."""
    most = standing.max_amount
    fits = most is None or (amount is not None and standing.used_amount + amount <= most)
    return fits and (standing.max_uses is None or standing.uses + uses <= standing.max_uses)


def count_use(tx: Tx, standing: StandingApproval, action: Action, need: Need) -> None:
    action.standing_id = standing.id
    standing.uses += 1
    standing.used_amount = min(standing.used_amount + (amount_of(need) or 0), MOST_STORED)
    if standing.uses == standing.max_uses:
        end_standing(tx, standing, "All of its uses were taken.")
    elif standing.max_amount and standing.used_amount == standing.max_amount:
        end_standing(tx, standing, "All of its dollars were used.")


def count_overrun(tx: Tx, standing_id: str, need: Need, charge: Charge, before: Charge | None) -> None:
    """A use counts at what it reserved, or at what it was charged if that is more."""
    now, earlier = (
        max(amount_of(need) or 0, (one.cost or 0) + (one.payout or 0) if one else 0) for one in (charge, before)
    )
    if now != earlier:
        standing = tx.require_for_update(StandingApproval, standing_id)
        standing.used_amount = min(standing.used_amount + now - earlier, MOST_STORED)


def end_lapsed_standing(tx: Tx, user: User | None = None) -> None:
    """After a change to someone's rights, or to the policy. Getting a right back revives nothing."""
    in_force = select(StandingApproval).where(col(StandingApproval.ends_ms) > tx.now_ms)
    if user:
        in_force = in_force.where(col(StandingApproval.givers).contains(f'"{user.id}"', autoescape=True))
    for found in tx.all(in_force):
        if why_standing_lapsed(tx, found):
            _end_if_lapsed(tx, tx.require_for_update(StandingApproval, found.id))


def end_standing_of_key(tx: Tx, key_id: str) -> None:
    """A key that is created again may be someone else's."""
    ends_ms = col(StandingApproval.ends_ms)
    in_force = select(StandingApproval).where(
        StandingApproval.key_id == key_id, ends_ms.is_(None) | (ends_ms > tx.now_ms)
    )
    for found in tx.all(in_force):
        if not (standing := tx.require_for_update(StandingApproval, found.id)).ended_because:
            end_standing(tx, standing, "Its key was revoked.")


def _end_if_lapsed(tx: Tx, standing: StandingApproval) -> bool:
    """Whether it has ended, now or earlier."""
    if not standing.ended_because and (why := why_standing_lapsed(tx, standing)):
        end_standing(tx, standing, why)
    return bool(standing.ended_because)


def end_standing(tx: Tx, standing: StandingApproval, why: str, *, by: str | None = None) -> None:
    standing.ends_ms, standing.ended_because = tx.now_ms, why
    kind = "standing.ended" if standing.scope else "remembered.revoked"
    record_admin(tx, kind, id=standing.id, profile=standing.profile, by=by, reason=None if by else why)
