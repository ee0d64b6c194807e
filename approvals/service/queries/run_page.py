"""Everything that one person's page for a run shows, read at one moment."""

from dataclasses import dataclass

from sqlmodel import col, func, select

from approvals.enforcer.ledger import MeterName
from approvals.service.context import Db
from approvals.service.grants.grant import grant_refusal
from approvals.service.grants.handoff import handoff_of
from approvals.service.inputs import PageQuery
from approvals.service.permissions.access import as_user
from approvals.service.permissions.approvers import cancel_refusal, ceiling_hint
from approvals.service.permissions.callers import Caller
from approvals.service.permissions.quorum import agreed_additions
from approvals.service.permissions.visibility import visible_run
from approvals.service.queries.paging import page_of_actions, shown
from approvals.service.queries.run_trees import anywhere_below
from approvals.service.runs.decline import decline_refusal
from approvals.service.views.actions import ActionView, action_view
from approvals.service.views.cards import CardView, card_view
from approvals.service.views.common import Page
from approvals.service.views.handoff import Handoff
from approvals.service.views.runs import RunView, in_tree_order, levels_of, run_view
from approvals.store import ids
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Action, Run

MOST_BELOW = 100


@dataclass(frozen=True, slots=True)
class RunPage:
    run: RunView
    # The runs that it is within, the topmost first.
    above: list[RunView]
    # The first of the runs below it, each with its depth, and how many more there are.
    below: list[tuple[int, RunView]]
    more_below: int
    timeline: Page[ActionView]
    # The cards of the actions in `timeline`, by id.
    cards: dict[str, CardView]
    handoff: Handoff | None
    # The two parts of the run's `extra_usd`, in billionths: for the rest of the run, and for single actions.
    added: int
    added_payout: int
    paid_on_top: int
    may_cancel: bool
    may_decline: bool
    why_no_resolving: str | None
    why_no_grant: str | None
    # Nobody could grant it, whatever their role.
    cannot_resume: bool
    ceiling_hint: str


def run_page(db: Db, caller: Caller, run_id: str, query: PageQuery) -> RunPage:
    user, run = as_user(db, caller), visible_run(db, caller, run_id)
    stopped, refusal = run.status == "stopped", grant_refusal(db, caller, run_id)
    cannot_cancel = cancel_refusal(db, user, run.profile, run.owner)
    timeline = _newest_actions(db, run, query)
    card_ids = [action.card_id for action in timeline.items if action.card_id]
    db.load(Card, card_ids)
    added = _added(db, run, "cost")
    below, more_below = _below(db, run)
    return RunPage(
        run=run_view(db, run),
        above=[run_view(db, one) for one in levels_of(db, run)[:-1]],
        below=in_tree_order(run.id, below),
        more_below=more_below,
        timeline=timeline,
        cards={card_id: card_view(db, db.require(Card, card_id), with_arguments=False) for card_id in card_ids},
        handoff=handoff_of(db, run) if stopped and not run.above else None,
        added=added,
        added_payout=_added(db, run, "payout"),
        paid_on_top=run.ledger.cost.extra - added,
        may_cancel=not stopped and cannot_cancel is None,
        may_decline=decline_refusal(db, caller, run_id) is None,
        why_no_resolving=cannot_cancel.message if cannot_cancel else None,
        why_no_grant=refusal.message if refusal else None,
        cannot_resume=refusal is not None and refusal.code == "cannot_resume",
        ceiling_hint=ceiling_hint(db, caller, run.profile),
    )


def _below(db: Db, run: Run) -> tuple[list[RunView], int]:
    if not (run.runs_below or run.above):
        return [], 0
    first = db.all(select(Run).where(anywhere_below(run.id)).order_by(col(Run.id)).limit(MOST_BELOW))
    count = db.execute(select(func.count()).where(anywhere_below(run.id))).scalar_one()
    return [run_view(db, one) for one in first], count - len(first)


def _added(db: Db, run: Run, meter: MeterName) -> int:
    if not run.ledger.meter(meter).extra:
        return 0
    # LIKE keeps the planner on the index by run.
    in_tree = col(Card.run_id).in_(select(Run.id).where((col(Run.id) == run.id) | anywhere_below(run.id)))
    approved = db.all(select(Card).where(in_tree, col(Card.status).like("approved")))
    return sum(agreed_additions(card)[meter] for card in approved)


def _newest_actions(db: Db, run: Run, query: PageQuery) -> Page[ActionView]:
    first, last = ids.action_range(run.id)
    earlier = select(Action).where(Action.id > first, Action.id < min(last, query.cursor or last))
    page = page_of_actions(db, earlier.order_by(col(Action.id).desc()), query.limit)
    return shown(page, lambda action: action_view(action, run))
