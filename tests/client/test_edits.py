import asyncio
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from approvals import Edited, jsonable, tool
from approvals.client.edits import CannotEdit, with_changes


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class Line(BaseModel, frozen=True):
    price: Decimal = Field(gt=0, alias="unitPrice")
    sku: str = "A"


@dataclass(frozen=True)
class Order:
    lines: list
    due: date


class Point(NamedTuple):
    x: int
    y: Decimal


def editing(server, **changes):
    """A client whose cards are approved with these changes."""
    return server.client(on_pending=lambda card: server.approver.approve(card, arguments=changes, comment="Fair"))


@pytest.mark.parametrize("is_async", [False, True])
def test_a_decorated_function_runs_once_with_the_changes_in_its_own_types(server, is_async):
    # Each case pays for something else, or the second would be asked about as a repeat of the first.
    calls, sku = [], f"A-{is_async}"

    def send(order, /, amount=Decimal(300), *notes, connection, **more):
        calls.append((order, amount, notes, connection, more))
        return "Sent."

    async def send_async(order, /, amount=Decimal(300), *notes, connection, **more):
        return send(order, amount, *notes, connection=connection, **more)

    guard = tool(
        name="send",
        omit="connection",
        payout_usd=lambda call: call["amount"],
        recipients=lambda call: [call["to"]],
        with_note="{} {}".format,
    )
    changes = {"amount": "$50", "to": "bo@elsewhere.test", "order.lines.0.price": "2.50", "order.due": "2027-03-01"}
    order = Order([Line(unitPrice="9.00", sku=sku)], date(2027, 1, 1))
    with editing(server, **changes).run() as run:
        result = guard(send_async if is_async else send)(order, connection="db", to="ada@elsewhere.test")
        result = asyncio.run(result) if is_async else result

    edited = Order([Line(unitPrice="2.50", sku=sku)], date(2027, 3, 1))
    assert repr(calls) == repr([(edited, Decimal(50), (), "db", {"to": "bo@elsewhere.test"})])
    assert (order.lines[0].price, run.data["spend"]["payout_usd"]) == (9, "50.00")
    assert all(words in result for words in ("Sent. A person changed", '"amount": "50"', "comment: Fair"))


def test_changes_that_do_not_fit_run_nothing_and_say_what_to_send(server):
    calls = []
    with editing(server, line={"price": "-1"}).run(), pytest.raises(Edited, match=r'"price": "-1".*does not fit'):
        tool(name="deploy")(lambda line: calls.append(line))(Line(unitPrice=1))
    assert calls == []


def test_a_block_is_never_entered_with_the_old_values_and_can_be_asked_for_again(server):
    run, arguments = editing(server, version=1).run(), {"version": 2, "region": "eu"}
    with pytest.raises(Edited, match=r'{"version": 1}') as edit, run.action("deploy", arguments=arguments):
        pytest.fail("The original ran.")
    with run.action("deploy", wait=0, arguments=arguments | edit.value.arguments):
        assert edit.value.arguments == {"version": 1}


_KINDS = [
    st.integers(-9, 9),
    st.text("ab", max_size=2),
    st.decimals(0, 9, places=2),
    st.sampled_from(Speed),
    st.dates(),
    st.datetimes(),
    st.times(),
    st.uuids(),
    st.builds(Path, st.text("ab", min_size=1, max_size=2)),
    st.builds(Point, st.integers(0, 2), st.decimals(0, 9, places=1)),
    st.builds(Line, unitPrice=st.decimals(1, 9, places=2)),
]
_SHAPES = [
    lambda kind: kind,
    lambda kind: st.lists(kind, min_size=1, max_size=3),
    lambda kind: st.frozensets(kind, min_size=1, max_size=3),
    lambda kind: st.fixed_dictionaries({7: kind, "7": st.tuples(kind)}),
    lambda kind: st.builds(Order, st.lists(kind, min_size=1, max_size=2), st.dates()),
]


@settings(max_examples=150)
@given(st.sampled_from([shape(kind) for shape in _SHAPES for kind in _KINDS]).flatmap(lambda one: st.tuples(one, one)))
def test_any_value_can_be_changed_into_another_of_its_type(values):
    old, new = values
    assert with_changes({"value": old}, {"value": jsonable(new)}) == {"value": new}


def test_a_value_is_not_changed_into_what_its_type_cannot_hold():
    cases = [(Decimal(1), "NaN"), (Decimal(1), "a"), (Speed.FAST, "warp"), (UUID(int=1), 7), (b"a", {"bytes": 2})]
    for old, change in [*cases, (object(), {"value": "other"}), (date.min, "soon"), (Point(1, 2), [1])]:
        with pytest.raises(CannotEdit):
            with_changes({"value": old}, {"value": change})
