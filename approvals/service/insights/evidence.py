"""What one profile's recorded runs say about its limits, its tools and its cards."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import msgspec
from sqlalchemy import Select, Subquery, and_, case, func, or_, select, true
from sqlmodel import col

from approvals.enforcer.ledger import Limits
from approvals.service.context import Db
from approvals.service.insights.card_figures import card_figures
from approvals.service.insights.cells import card_cells, packed
from approvals.service.insights.sample import Sample
from approvals.service.insights.views import CardFigures
from approvals.service.insights.window import Span
from approvals.service.json_columns import OUTCOME, inside
from approvals.service.live import IS_TOPMOST
from approvals.service.queries.run_figures import number_inside
from approvals.service.queries.run_filters import RunFilter, in_scope
from approvals.service.queries.run_trees import TREE_END, of_cards
from approvals.store.tables.cards import Card
from approvals.store.tables.runs import Action, Run
from approvals.store.tables.tallies import Tally

# Tools are judged from the newest runs alone, since every one of their actions is read.
RUNS_FOR_TOOLS = 2000
_MOST_ROWS = 500
_LIMITS = {"action_limit": "max_actions", "time_limit": "max_time", "cost_limit": "max_cost_usd"}


@dataclass
class Asked:
    """How one reason for asking about one tool came out. `shadow` counts what would have been asked or refused."""

    outcomes: Counter[str] = field(default_factory=Counter)
    sources: set[str] = field(default_factory=set)
    places: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class ToolUse:
    name: str
    writes: bool
    runs: int
    most_calls: int


@dataclass(frozen=True)
class Evidence:
    costs: Sample
    actions: Sample
    durations: Sample
    stops: Counter[str]
    # Of those stops and of the cards that expired, the ones under a limit as high as today's.
    stops_at_present_limit: Counter[str]
    expired_at_present_limit: int
    shadow_runs: int
    cards: CardFigures
    largest_reservation: int
    tools: list[ToolUse]
    # By tool and reason.
    asked: dict[tuple[str, str], Asked]


def gather(db: Db, scope: RunFilter, span: Span, limits: Limits) -> Evidence:
    measures = (packed(column) for column in (Tally.cost, Tally.actions, Tally.duration_ms))
    ended = select(col(Tally.stop_reason), func.count(), func.count().filter(col(Tally.shadow)), *measures)
    ended = ended.where(*in_scope(Tally, scope), col(Tally.duration_ms).is_not(None)).group_by(col(Tally.stop_reason))
    rows = db.execute(ended).all()
    newest = select(col(Run.id), TREE_END.label("end")).where(IS_TOPMOST, *in_scope(Run, scope))
    runs = newest.order_by(col(Run.created_ms).desc(), col(Run.id)).limit(RUNS_FOR_TOOLS).subquery()
    reservation = _of_actions(runs, func.max(number_inside(Action.need, "cost", "amount")))
    return Evidence(
        costs=Sample.unpacked(row[3] for row in rows),
        actions=Sample.unpacked(row[4] for row in rows),
        durations=Sample.unpacked(row[5] for row in rows),
        stops=Counter({row[0]: row[1] for row in rows}),
        stops_at_present_limit=_stops_at_present_limit(db, scope, limits),
        expired_at_present_limit=_expired_at_present_limit(db, scope, limits),
        shadow_runs=sum(row[2] for row in rows),
        cards=card_figures(card_cells(db, true(), scope, span, "profile", [])),
        largest_reservation=int(db.execute(reservation.where(_WAS_ALLOWED)).scalar() or 0),
        tools=_tools(db, runs),
        asked=_asked(db, runs),
    )


_WAS_ALLOWED = col(Action.allowed_ms).is_not(None)


def _had_as_much(limits: Limits, name: str) -> Any:
    """A run that had less says nothing against a limit that has since been raised."""
    return number_inside(Run.limits, name) >= getattr(limits, name)


def _stops_at_present_limit(db: Db, scope: RunFilter, limits: Limits) -> Counter[str]:
    at_limit = (and_(col(Run.stop_reason) == reason, _had_as_much(limits, name)) for reason, name in _LIMITS.items())
    stops = select(col(Run.stop_reason), func.count()).where(IS_TOPMOST, *in_scope(Run, scope), or_(*at_limit))
    return Counter({row[0]: row[1] for row in db.execute(stops.group_by(col(Run.stop_reason)))})


def _expired_at_present_limit(db: Db, scope: RunFilter, limits: Limits) -> int:
    expired = of_cards(select(func.count())).where(col(Card.status) == "expired", *in_scope(Run, scope))
    return db.execute(expired.where(_had_as_much(limits, "max_time"))).scalar() or 0


def _of_actions(runs: Subquery, *columns: Any) -> Select[Any]:
    """Their own and their children's. An action's id begins with its run's."""
    first, end = (func.replace(run_id, "run_", "act_", type_=runs.c.id.type) for run_id in (runs.c.id, runs.c.end))
    return select(*columns).join_from(runs, Action, and_(col(Action.id) > first, col(Action.id) < end))


def _tools(db: Db, runs: Subquery) -> list[ToolUse]:
    writes = func.count().filter(col(Action.effect) != "read").label("writes")
    in_each_run = _of_actions(runs, Action.name, writes, func.count().label("calls")).where(_WAS_ALLOWED)
    each = in_each_run.group_by(runs.c.id, col(Action.name)).subquery().c
    tools = select(each.name, func.sum(each.writes) > 0, func.count(), func.max(each.calls)).group_by(each.name)
    return [ToolUse(*row) for row in db.execute(tools.order_by(func.count().desc(), each.name).limit(_MOST_ROWS))]


def _asked(db: Db, runs: Subquery) -> dict[tuple[str, str], Asked]:
    asked: defaultdict[tuple[str, str], Asked] = defaultdict(Asked)
    concerns = [inside(Card.concerns, name).as_string() for name in ("new_destinations", "sources")]
    cards = select(inside(Card.question, "action", "name").as_string(), OUTCOME, *concerns)
    cards = cards.join_from(runs, Card, and_(col(Card.run_id) >= runs.c.id, col(Card.run_id) < runs.c.end))
    for name, status, places, sources, count in _counted(db, cards):
        for reason, source in msgspec.json.decode(sources).items():
            _note(asked[name, reason], status, count, source, msgspec.json.decode(places))
    # Destinations are many, and matter to one reason alone.
    outside = case((col(Action.would_have).contains("new_destination"), col(Action.destination)))
    # A shadow run does not record which limit an action would have passed. For a payout it is taken to be its own.
    pays_out = func.coalesce(inside(Action.need, "payout", "amount").as_string(), "") != "0"
    limit = case((pays_out, "max_payout_usd"), else_="max_cost_usd")
    shadowed = _of_actions(runs, Action.name, outside, Action.effect, limit, Action.would_have)
    for name, place, effect, passed, codes, count in _counted(db, shadowed.where(col(Action.would_have).is_not(None))):
        for code in msgspec.json.decode(codes):
            source = {"new_destination": "read" if effect == "read" else "write", "over_budget": passed}.get(code, "")
            _note(asked[name, code], "shadow", count, source, [place])
    return asked


def _counted(db: Db, statement: Select[Any]) -> list[Any]:
    """Each distinct row with its count. None is dropped, or a rare denial could go unseen."""
    rows = statement.subquery().c
    return list(db.execute(select(*rows, func.count()).group_by(*rows)))


def _note(asked: Asked, outcome: str, count: int, source: str, places: list[str | None]) -> None:
    asked.outcomes[outcome] += count
    asked.sources.update(filter(None, [source]))
    asked.places.update(filter(None, places))
