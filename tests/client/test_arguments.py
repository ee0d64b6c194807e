import array
import dataclasses
import enum
import json
import os
import subprocess
import sys
import threading
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import PurePosixPath

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals import jsonable


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Line:
    price: Decimal


class Order(pydantic.BaseModel):
    lines: list[Line]


class Account:
    def __init__(self, name, secret=None):
        self.name = name
        self._secret = secret


class Terse(Account):
    def __repr__(self):
        return "Terse(...)"


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        ({"a": [1, 2.5, None, True, "é"]}, {"a": [1, 2.5, None, True, "é"]}),
        (Order(lines=[Line(Decimal("1.50"))]), {"lines": [{"price": "1.50"}]}),
        ((Colour.RED, PurePosixPath("/tmp/x"), float("nan"), 2**70), ["red", "/tmp/x", "nan", str(2**70)]),
        (datetime(2027, 1, 2, tzinfo=UTC), "2027-01-02T00:00:00+00:00"),
        ({"b", "a"}, ["a", "b"]),
        ({1: "x", "1": "y", "<key 1>": "z"}, {"<key 1>": "x", "1": "y", '<key "<key 1>">': "z"}),
        ("a\0\ud800", {"escaped": r"'a\x00\ud800'"}),
    ],
)
def test_common_values_stay_readable(value, sent):
    assert jsonable(value) == sent


@pytest.mark.parametrize(
    "make",
    [
        lambda n: bytes(5000) + bytes([n]),
        lambda n: array.array("i", [0] * 5000 + [n]),
        lambda n: Account(f"account {n}"),
        lambda n: Account("same", secret=n),
        lambda n: Terse("same", secret=Account({n})),
        lambda n: Account(threading.Lock(), secret=n),
        lambda n: complex(1, n),
    ],
)
def test_equal_objects_are_sent_alike_and_different_ones_differently(make):
    assert jsonable(make(1)) == jsonable(make(1)) != jsonable(make(2))


def test_an_approver_sees_public_attributes_and_no_private_ones():
    sent = jsonable(Account("savings", secret="hunter2"))
    assert (sent["type"], sent["value"]) == ("Account", {"name": "savings"})
    assert "hunter2" not in json.dumps(sent)


def test_objects_that_link_to_each_other_are_each_described_once():
    accounts = [Account(n) for n in range(30)]
    for account in accounts:
        account.others = accounts
    assert jsonable(accounts[0])["value"] == {"name": 0}


def test_an_iterator_is_not_used_up():
    rows = (n for n in range(3))
    jsonable({"rows": rows, "inside": Account(rows)})
    assert list(rows) == [0, 1, 2]


def test_a_list_that_holds_itself_is_a_clear_error():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="contain themselves"):
        jsonable(loop)


def test_another_process_sends_the_same():
    code = "import approvals\nclass A: pass\na = A(); a.tags = set('abcdefg'); print(approvals.jsonable([a, object()]))"
    printed = {
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(printed) == 1


leaves = st.none() | st.integers() | st.floats() | st.binary() | st.decimals(allow_nan=False) | st.dates()
leaves |= st.text(st.sampled_from("a\0é\ud800\udfff"))


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(leaves, inner) | st.sets(leaves), max_leaves=8)
)
def test_anything_becomes_strict_json(value):
    sent = jsonable(value)
    encoded = json.dumps(sent, allow_nan=False, ensure_ascii=False).encode()
    assert json.loads(encoded) == sent
