import base64
import copy
import io
import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.audit.files import MAX_LINE_LENGTH, read_export
from approvals.audit.signing import details_hash
from approvals.audit.verify import verify
from approvals.clock import frozen_clock
from approvals.testing import TestServer
from tests.audit.logs import checkpoint, exported, flaws, index_of, rehash, text_of, work
from tests.policies import policy


@pytest.fixture(scope="module")
def log():
    """Three runs that a checkpoint covers, and two more."""
    with TestServer(policy(), clock=frozen_clock(), scheduler=False) as server:
        runs = work(server)
        saved = checkpoint(server)
        runs += work(server, 2)
        return SimpleNamespace(runs=runs, saved=saved, lines=exported(server), plain=exported(server, details=True))


@pytest.fixture
def lines(log):
    return copy.deepcopy(log.lines)


def test_an_untouched_export_verifies_with_and_without_details(log):
    assert flaws(log.lines) == flaws(log.plain, log.lines[0]["public_key"], log.saved) == []


def test_details_are_hidden_unless_asked_for(log):
    assert "deploy" not in text_of(log.lines)
    assert log.plain[index_of(log.plain, log.runs[0], 2)]["details"]["name"] == "größe_数据_🙂"


@pytest.mark.parametrize("change", [{"kind": "card.approved"}, {"at_ms": 1}, {"sealed": "AAAA"}, {"hash": "AAAA"}])
def test_an_edited_event_is_named(log, lines, change):
    at = index_of(lines, log.runs[1], 5)
    lines[at].update(change)
    assert flaws(lines) == [f"line {at + 1}: event 5 of {log.runs[1]} was altered: it does not match its hash"]


@pytest.mark.parametrize(
    ("order", "flaw"),
    [
        ("124567", "event 3 of {} is missing or out of order: event 4"),
        ("1243567", "event 3 of {} is missing or out of order: event 4"),
        ("12334567", "event 3 of {} is repeated"),
        ("12345", "{} is cut short: event 6 of its 7 is missing"),
        ("", "{} is cut short: event 1 of its 7 is missing"),
    ],
)
def test_a_deleted_reordered_or_repeated_event_is_named(log, lines, order, flaw):
    head = index_of(lines, log.runs[3])
    lines[head + 1 : head + 8] = [lines[head + int(number)] for number in order]
    assert flaw.format(log.runs[3]) in flaws(lines)[0]


def test_a_removed_run_is_named_or_placed_between_its_neighbours(log):
    found = [flaws([line for line in log.lines if line.get("chain") != run_id])[0] for run_id in log.runs]
    assert f"all of {log.runs[1]} is missing, though checkpoint 2 signed it" in found[1]
    assert f"a whole chain is missing between {log.runs[2]} and {log.runs[4]}" in found[3]
    assert f"a whole chain is missing after {log.runs[3]}" in found[4]


def test_a_saved_checkpoint_names_a_run_of_which_no_trace_is_left(log):
    without = [line for line in log.lines if log.runs[1] not in json.dumps(line)]
    run_flaw, checkpoint_flaw = flaws(without, against=log.saved)
    assert f"all of {log.runs[1]} is missing" in run_flaw
    assert "checkpoint 2 is missing" in checkpoint_flaw


def test_a_chain_that_was_hashed_again_fails_on_a_checkpoint_or_else_on_the_closing_signature(log, lines):
    for run_id, flaw in [
        (log.runs[4], "the closing signature fails"),
        (log.runs[0], "{} was rewritten in events 1 to 7"),
    ]:
        lines[index_of(lines, run_id, 5)]["kind"] = "card.approved"
        rehash(lines, run_id)
        assert flaw.format(run_id) in flaws(lines)[0]


def test_edited_plain_details_never_verify_even_with_their_hash_mended(log):
    lines = copy.deepcopy(log.plain)
    event = lines[index_of(lines, log.runs[0], 3)]
    event["details"]["charge"]["cost"] = 0
    assert f"the plain details of event 3 of {log.runs[0]} were altered" in flaws(lines)[0]
    event["details_hash"] = base64.b64encode(details_hash(base64.b64decode(event["hash"]), event["details"])).decode()
    assert "the closing signature fails" in flaws(lines)[0]


@pytest.mark.parametrize("field", ["details", "approved_by"])
def test_nothing_can_be_added_to_an_event(log, lines, field):
    lines[5][field] = {"by": "someone"}
    assert flaws(lines)[0].startswith("line 6: ")


def test_another_installations_export_fails_on_the_key_and_on_a_kept_checkpoint(log, server):
    other = exported(server)
    assert flaws(other) == []
    assert "signed with another key" in flaws(other, log.lines[0]["public_key"])[0]
    assert "signed with another key" in flaws(other, against=log.saved)[0]
    assert "kept checkpoint 1 was altered, or signed" in flaws(other, other[0]["public_key"], log.saved)[0]


def test_no_line_can_be_dropped_repeated_or_swapped_and_no_tail_cut(log):
    lines = log.lines
    for at in range(len(lines)):
        assert flaws(lines[:at] + lines[at + 1 :])
        assert flaws(lines[: at + 1] + lines[at:])
        assert flaws(lines[:at])
        assert at == 0 or flaws([*lines[: at - 1], lines[at], lines[at - 1], *lines[at + 1 :]])


@settings(max_examples=200)
@given(st.data())
def test_no_character_can_be_changed_so_that_it_says_something_else_and_verifies(log, data):
    text = text_of(log.plain)
    at = data.draw(st.integers(0, len(text) - 1))
    changed = text[:at] + data.draw(st.sampled_from('019afAZ-"{[,\n\0é')) + text[at + 1 :]
    if not verify(read_export(io.StringIO(changed))).flaws:
        assert _records(changed) == _records(text)


def _records(text):
    return [record for _, record in read_export(io.StringIO(text))]


def test_bytes_cannot_be_moved_from_the_details_into_the_kind(log, lines):

    line = lines[index_of(lines, "admin", 1)]
    line["kind"] += "\nforged"
    rehash(lines, line["chain"])
    assert "event 1 of admin was altered" in flaws(lines)[0]


@pytest.mark.parametrize("start", ["x" * (MAX_LINE_LENGTH + 1), '{"details":' + "[" * 100_000], ids=["long", "deep"])
def test_a_monstrous_line_is_refused(start):
    assert verify(read_export(io.StringIO(start))).flaws[0].startswith("line 1: ")
