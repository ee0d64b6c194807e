"""Rows that every server changes in nearly every batch, and that none may therefore hold for long.

A batch reads such a row unlocked, and adds its own amounts to it in its last statement, which travels with the COMMIT.
That statement fails if the row has since changed in any way that could alter what the batch decided.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from approvals.store.shapes import Row, postgres_types, shape_of
from approvals.store.tables.accounts import Account
from approvals.store.tables.keys import AgentKey

# For each table: the columns that are added to, and those that are overwritten and decide nothing.
SHARED: dict[type[Any], tuple[tuple[str, ...], tuple[str, ...]]] = {
    Account: (
        (
            "cost",
            "payout",
            "actions",
            "held_cost",
            "held_payout",
            "held_actions",
            "reserved_cost",
            "runs",
            "unasked_payout",
        ),
        (),
    ),
    AgentKey: ((), ("last_used_ms",)),
}
# Only an error makes PostgreSQL skip the COMMIT that follows, and plain SQL has no way to raise one of its own.
DIVISION_BY_ZERO = "22012"
_NO_CEILING = 2**63 - 1

# Its SQL, the types of its values, and the places of the sums, the overwritten columns and the others.
_Statement = tuple[str, list[str], list[int], list[int], list[int]]


class SharedRow:
    def __init__(self, table: type[Any], record: Any, as_read: Row, stored: Row) -> None:
        """`as_read` is the row as PostgreSQL has it, and `stored` as its record was then encoded."""
        self.table, self.record, self.as_read, self.stored = table, record, as_read, stored
        # How much other servers may have added to each sum.
        self.room: dict[str, int] = {}

    def addition(self) -> tuple[str, list[str], list[Any]] | None:
        """The statement, its types and its values. None if the change is one that needs the row's lock."""
        shape, before = shape_of(self.table), self.stored
        sql, types, sums, stamps, others = _statement_for(self.table)
        now = shape.encode(self.record)
        if min(self.room.values(), default=0) < 0 or any(now[place] != before[place] for place in others):
            return None
        values = [now[place] for place in stamps] + [self.as_read[place] for place in others]
        for place in sums:
            room = self.room.get(shape.columns[place])
            ceiling = _NO_CEILING if room is None else min(before[place] + room, _NO_CEILING)
            values += now[place] - before[place], ceiling
        return sql, types, values


def _statement(table: type[Any]) -> _Statement:
    shape = shape_of(table)
    sums, stamps = ([shape.columns.index(name) for name in names] for names in SHARED[table])
    others = [place for place in range(len(shape.columns)) if place not in (*sums, *stamps)]
    types: list[str] = []

    def clause(template: str, place: int) -> str:
        types.append(postgres_types(shape)[place])
        return template.format(f'"{shape.columns[place]}"', f"${len(types)}")

    changes = [clause("{} = {}", place) for place in stamps]
    # The first is the id, which must be found by its index.
    conditions = [clause("{} IS NOT DISTINCT FROM {}" if place else "{} = {}", place) for place in others]
    for place in sums:
        changes.append(clause("{0} = {0} + {1}", place))
        conditions.append(clause("{} <= {}", place))
    sql = (
        "/* Harmless: this divides by zero if another server has changed the row, and is then tried again. */ "
        f"WITH added AS (UPDATE {shape.name} SET {', '.join(changes)} WHERE {' AND '.join(conditions)} RETURNING 1) "
        "SELECT 1 / count(*) FROM added"
    )
    return sql, types, sums, stamps, others


_statement_for: Callable[[Any], _Statement] = cache(_statement)
