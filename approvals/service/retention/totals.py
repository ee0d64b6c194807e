"""What reports go on counting of a task that has been deleted."""

from typing import Any

import msgspec
from sqlmodel import select

from approvals.service.context import Db, Tx
from approvals.service.retention.old_tasks import OldTask, of_tasks
from approvals.service.runs.tallies import tallies_from, tally_fields
from approvals.store.tables.cards import Card
from approvals.store.tables.tallies import PurgedTotal
from approvals.values.durations import HOUR_MS
from approvals.values.money import MOST_STORED

_LABELS = ("profile", "key_id", "owner", "tags", "shadow")
_AMOUNTS = ("cost", "estimated_cost", "unpriced_actions", "actions", "payout")

# The columns that tell a row of totals apart, and the amounts to add to it.
Addition = tuple[dict[str, Any], dict[str, int]]


def additions_of(db: Db, task: OldTask) -> list[Addition]:
    additions: list[Addition] = []
    labels: dict[str, dict[str, Any]] = {}
    for run in task.runs:
        if run.above:
            labels[run.id] = labels[run.above[0]]
            continue
        tally = tally_fields(run)
        labels[run.id] = {name: tally[name] for name in _LABELS} | {"created_ms": run.created_ms // HOUR_MS * HOUR_MS}
        ending = {"stop_reason": tally["stop_reason"], "degraded": tally["degraded"]}
        additions.append((labels[run.id] | ending, {"runs": 1} | {name: tally[name] for name in _AMOUNTS}))
    for card in db.all(select(Card).where(of_tasks(Card.id, "card_", [task]))):
        sort = {"card_status": card.status, "card_sources": msgspec.json.encode(card.concerns.sources).decode()}
        additions.append((labels[card.run_id] | sort, {"cards": 1}))
    return additions


def add_to_totals(tx: Tx, additions: list[Addition]) -> None:
    for labels, amounts in additions:
        row_id = tallies_from(labels["created_ms"]) + tx.context.keyring.digest("total", labels)
        total = tx.get_for_update(PurgedTotal, row_id) or tx.add(PurgedTotal, id=row_id, **labels)
        for name, amount in amounts.items():
            setattr(total, name, min(getattr(total, name) + amount, MOST_STORED))
