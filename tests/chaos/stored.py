"""The database, read with plain SQL."""

import json
import time
from collections import namedtuple
from types import SimpleNamespace

from tests.chaos.cluster import connect

# What is older than this was there before the load.
OLD_DAYS = 1000
OpenCard = namedtuple("OpenCard", "run_id created_ms status accounts cost")
_COLUMNS = {
    "runs": "id key_id task_id profile status stop_reason deadline_ms parent_id successor_id granted_by limits ledger "
    "tags above declined_by",
    "actions": "id status name kind effect operation card_id allowed_ms reserved_ms need charge "
    "denial reference resolved_by on_top_above standing_id",
    "cards": "id run_id status created_ms ended_ms decided_by approval votes concerns replaced_by",
    "accounts": "id labels starts_ms ends_ms cost payout actions held_cost added_cost added_payout added_actions "
    "unasked_payout card_id",
    "standing_approvals": "id ended_because",
    "agent_keys": "id name",
    "purged_totals": "id runs cost",
}
_JSON = ("limits", "ledger", "need", "charge", "denial", "votes", "tags", "above", "on_top_above", "concerns", "labels")
# One statement, so that both halves see the same moment.
_HOLDS = """
SELECT id, held_cost, NULL, NULL, NULL FROM accounts UNION ALL
SELECT cards.run_id, cards.created_ms, cards.status, cards.concerns, actions.need FROM actions
JOIN cards ON cards.id = actions.card_id WHERE actions.status IN ('pending', 'approved')
"""


def read_store(environ):
    """Each table's rows by id, and `allowed`: the actions that were allowed, each with its `run`.

    `within` has, for each run, its allowed actions and those of the runs below it.
    """
    with connect(environ) as connection:
        store = SimpleNamespace(**{table: _rows(connection, table) for table in _COLUMNS})
    old_ms = (time.time() - OLD_DAYS * 86_400) * 1000
    store.accounts = {name: account for name, account in store.accounts.items() if account.ends_ms > old_ms}
    # An action's id is its run's, under another prefix and with a serial number after it.
    length = len(next(iter(store.runs)))
    for action in store.actions.values():
        action.run = store.runs.get("run_" + action.id[4:length])
    store.allowed = [action for action in store.actions.values() if action.allowed_ms is not None and action.run]
    store.within = {run_id: [] for run_id in store.runs}
    for action in store.allowed:
        for run_id in (*(action.run.above or ()), action.run.id):
            store.within[run_id].append(action)
    return store


def read_holds(environ):
    """The cost that each account says that it holds, and the cards that are open or not yet claimed."""
    with connect(environ) as connection:
        rows = connection.execute(_HOLDS).fetchall()
    cards = [
        OpenCard(run_id, created_ms, status, json.loads(concerns)["accounts"], json.loads(need)["cost"]["amount"])
        for run_id, created_ms, status, concerns, need in rows
        if status
    ]
    return {account_id: held for account_id, held, status, *_ in rows if not status}, cards


def _rows(connection, table):
    names, rows = _COLUMNS[table].split(), {}
    for values in connection.execute(f"SELECT {', '.join(names)} FROM {table} ORDER BY id"):
        pairs = zip(names, values, strict=True)
        rows[values[0]] = SimpleNamespace(**{n: v and json.loads(v) if n in _JSON else v for n, v in pairs})
    return rows


def grouped(items, key):
    groups = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
